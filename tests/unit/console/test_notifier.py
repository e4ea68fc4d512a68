"""The addresses that notifications go to, and the cause that they name."""

import pytest

from signoff.connectors.notifications import Channel
from signoff.processors.notifications import message
from signoff.schemas.envelope import Notice
from signoff.schemas.errors import UserError
from signoff.schemas.messages import Charged
from support.simulated_gate import SimulatedGate


def test_a_wrong_address_is_named_without_its_credentials():
    with pytest.raises(UserError, match=r"notifications.to\[0\] is not a URL") as raised:
        Channel("nonsense://user:hunter2@127.0.0.1", "notifications.to[0]")
    assert "hunter2" not in str(raised.value)


def test_a_spent_limit_is_named_as_the_cause():
    gate = SimulatedGate("{rules: [{id: small, action: pay, level: L1}], limits: [{id: daily, max: 1, window: 1h}]}")
    action = gate.propose("pay").outcome
    gate.step(Charged(action.digest, "daily", False, id=action.id))
    assert message(Notice.REQUEST, [gate.get(action.id)], "", ["agent"])[1].startswith("L3 from agent, limit daily is")
