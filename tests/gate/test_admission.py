import json

import pytest

from signoff.processors.gate import Arrival
from signoff.schemas.signing import AGENT_SIGNATURE, sign_proposal
from signoff.schemas.wire import encode_proposal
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


TOKEN = "ghp_" + "a1B2c3D4e5F6" * 3
LEAKY = {"type": "a", "args": {"note": f"use {TOKEN}", "env": [{"value": "hunter22y", "name": "DB_PASSWORD"}]}}


@pytest.mark.parametrize(
    ("value", "is_shown"),
    [
        (json.dumps(LEAKY | {"context": "raw mail"}).encode(), True),
        (json.dumps(LEAKY | {"context": "raw mail", "unknown": 1}).encode(), True),
        (encode_proposal(LEAKY | {"context": "raw mail"}), True),
        (f'{{"args": {{"note": "use {TOKEN}"}}, "context": "raw mail'.encode(), True),
        (json.dumps(LEAKY).encode("utf-16"), False),
        (json.dumps(LEAKY).encode("utf-16-le"), False),
    ],
)
def test_a_dead_letter_holds_no_secret_and_no_context(value, is_shown):
    gate = SimulatedGate("rules: []", accept_unsigned=False)
    [letter] = gate.step(Arrival("t", 0, 0, gate.now, value)).dead_letters
    assert '"note"' in letter.value if is_shown else letter.value is None
    assert not any(text in (letter.value or "") for text in (TOKEN, "hunter22y", "raw mail"))
