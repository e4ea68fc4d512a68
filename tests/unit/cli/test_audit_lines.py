"""What `signoff audit search` says of an operation."""

import pytest
from msgspec.structs import replace

from signoff.cli.audit.search import _line
from signoff.processors.account_changes import untouched
from signoff.processors.gate.operator_log import Operation
from signoff.schemas.control_records import Halt, LimitReset, Scope
from support.simulated_gate import SimulatedGate

MADE = {"version": 1, "at": 1, "by": "root"}


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        (replace(untouched("person", "ann"), change="add", roles=("admin",)), "signoff.add_person  ann (admin)"),
        (replace(untouched("agent", "bot"), change="rotate", team="sales"), "signoff.rotate_agent  bot in team sales"),
        (Halt(Scope("agent", "bot"), True, "A leak.", **MADE), "signoff.halt  agent bot  A leak."),
        (Halt(Scope(), False, "", **MADE), "signoff.resume  everything"),
        (LimitReset("refunds", None, None, "", **MADE), "signoff.reset_limit  refunds"),
    ],
)
def test_a_line_names_what_was_changed(setting, said):
    gate = SimulatedGate("rules: []")
    gate.step(Operation("key", setting))
    [action_id] = gate.stored
    assert _line(gate.get(action_id)).endswith(said)
