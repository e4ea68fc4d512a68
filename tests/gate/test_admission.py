import json

import pytest

from signoff.processors.gate import Arrival
from signoff.schemas.signing import AGENT_SIGNATURE, sign_proposal
from support.simulated_gate import SimulatedGate

KEYS = {"keyed": ["new-key", "old-key"], "listed": []}


@pytest.mark.parametrize(
    ("agent", "signed_with", "accept_unsigned", "expected"),
    [
        ("keyed", "new-key", False, True),
        ("keyed", "old-key", False, True),
        ("keyed", "another-key", True, "wrong signature"),
        ("keyed", None, True, "unsigned"),
        ("stranger", "new-key", True, "cannot be checked"),
        ("stranger", None, False, "unsigned"),
        ("listed", None, False, "unsigned"),
        ("stranger", None, True, False),
    ],
)
def test_who_may_propose_on_kafka(agent, signed_with, accept_unsigned, expected):
    gate = SimulatedGate("rules: []", agent_keys=KEYS, accept_unsigned=accept_unsigned)
    value = json.dumps({"type": "a", "agent": agent, "target": "x"}).encode()
    headers = ((AGENT_SIGNATURE, sign_proposal(signed_with, value)),) if signed_with else ()
    changes = gate.step(Arrival("t", 0, 0, gate.now, value, headers))
    if isinstance(expected, str):
        assert expected in changes.dead_letters[0].reason
        assert not changes.envelopes
    else:
        assert [envelope.verified for envelope in changes.envelopes.values()] == [expected]
        assert changes.arrivals[0][0] == ("keyed" if expected else "other")


@pytest.mark.parametrize("ending", ['"}}', ""])
def test_a_dead_letter_holds_no_secret_and_no_context(ending):
    gate, secret = SimulatedGate("rules: []", accept_unsigned=False), "ghp_" + "a1B2c3D4e5F6" * 3
    context = '"context": "raw mail", ' if ending else ""
    value = f'{{"type": "a", {context}"args": {{"note": "use {secret}{ending}'.encode()
    [letter] = gate.step(Arrival("t", 0, 0, gate.now, value)).dead_letters
    assert '"note"' in letter.value
    assert secret not in letter.value
    assert "raw mail" not in letter.value
