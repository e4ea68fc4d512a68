"""An agent's rate and its most pending, over HTTP and on Kafka."""

import json

import pytest

from signoff import AsyncClient, Client, OverQuota
from support.deployment import secret_of
from support.processes import eventually

POLICY = """
rules:
  - {id: routine, action: look, level: L0}
  - {id: never, action: wipe, level: forbidden}
"""
QUOTAS = {
    "full": {"max_pending": 2},
    "flood": {"max_pending": 1},
    "hooked": {"rate": 0.001},
    "slow": {"rate": 0.001},
    "paced": {"rate": 1},
}


@pytest.fixture(scope="module")
def gate(deploy_for_module):
    agents = {name: {"key": secret_of(name), "quota": quota} for name, quota in QUOTAS.items()}
    gate = deploy_for_module(POLICY, agents=agents)
    gate.start()
    return gate


def until_waiting(gate, agent, count):
    def rows():
        return [row for row in gate.request("GET", "/v1/queue", "clerk").json()["items"] if row["agent"] == agent]

    eventually(lambda: len(rows()) == count)


def test_past_most_pending_only_what_would_join_the_queue_is_refused(gate):
    keyed = gate.propose("pay", "full", idempotency_key="first")
    keyless = gate.propose("pay", "full", idempotency_key=None)
    until_waiting(gate, "full", 2)
    third = {"type": "pay", "idempotency_key": "third"}
    refused = gate.post(third, "full")
    assert (refused.status, refused.headers["Retry-After"]) == (429, "5")
    assert "agent full has 2 waiting for people, and its quota.max_pending is 2" in refused.json()["detail"]
    assert gate.post({"type": "pay", "args": {"other": 1}}, "full").status == 429
    assert gate.metric(gate.processes[0], "signoff_quota_refusals_total", agent="full", quota="max_pending") == 2

    assert [gate.propose(each, "full")["status"] for each in ("look", "wipe")] == ["executed", "blocked"]
    assert gate.propose("pay", "full", idempotency_key="first")["id"] == keyed["id"]
    assert gate.propose("pay", "full", idempotency_key=None)["id"] == keyless["id"]
    blocked = gate.propose("wipe", "full", idempotency_key="blocked")
    assert gate.post({"type": "pay", "idempotency_key": "blocked", "revises": blocked["digest"]}, "full").status == 429
    keyed = gate.propose("pay", "full", idempotency_key="first", args={"less": 1}, revises=keyed["digest"])
    assert gate.act(keyed, "cancel", "full").json()["status"] == "cancelled"
    until_waiting(gate, "full", 1)
    assert gate.post(third, "full").json()["replayed"] is False


def test_on_kafka_nothing_is_refused(gate):
    for number in range(3):
        gate.produce_proposal({"type": "pay", "idempotency_key": f"k{number}"}, signed_by="flood")
    until_waiting(gate, "flood", 3)
    assert gate.post({"type": "pay"}, "flood").status == 429


async def test_past_the_rate_a_client_raises_and_a_resend_is_still_answered(gate):
    with Client(gate.url, secret_of("slow")) as client:
        first = client.propose("look", request_id="once")
        with pytest.raises(OverQuota, match=r"agent slow is past its quota\.rate of 0\.001 a second") as refusal:
            client.propose("look")
        assert 30 < refusal.value.retry_after <= 1000
        assert client.propose("look", request_id="once").id == first.id
    async with AsyncClient(gate.url, secret_of("slow")) as client:
        with pytest.raises(OverQuota) as refusal:
            await client.propose("look")
        assert refusal.value.retry_after > 30
    assert len(gate.search("agent=slow")) == 1


def test_a_client_waits_for_its_turn(gate):
    with Client(gate.url, secret_of("paced")) as client:
        assert [client.propose("look").status for _ in range(2)] == ["executed"] * 2


def test_the_hook_denies_the_call_and_says_why(gate, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    gate.propose("look", "hooked")
    event = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(tmp_path), "tool_use_id": "t"}
    event |= {"tool_name": "Bash", "tool_input": {"command": "make deploy"}}
    answer = json.loads(gate.command("hook", who="hooked", stdin=json.dumps(event)).stdout)["hookSpecificOutput"]
    assert answer["permissionDecision"] == "deny"
    assert "agent hooked is past its quota.rate" in answer["permissionDecisionReason"]
