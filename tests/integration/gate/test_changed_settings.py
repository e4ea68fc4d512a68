"""A change of policy, agents or people reaches what waits, and a setting that cannot be used stops the work."""

import json

from signoff.schemas.topics import Topic
from support.processes import eventually

RULES = [
    {"id": "note", "action": "note", "level": "L1"},
    {"id": "deploy", "action": "deploy", "level": "L3"},
    {"id": "pay", "action": "pay", "level": "L3", "approvers": ["approver", "approver"]},
    {"id": "publish", "action": "publish", "level": "L3", "veto": "1h"},
]
ONE_PARTITION = {"partitions": 1}


def restart(gate, rules=None):
    for process in gate.processes:
        process.stop()
    if rules:
        gate.config.policy.write_text(json.dumps({"rules": rules}))
    gate.save_settings()
    return gate.start()


def write_setting(gate, key, **fields):
    """Signed, as another release would write it."""

    async def send(cluster):
        value = json.dumps({"version": 2**50, "at": 1, "by": "somebody"} | fields).encode()
        async with cluster.sending() as producer:
            await cluster.send(producer, Topic.CONTROL, 0, key.encode(), value)

    gate.with_cluster(send)


def test_a_tighter_policy_reaches_what_waits_and_what_is_cleared(deploy, target):
    gate = deploy({"rules": RULES}, {"backend": target.connector()}, kafka=ONE_PARTITION)
    gate.start()
    gate.request("POST", "/v1/halt", "lead", {})
    waiting, approved = gate.propose("deploy", target="a"), gate.propose("deploy", target="b")
    forbidden, untouched = (gate.propose("note", wait=0, target=each) for each in ("c", "d"))
    assert gate.decide(approved).json()["status"] == "approved"

    stricter = [
        {"id": "two", "action": "deploy", "level": "L3", "approvers": ["approver", "approver"]},
        {"id": "not-c", "action": "note", "when": "target == 'c'", "level": "forbidden"},
    ]
    restart(gate, [*RULES, *stricter])
    assert gate.decide(waiting).json()["status"] == "pending_approval"
    gate.request("POST", "/v1/resume", "lead", {})
    assert [gate.settled(each)["status"] for each in (forbidden, untouched)] == ["blocked", "executed"]
    eventually(lambda: gate.envelope(approved)["waiting_for"] == "human")
    assert [target.calls[each["id"]] for each in (waiting, approved, forbidden)] == [0, 0, 0]
    gate.decide(approved, who="second-clerk")
    assert (gate.settled(approved)["status"], target.calls[approved["id"]]) == ("executed", 1)

    gate.request("POST", "/v1/policies", "lead", {"text": "rules: [{action: deploy, level: forbidden}]"})
    assert gate.settled(waiting)["status"] == "blocked"  # with no vote to prompt it


def test_a_clearance_that_was_handed_back_runs_after_the_executor_has_read_both_again(deploy, target):
    gate = deploy({"rules": RULES}, {"backend": target.connector()}, kafka=ONE_PARTITION)
    gate.start("gate", "console")
    gate.request("POST", "/v1/halt", "lead", {"agent": "other-agent"})
    gate.propose("note", "other-agent", wait=0, target="keeps the executor's offset where it is")
    action = gate.propose("note", wait=0, target="x")
    gate.request("POST", "/v1/policies", "lead", {"text": json.dumps({"rules": RULES[:1]})})
    gate.processes[0].stop()
    executor = gate.start("executor")
    eventually(lambda: gate.records(Topic.EXECUTIONS))
    executor.stop()
    gate.start("gate", "console")
    eventually(lambda: len(gate.records(Topic.APPROVED)) == 3)
    gate.start("executor")
    assert (gate.settled(action)["status"], target.calls[action["id"]]) == ("executed", 1)


def test_those_who_were_removed_no_longer_count(deploy, target):
    gate = deploy({"rules": RULES}, {"backend": target.connector()}, kafka=ONE_PARTITION)
    gate.start()
    gate.request("POST", "/v1/halt", "lead", {"agent": "other-agent"})
    theirs = [gate.propose(each, "other-agent", wait=0, target="x") for each in ("publish", "note")]
    payment = gate.propose("pay", target="x")
    gate.decide(payment, who="clerk")

    del gate.settings["agents"]["other-agent"], gate.settings["people"]["clerk"]
    restart(gate)
    gate.request("POST", "/v1/resume", "lead", {"agent": "other-agent"})
    assert gate.decide(payment, who="second-clerk").json()["status"] == "pending_approval"
    assert [(gate.settled(each)["status"], target.calls[each["id"]]) for each in theirs] == [("blocked", 0)] * 2


def test_only_accept_unsigned_lets_in_an_unsigned_proposal(deploy):
    gate = deploy({"rules": RULES}, kafka=ONE_PARTITION, agents={})
    gate.start()
    unsigned = json.dumps({"type": "note", "agent": "stranger", "target": "x"}).encode()
    assert "accept_unsigned" in gate.dead_letter(gate.produce(Topic.PROPOSED, unsigned)).reason
    gate.settings["kafka"]["accept_unsigned"] = True
    restart(gate)
    gate.produce(Topic.PROPOSED, unsigned)
    eventually(lambda: gate.search("status=executed&agent=stranger"))


def test_a_published_policy_that_does_not_load_stops_the_work_until_another_is_published(deploy, target):
    gate = deploy({"rules": RULES}, {"backend": target.connector()}, kafka=ONE_PARTITION)
    text = "rules: [{action: note, level: forbidden, a_later_key: 1}]"
    write_setting(gate, "policy", type="PolicyText", policy_version="later", name="later.yaml", text=text)
    process = gate.start()
    gate.produce_proposal({"type": "note", "target": "x"})
    [halt] = gate.request("GET", "/v1/halts", "watcher").json()["items"]
    assert "does not load" in halt["reason"] and "a_later_key" in process.log.read_text()
    assert gate.post({"type": "note", "target": "y"}).status == 503
    assert gate.command("doctor").returncode == 1

    gate.request("POST", "/v1/policies", "lead", {"text": "rules: [{action: note, level: L3}]"})
    assert [each["waiting_for"] for each in eventually(gate.search)] == ["human"]


def test_of_a_newer_release_s_settings_only_the_optional_ones_are_skipped(deploy):
    gate = deploy({"rules": RULES}, kafka=ONE_PARTITION)
    write_setting(gate, "colours", type="Colours", optional=True)
    halt = {"type": "Halt", "scope": {"kind": "type", "name": "deploy"}, "active": True, "reason": ""}
    write_setting(gate, "halt type deploy", **halt, ticket=7, optional=True)
    process = gate.start()
    assert [each["scope"] for each in gate.request("GET", "/v1/halts", "watcher").json()["items"]] == ["type deploy"]
    assert gate.propose("note", target="x")["status"] == "executed"

    write_setting(gate, "revoked clerk", type="Revocation")
    assert process.popen.wait(60) == 1
    for said in (process.log.read_text(), gate.command("run", "executor").stderr):
        assert "a newer release of signoff wrote `revoked clerk`" in said and "Traceback" not in said
