"""A topic is deleted and made again: the work stops, says why, and goes on only by an operator's word."""

import pytest
import urllib3

from signoff.schemas.topics import Topic
from support.deployment import secret_of
from support.processes import Process, eventually
from support.tampering import delete

POLICY = """
rules:
  - {id: note, action: [note, refund, tool], level: L1}
  - {id: deploy, action: deploy, level: L3}
limits:
  - {id: refunds, action: refund, max: 5, window: 1h}
"""


@pytest.fixture
def gate(deploy, target):
    connectors = {"tool": {"kind": "permit", "actions": ["tool"]}, "backend": target.connector()}
    return deploy(POLICY, connectors, kafka={"partitions": 1})


def halts(gate):
    return {halt["scope"]: halt["reason"] for halt in gate.request("GET", "/v1/halts", "lead").json()["items"]}


def recover(gate):
    result = gate.command("audit", "recover", "--reason", "The topic was deleted.")
    assert result.returncode == 0, result.stderr
    eventually(lambda: gate.request("GET", "/readyz", None).status == 200)
    assert halts(gate)["everything"] == "recovery: The topic was deleted."


def test_after_the_loss_of_the_audit_log_an_old_key_gets_its_answer_and_no_second_call(gate, target):
    process = gate.start()
    ran, waiting = gate.propose("note", target="x", idempotency_key="k"), gate.propose("deploy", target="x")
    gate.propose("note", target="x", idempotency_key="reused")
    gate.request("POST", "/v1/halt", "lead", {})
    held = gate.propose("note", wait=0, target="held")
    process.kill()
    gate.empty_the_disk()
    delete(gate, Topic.AUDIT, make_again=False)
    gate.processes.append(dev := Process("dev", log=gate.directory / "dev.log"))
    dev.until_it_says("signoff audit recover", seconds=60)
    verified = gate.command("audit", "verify")
    assert (verified.returncode, "BROKEN: it was deleted" in verified.stdout) == (1, True)

    recover(gate)
    again = gate.propose("note", wait=0, target="x", idempotency_key="k")
    reused = gate.propose("note", wait=0, target="other content", idempotency_key="reused")
    gate.request("POST", "/v1/resume", "lead", {})
    assert [gate.settled(each)["status"] for each in (again, reused)] == ["executed", "in_doubt"]
    assert (target.calls[ran["id"]], target.calls[reused["id"]]) == (1, 1)
    assert gate.propose("refund", target="x")["waiting_for"] == "human"
    assert gate.decide(waiting).json()["status"] == "approved"
    assert (gate.settled(held)["status"], target.calls[held["id"]]) == ("in_doubt", 0)
    assert gate.act(held, "resolve", status="failed").status == 200
    eventually(lambda: gate.command("audit", "verify").returncode == 0)
    assert "The topic was deleted." in gate.command("audit", "search", "--type", "signoff.recover").stdout


def test_what_a_gates_disk_has_of_a_lost_audit_log_is_written_back(gate):
    process = gate.start()
    ran, rejected = gate.propose("note", target="x"), gate.propose("deploy", target="x", idempotency_key="k")
    gate.decide(rejected, "reject")
    before = [gate.settled(each) for each in (ran, rejected)]
    delete(gate, Topic.AUDIT)
    process.until_it_says("does not serve", seconds=60)
    assert "signoff audit recover" in gate.command("resume").stderr

    recover(gate)
    assert gate.propose("deploy", target="x", idempotency_key="k")["status"] == "rejected"
    assert eventually(lambda: gate.search("type=note"))[0]["history"] == before[0]["history"]
    assert gate.command("audit", "verify").returncode == 0


def test_after_the_loss_of_the_ledger_what_was_cleared_is_in_doubt(gate, target):
    process = gate.start()
    ran = gate.propose("note", target="x")
    gate.request("POST", "/v1/halt", "lead", {})
    held = gate.propose("note", wait=0, target="y")
    delete(gate, Topic.EXECUTIONS)
    process.until_it_says("signoff audit recover", seconds=60)

    recover(gate)
    assert [gate.settled(each)["status"] for each in (ran, held)] == ["executed", "in_doubt"]
    gate.request("POST", "/v1/resume", "lead", {})
    assert gate.propose("note", target="z")["status"] == "executed"
    assert [target.calls[each["id"]] for each in (ran, held)] == [1, 0]


def test_the_loss_of_control_ends_no_halt(gate, target):
    process = gate.start()
    permit = gate.propose("tool", target="x")
    gate.request("POST", "/v1/halt", "lead", {"type": "note"})
    held = gate.propose("note", wait=0, target="x")
    page = {"Signoff-CSRF": "1"}
    signed_in = urllib3.request("POST", f"{gate.url}/v1/session", json={"token": secret_of("clerk")}, headers=page)
    page["Cookie"] = signed_in.headers["Set-Cookie"].partition(";")[0]
    assert urllib3.request("DELETE", f"{gate.url}/v1/session", headers=page).status == 204
    delete(gate, Topic.CONTROL)
    process.until_it_says("signoff audit recover", seconds=60)
    assert gate.act(permit, "claim", "sales-agent").status != 200
    process.kill()

    assert "signoff audit recover" in gate.command("topics", "create").stderr
    gate.start(ready=False).until_it_says("does not serve")
    recover(gate)
    gate.request("POST", "/v1/resume", "lead", {})
    assert gate.propose("deploy", target="x")["waiting_for"] == "human"
    assert (list(halts(gate)), target.calls[held["id"]]) == (["type note"], 0)
    gate.request("POST", "/v1/resume", "lead", {"type": "note"})
    assert (gate.settled(held)["status"], target.calls[held["id"]]) == ("executed", 1)
    assert urllib3.request("GET", f"{gate.url}/v1/session", headers=page).status == 401
    eventually(lambda: gate.command("audit", "verify").returncode == 0)


@pytest.mark.parametrize("topic", [Topic.DECISIONS, "checkpoints"])
def test_the_loss_of_any_other_topic_is_noticed_too(gate, topic):
    process = gate.start()
    actions = [gate.propose("deploy", target=str(number)) for number in range(4)]
    for action in actions[:3]:
        gate.decide(action)
    delete(gate, Topic(topic))
    process.until_it_says("signoff audit recover", seconds=60)
    assert gate.command("audit", "verify").returncode == gate.command("doctor").returncode == 1
    recover(gate)
    gate.request("POST", "/v1/resume", "lead", {})
    gate.decide(actions[3])
    assert gate.settled(actions[3])["status"] == "executed"
    eventually(lambda: gate.command("audit", "verify").returncode == 0)
