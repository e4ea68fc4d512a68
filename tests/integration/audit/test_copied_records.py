"""Somebody with no key writes our own old records back, or erases one, and compaction hides the true one."""

import json

import pytest

from signoff.schemas.topics import Topic
from support.model_server import ModelServer, verdict
from support.processes import eventually
from support.tampering import compact_away, copy_back
from support.target import CountingTarget

POLICY = """
rules:
  - {id: note, action: [note, refund], level: L1}
  - {id: update, action: update, level: L2}
  - {id: deploy, action: deploy, level: L3}
limits:
  - {id: refunds, action: refund, max: 2, window: 1h}
"""
ONE_PARTITION = {"partitions": 1}


def start_on_an_empty_disk(gate, until):
    gate.empty_the_disk()
    return gate.start(ready=False).until_it_says(until, seconds=60)


def flaws(gate):
    result = gate.command("audit", "verify", "--json")
    reports = [json.loads(line) for line in result.stdout.splitlines()]
    broken = [report["topic"].partition(".")[2] for report in reports if not report["intact"]]
    assert result.returncode == bool(broken), result.stderr
    return broken


@pytest.mark.parametrize("compacted", [False, True])
def test_an_old_release_and_its_clearance_make_no_second_call(deploy, compacted):
    target = CountingTarget()
    gate = deploy(POLICY, {"backend": target.connector(max_backoff="200ms")}, kafka=ONE_PARTITION)
    process = gate.start()
    action = gate.propose("note", wait=0, target="x")
    released = eventually(lambda: [each for each in gate.records(Topic.EXECUTIONS) if b"released" in each.value])[0]
    target.start()
    assert gate.settled(action)["status"] == "executed"
    process.stop()

    copy = copy_back(gate, Topic.EXECUTIONS, released)
    copy_back(gate, Topic.APPROVED, gate.records(Topic.APPROVED)[0])
    if compacted:
        compact_away(gate, Topic.EXECUTIONS, released.key, copy.offset)
    assert flaws(gate) == ["executions"]
    start_on_an_empty_disk(gate, until="does not serve")

    assert gate.command("audit", "recover" if compacted else "reseal", "--reason", "A copy.").returncode == 0
    gate.request("POST", "/v1/resume", "lead", {})
    assert gate.propose("note", target="y")["status"] == "executed"
    assert (target.calls[action["id"]], gate.envelope(action)["status"]) == (1, "executed")
    eventually(lambda: not flaws(gate))
    target.stop()


def test_an_old_budget_resets_no_limit(deploy):
    gate = deploy(POLICY, kafka=ONE_PARTITION, check_timeout="2s")
    process = gate.start()
    assert [gate.propose("refund", target=str(n))["status"] for n in range(2)] == ["executed"] * 2
    process.stop()
    old = gate.records(Topic.BUDGETS)[0]
    compact_away(gate, Topic.BUDGETS, old.key, copy_back(gate, Topic.BUDGETS, old).offset)

    assert flaws(gate) == ["budgets"]
    start_on_an_empty_disk(gate, until="rolled back")
    assert gate.propose("refund", target="third")["waiting_for"] == "human"
    assert "audit recover" in gate.command("audit", "reseal", "--reason", "Too mild.").stderr


def test_an_old_policy_and_an_old_resume_run_nothing(deploy, target):
    gate = deploy(POLICY, {"backend": target.connector()}, kafka=ONE_PARTITION)
    process = gate.start()
    for path, body in [("policies", {"text": POLICY}), ("halt", {"type": "note"}), ("resume", {"type": "note"})]:
        assert gate.request("POST", f"/v1/{path}", "lead", body).status == 200
    old = {record.key: record for record in gate.records(Topic.CONTROL)}
    gate.request("POST", "/v1/halt", "lead", {"type": "note"})
    gate.request("POST", "/v1/policies", "lead", {"text": "rules: [{action: refund, level: forbidden}]"})

    copy = copy_back(gate, Topic.CONTROL, old[b"policy"])
    eventually(lambda: gate.records(Topic.CONTROL)[-1].offset > copy.offset)  # a running process repairs it
    process.stop()
    for key in (b"policy", b"halt type note"):
        compact_away(gate, Topic.CONTROL, key, copy_back(gate, Topic.CONTROL, old[key]).offset)
    assert flaws(gate) == ["control"]

    start_on_an_empty_disk(gate, until="Ready")
    gate.produce_proposal({"type": "refund", "target": "x"})
    assert [halt["scope"] for halt in gate.request("GET", "/v1/halts", "lead").json()["items"]] == [
        "everything",
        "type note",
    ]
    gate.request("POST", "/v1/policies", "lead", {"text": "rules: [{action: refund, level: forbidden}]"})
    assert [each["status"] for each in eventually(gate.search)] == ["blocked"]
    gate.request("POST", "/v1/resume", "lead", {"type": "note"})
    assert flaws(gate) == []


def test_a_tombstone_hides_no_waiting_request(deploy):
    gate = deploy(POLICY, kafka=ONE_PARTITION)
    process = gate.start()
    action = gate.propose("deploy", target="x", context="why")
    key = action["id"].encode()
    tombstone = gate.produce(Topic.PENDING, None, key + b" context")
    eventually(lambda: [each for each in gate.records(Topic.PENDING) if each.offset > tombstone.offset])  # while idle
    process.stop()
    compact_away(gate, Topic.PENDING, key, gate.produce(Topic.PENDING, None, key).offset)

    start_on_an_empty_disk(gate, until="Ready")
    eventually(lambda: action["id"] in gate.request("GET", "/v1/queue", "clerk").data.decode(), seconds=20)
    assert b"why" in {record.key: record.value for record in gate.records(Topic.PENDING)}[key + b" context"]
    assert flaws(gate) == []


def test_a_tombstone_on_a_judged_miss_takes_the_reviewer_out_of_service(deploy):
    with ModelServer() as model:
        model.answer = lambda _: verdict("approve")
        gate = deploy(POLICY, kafka=ONE_PARTITION, reviewer=model.settings(sample=1))
        process = gate.start("gate", "executor", "reviewer", "console")
        gate.propose("update", target="x")
        sample = eventually(lambda: gate.request("GET", "/v1/samples/next", "clerk").json()["sample"])
        gate.request("POST", f"/v1/samples/{sample['id']}/judgement", "clerk", {"decision": "reject"})
        process.stop()
        [key] = {record.key for record in gate.records(Topic.REVIEWS) if b" sample " in record.key}
        compact_away(gate, Topic.REVIEWS, key, gate.produce(Topic.REVIEWS, None, key).offset)
        assert flaws(gate) == ["reviews"]

        gate.start("gate", "executor", "reviewer", "console").until_it_says("judged samples were lost")
        assert gate.propose("update", target="y")["waiting_for"] == "human"
        gate.request("POST", "/v1/reviewer/service", "lead", {"in_service": True})
        assert flaws(gate) == []
