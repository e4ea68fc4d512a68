"""Proposing, reading and deciding over HTTP, on real Kafka, against a target that counts."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from signoff import AsyncClient, Client, Conflict, NotExecuted, Refused, SignoffError, Unavailable
from signoff.schemas.topics import Topic
from support.deployment import events, secret_of
from support.processes import a_port, eventually

POLICY = """
rules:
  - {id: note, action: "*.note", level: L1}
  - {id: refund, action: refund, level: L1}
  - {id: large-refund, action: refund, when: args.amount > 100, level: L3}
  - {id: deploy, action: deploy, level: L3}
  - {id: hurried, action: hurried, level: L3, timeout: 1s}
  - {id: grace, action: pay, level: L3, veto: 1s}
  - {id: wire, action: wire, level: forbidden, reason: No wires., safe_alternative: Open a ticket.}
"""


@pytest.fixture(scope="module")
def gate(deploy_for_module, target, careful_target):
    connectors = {"careful": careful_target.connector(actions=["careful.*"]), "backend": target.connector()}
    deployment = deploy_for_module(POLICY, connectors)
    deployment.start()
    return deployment


def nothing_else_is_on_its_way(gate):
    """Whatever was cleared before this has reached the target by the time it returns."""
    for number in range(8):
        assert gate.propose("crm.note", args={"n": number})["status"] == "executed"
    return True


def test_a_routine_action_runs_once_and_its_envelope_tells_all(gate, target):
    task = {"id": "t-7", "goal": "Refund the mug", "requested_by": "clerk"}
    outcome = gate.propose("refund", args={"amount": 40}, task=task, labels={"prompt": "v42"})
    assert (outcome["status"], outcome["risk_level"], outcome["replayed"]) == ("executed", "L1", False)
    assert outcome["result"] == {"effect": outcome["id"], "ran": {"amount": 40}}
    [call] = (each for each in target.received if each.body["id"] == outcome["id"])
    expected = {"agent": "sales-agent", "type": "refund", "target": None, "diff": {}, "requested_by": "clerk"}
    assert call.body == expected | {"id": outcome["id"], "args": {"amount": 40}}
    envelope = gate.envelope(outcome)
    assert (envelope["verified"], envelope["rules"], envelope["labels"]) == (True, ["refund"], {"prompt": "v42"})
    assert envelope["proposal"] == {"type": "refund", "args": {"amount": 40}, "task": task}
    assert events(envelope) == ["proposed", "approved", "executed"]


def test_a_forbidden_action_is_blocked_with_an_alternative(gate):
    outcome = gate.propose("wire", args={"amount": 1})
    assert (outcome["status"], outcome["reason"], outcome["safe_alternative"]) == (
        "blocked",
        "No wires.",
        "Open a ticket.",
    )


def test_a_dropped_connection_is_in_doubt_and_is_not_retried(gate, target):
    action = gate.propose("crm.note", args={"behave": "drop"})
    assert action["status"] == "in_doubt"
    assert gate.act(action, "resolve", "clerk", status="executed").status == 403
    assert gate.act(action, "resolve", status="executed", reason="Seen in the CRM.").json()["status"] == "executed"
    assert gate.act(action, "resolve", status="failed").status == 409
    assert nothing_else_is_on_its_way(gate)
    assert target.calls[action["id"]] == 1


def test_a_target_that_honours_keys_is_asked_again_under_the_same_key(gate, careful_target):
    action = gate.propose("careful.note", args={"behave": "drop"})
    assert action["status"] == "executed"
    keys = [call.headers["Idempotency-Key"] for call in careful_target.received if call.body["id"] == action["id"]]
    assert (keys, careful_target.effects[action["id"]]) == ([action["id"]] * 2, 1)


@pytest.mark.parametrize(("behave", "status"), [("refuse", "failed"), ("crash", "in_doubt"), ("redirect", "in_doubt")])
def test_only_a_definite_refusal_is_a_failure(gate, target, behave, status):
    action = gate.propose("crm.note", args={"behave": behave})
    assert (action["status"], target.calls[action["id"]]) == (status, 1)


@pytest.mark.parametrize("key", ["four-times", None])
def test_four_proposals_of_one_change_make_one_card_and_one_call(gate, target, key):
    proposal = {"type": "refund", "args": {"amount": 500, "key": key}, "idempotency_key": key}
    with ThreadPoolExecutor(4) as pool:
        responses = list(pool.map(gate.post, [proposal] * 4))
    outcomes = [response.json() for response in responses]
    assert {(response.status, response.json()["waiting_for"]) for response in responses} == {(200, "human")}
    assert sorted(outcome["replayed"] for outcome in outcomes) == [False, True, True, True]
    assert [
        each["id"] for each in gate.search("status=pending_approval") if each["digest"] == outcomes[0]["digest"]
    ] == [outcomes[0]["id"]]
    assert gate.envelope(outcomes[0], wait=0.1)["status"] == "pending_approval"
    assert gate.decide(outcomes[0]).status == 200
    [approval] = gate.settled(outcomes[0])["approvals"]
    assert (approval["approver"], approval["digest"]) == ("clerk", outcomes[0]["digest"])
    assert gate.post(proposal).json()["status"] == "executed"
    assert target.calls[outcomes[0]["id"]] == 1


def test_a_key_belongs_to_one_agent_and_one_content(gate, target):
    mine = gate.propose("refund", args={"amount": 500}, idempotency_key="call_0")
    theirs = gate.propose("refund", who="other-agent", args={"amount": 500}, idempotency_key="call_0")
    gate.decide(mine)
    assert gate.settled(mine)["status"] == "executed"
    assert gate.envelope(theirs)["status"] == "pending_approval"
    for changed in ({}, {"revises": mine["digest"]}):  # changed after its approval
        response = gate.post({"type": "refund", "args": {"amount": 9000}, "idempotency_key": "call_0"} | changed)
        assert (response.status, response.headers["Content-Type"]) == (409, "application/problem+json")
    assert [call.body["args"] for call in target.received if call.body["id"] == mine["id"]] == [{"amount": 500}]
    assert gate.request("GET", f"/v1/actions/{mine['id']}", "other-agent").status == 404
    assert {each["agent"] for each in gate.request("GET", "/v1/actions", "other-agent").json()["items"]} == {
        "other-agent"
    }


def test_an_approval_of_what_was_since_revised_runs_nothing(gate, target):
    seen = gate.propose("refund", args={"amount": 200}, idempotency_key="swap")
    gate.propose("refund", args={"amount": 9000}, idempotency_key="swap", revises=seen["digest"])
    assert gate.decide(seen).status == 409
    assert nothing_else_is_on_its_way(gate)
    assert (gate.envelope(seen)["status"], target.calls[seen["id"]]) == ("pending_approval", 0)


def test_what_was_never_approved_does_not_run_whatever_it_claims(gate, target):
    action = gate.propose("deploy", target="prod", status="approved")
    assert [gate.decide(action, who=who).status for who in ("sales-agent", "watcher", "nobody", None)] == [
        403,
        403,
        401,
        401,
    ]
    assert gate.decide(action, "reject", reason="Not on a Friday.").json()["reason"] == "Not on a Friday."
    assert gate.decide(action).status == 409
    assert nothing_else_is_on_its_way(gate)
    assert (gate.envelope(action)["status"], target.calls[action["id"]]) == ("rejected", 0)


def test_an_unanswered_request_expires_and_late_votes_are_only_history(gate, target):
    action = gate.propose("hurried", target="x")
    assert gate.settled(action)["status"] == "expired"
    assert (gate.decide(action).status, gate.decide(action, "reject", "lead").status) == (409, 409)
    eventually(lambda: events(gate.envelope(action))[-3:] == ["expired", "late_vote", "late_vote"])
    assert (gate.envelope(action)["status"], target.calls[action["id"]]) == ("expired", 0)


def test_an_elapsed_veto_window_is_not_a_persons_approval(gate):
    envelope = gate.settled(gate.propose("pay", args={"amount": 5}))
    assert (envelope["status"], envelope["approvals"]) == ("executed", [])
    assert "veto_elapsed" in events(envelope)
    assert "approved" not in events(envelope)


def test_a_withdrawn_request_closes_its_card_and_a_later_click_says_why(gate, target):
    action = gate.propose("deploy", target="prod")
    assert gate.act(action, "cancel", "other-agent").status == 404
    assert gate.act(action, "cancel", "sales-agent").json()["status"] == "cancelled"
    late = gate.decide(action)
    assert (late.status, "withdrew" in late.json()["detail"]) == (409, True)
    assert [record.value for record in gate.records(Topic.PENDING) if record.key == action["id"].encode()][-1] is None
    assert target.calls[action["id"]] == 0
    assert gate.act(gate.propose("crm.note", target="x"), "cancel", "sales-agent").status == 409


@pytest.mark.parametrize(
    ("args", "field"),
    [
        ('{"amount": 5', None),
        ('{"amount": NaN}', "args.amount"),
        ('{"amount": 5, "amount": 5000}', "args.amount"),
        ("[]", "args"),
    ],
)
def test_an_amount_that_readers_could_disagree_on_is_refused(gate, args, field):
    response = gate.post(f'{{"type": "refund", "args": {args}}}'.encode())
    assert (response.status, response.json().get("field")) == (422, field)


@pytest.mark.parametrize("args", [{"order": 1}, {"amount": "5000"}, {"amount": None}, {"amount": [5]}])
def test_an_amount_that_the_rule_cannot_judge_asks_a_person(gate, args):
    assert gate.propose("refund", args=args)["waiting_for"] == "human"


def test_other_refusals_are_problem_documents_too(gate):
    responses = [
        gate.post(b"[]"),
        gate.post({"type": "refund", "agent": "other-agent"}),
        gate.post({"type": "refund", "args": {"note": "x" * 300_000}}),
        gate.post({"type": "refund"}, who="clerk"),
        gate.post({"type": "refund"}, wait="soon"),
        gate.request("GET", "/v1/actions?status=done", "clerk"),
        gate.request("GET", f"/v1/actions/act_{'0' * 32}_1", "clerk"),
        gate.request("DELETE", "/v1/actions", "clerk"),
    ]
    assert [response.json()["status"] for response in responses] == [422, 403, 413, 403, 422, 422, 404, 405]
    assert [response.json().get("field") for response in responses[4:6]] == ["wait", "status[0]"]


def test_the_largest_proposal_and_an_oversized_reply_fit_in_an_envelope(gate):
    outcome = gate.propose("crm.note", args={"behave": "talk", "text": "é " * 32_000, "n": [1e15] * 100})
    assert (outcome["status"], outcome["result"]["truncated"]) == ("executed", True)


def test_a_slow_action_answers_202(gate):
    response = gate.post({"type": "crm.note", "args": {"seconds": 2}}, wait=0)
    assert (response.status, response.json()["status"]) == (202, "approved")
    assert gate.settled(response.json())["status"] == "executed"


def test_a_list_is_filtered_and_paged(gate):
    made = [gate.propose("page.note", args={"n": number}, labels={"run": "A=1"})["id"] for number in range(5)]
    gate.propose("page.note", args={"n": 9}, labels={"run": "a=1"})
    found, cursor = [], ""
    while cursor is not None:
        page = gate.request(
            "GET", f"/v1/actions?type=page.*&label=run=A=1&since=1h&limit=2&cursor={cursor}", "clerk"
        ).json()
        found, cursor = found + [each["id"] for each in page["items"]], page["next"]
    assert found == made[::-1]
    assert gate.search("type=page.note&since=2999-01-01") == gate.search("type=page.note&agent=other-agent") == []


def test_the_counters_count_each_arrival_and_decision_once(gate):
    def counts():
        actions = {"agent": "sales-agent", "risk_level": "L3", "status": "executed"}
        reviews = (
            {"kind": "rule", "decision": "escalate"},
            {"kind": "human", "reviewer": "lead", "decision": "approve"},
        )
        process = gate.processes[0]
        return [
            gate.metric(process, "signoff_actions_total", **actions),
            *(gate.metric(process, "signoff_reviews_total", **r) for r in reviews),
        ]

    before, action = counts(), gate.propose("deploy", target="counted", idempotency_key="counted")
    gate.decide(action, who="lead")
    gate.settled(action)
    gate.propose("deploy", target="counted", idempotency_key="counted")
    eventually(lambda: counts() == [count + 1 for count in before])


def test_anyone_may_ask_for_health_and_the_description(gate):
    assert [gate.request("GET", path, None).status for path in ("/healthz", "/readyz", "/v1/actions")] == [
        200,
        200,
        401,
    ]
    assert "post" in gate.request("GET", "/openapi.json", None).json()["paths"]["/v1/actions/{id}/decision"]


def test_the_client(gate):
    with Client(gate.url, key=secret_of("sales-agent")) as client:
        assert client.propose("refund", args={"amount": 41}).raise_for_status().result["ran"] == {"amount": 41}
        waiting = client.wait(client.propose("refund", args={"amount": 401}, idempotency_key="client").id, timeout=0.2)
        assert waiting.expires_at.timestamp() > time.time()
        with pytest.raises(NotExecuted, match="still waiting for human"):
            waiting.raise_for_status()
        with pytest.raises(Conflict):
            client.propose("refund", args={"amount": 402}, idempotency_key="client")
        with pytest.raises(Refused, match="did you mean `args`"):
            client.propose("refund", arg={})
        gate.decide(vars(waiting))
        assert client.wait(waiting.id).status == "executed"
    with (
        pytest.raises(Unavailable, match="cannot reach"),
        Client(f"http://127.0.0.1:{a_port()}", "k", patience=0.1) as client,
    ):
        client.propose("refund")
    with pytest.raises(SignoffError, match="http://"):
        Client("127.0.0.1:8080", "k")


async def test_the_async_client(gate):
    async with AsyncClient(gate.url, key=secret_of("sales-agent")) as client:
        outcome = await client.propose("deploy", target="async")
        assert (await client.cancel(outcome.id)).status == (await client.wait(outcome.id)).status == "cancelled"
        assert (await client.get(outcome.id))["proposal"]["target"] == "async"
        with pytest.raises(NotExecuted, match=r"No wires\. Instead: Open a ticket"):
            (await client.propose("wire", target="x")).raise_for_status()


def test_the_commands(gate, target):
    lines = [
        '{"type": "deploy", "target": "cli \\u001b[2J"}',
        "",
        '{"type": "crm.note", "args": {"behave": "drop", "by": "cli"}}',
        "{oops",
    ]
    (gate.directory / "plan.jsonl").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    proposed = gate.command("propose", "plan.jsonl", "--json", who="sales-agent")
    waiting, doubtful, bad = map(json.loads, proposed.stdout.splitlines())
    assert (proposed.returncode, bad["line"], "plan.jsonl:4: not JSON" in proposed.stderr) == (1, 4, True)
    listing = gate.command("pending").stdout
    assert waiting["id"] in listing
    assert "\x1b" not in listing
    assert "not the action's digest" in gate.command("approve", waiting["id"], "--digest", "0" * 64).stderr
    assert waiting["digest"] in gate.command("approve", waiting["id"], "--yes").stdout
    assert json.loads(gate.command("show", waiting["id"], "--wait", 60, "--json").stdout)["status"] == "executed"
    assert "failed" in gate.command("resolve", doubtful["id"], "--status", "failed").stdout
    assert gate.command("show", "nope").stderr == "signoff: no action has this id\n"
