import json

import pytest

from signoff.processors.gate.admission import Arrival
from signoff.schemas.signing import AGENT_SIGNATURE, sign_proposal
from support.avro_proposals import encode_proposal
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


@pytest.mark.parametrize(
    ("key", "secret"),
    [
        (TOKEN, TOKEN),
        (f"rotate:{TOKEN}:1", TOKEN),
        ("sync:postgres://app:hunter22y@db.example.com/shop", "hunter22y"),
        ('login {"password":"hunter22y"}', "hunter22y"),
        ("call?api_key=q7Rw2Zk9Lm4Xv8Tb", "q7Rw2Zk9Lm4Xv8Tb"),
    ],
)
def test_a_secret_in_the_key_is_refused_and_stored_nowhere(key, secret):
    gate = SimulatedGate("rules: []")
    reply = gate.propose("a", target="x", idempotency_key=key)
    assert (reply.refusal, gate.stored) == ("invalid", {})
    assert reply.detail.startswith("idempotency_key: holds a secret")
    assert secret not in repr([reply, gate.changes.dead_letters])


@pytest.mark.parametrize(
    "key",
    [
        "3f2b8c1e-9d4a-4e7b-8a55-0c6d1f2e3a4b",
        "01JH8Z6Q4M2X7V9T3B5N1C0KDR",
        "call:" + "9f86d081884c7d65" * 4,
        "q7Rw2Zk9Lm4Xv8Tb1Nc6Hd3Js5Fy0Ga2Ue7P+w==",
        "reset-password:user-1742",
        "reset-password:ann@example.com",
        "rotate-token:3f2b8c1e-9d4a-4e7b-8a55-0c6d1f2e3a4b",
        "task-3f2b8c1e9d4a4e7b8a550c6d1f2e3a4b",
        "https://example.com:8443/orders/17",
        "工单-7:退款",
    ],
)
def test_an_ordinary_key_is_no_secret(key):
    assert SimulatedGate("rules: []").propose("a", target="x", idempotency_key=key).outcome.idempotency_key == key
