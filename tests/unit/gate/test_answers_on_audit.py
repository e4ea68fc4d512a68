"""Which replies the gate leaves to the audit record."""

import pytest
from msgspec.structs import replace

from signoff.schemas.serde.console_records import ON_AUDIT
from support.simulated_gate import SimulatedGate

POLICY = "rules: [{action: note, level: L1}, {action: refund, level: L3}, {action: wipe, level: forbidden}]"


def arrival(gate, request, action_type="note", **fields):
    return replace(gate.arrival({"type": action_type, "idempotency_key": "k"} | fields), request=request)


def test_an_action_that_is_cleared_at_once_gets_no_reply():
    gate = SimulatedGate(POLICY)
    changes = gate.step(arrival(gate, f"{ON_AUDIT}1"))
    assert (changes.replies, changes.answered) == ([], {changes.clearances[0].id: f"{ON_AUDIT}1"})


@pytest.mark.parametrize(
    ("name", "action_type"), [("1", "note"), (f"{ON_AUDIT}1", "refund"), (f"{ON_AUDIT}1", "wipe"), (f"{ON_AUDIT}1", "")]
)
def test_any_other_gets_its_reply(name, action_type):
    gate = SimulatedGate(POLICY)
    changes = gate.step(arrival(gate, name, action_type))
    assert ([reply.request for reply in changes.replies], changes.answered) == ([name], {})


def test_a_replay_and_a_conflict_get_theirs_and_so_does_a_request_whose_version_is_never_written():
    gate = SimulatedGate(POLICY)
    names = [f"{ON_AUDIT}{number}" for number in range(3)]
    changes = gate.step(arrival(gate, names[0]), arrival(gate, names[1]), arrival(gate, names[2], target="other"))
    first, replay, conflict = changes.replies
    assert (first.outcome.replayed, replay.outcome.replayed, conflict.refusal) == (False, True, "conflict")
    assert changes.answered == {}
