"""Ceilings, shares that come back, and `signoff limits`, on two gates and with two teams."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from signoff.schemas.serde.codec import ENVELOPE
from signoff.schemas.topics import Topic
from support.deployment import PEOPLE, secret_of
from support.processes import eventually

POLICY = """
rules:
  - {id: routine, action: [refund, file.delete, note], level: L1}
limits:
  - {id: monthly, action: refund, per: args.customer, sum: args.amount, max: 100, ceiling: 300, window: 30d}
  - {id: deletions, action: file.delete, max: 1, ceiling: 1, window: 1d}
  - {id: notes, action: note, per: agent, max: 5, window: 1h}
"""
SALES = "limits: [{id: tight, action: note, per: args.topic, ceiling: 1, window: 1h}]"


@pytest.fixture(scope="module")
def gate(deploy_for_module, tmp_path_factory):
    roles = PEOPLE | {"sally": ["sales/operator"], "otto": ["other/operator"]}
    files = {"kind": "files", "actions": ["file.*"], "root": str(tmp_path_factory.mktemp("files"))}
    deployment = deploy_for_module(
        POLICY,
        {"files": files, "nothing": {"kind": "none", "actions": ["refund", "note"]}},
        roles=["manager"],
        people={name: {"token": secret_of(name), "roles": held} for name, held in roles.items()},
        teams={name: {"agents": [f"{name}-*"], "connectors": ["files", "nothing"]} for name in ("sales", "other")},
    )
    deployment.start()
    deployment.start("gate")
    return deployment


def refund(gate, customer, amount):
    return gate.propose("refund", args={"customer": customer, "amount": amount})


def limits(gate, query="", who="lead"):
    return gate.request("GET", f"/v1/limits?{query}", who)


def spent(gate, query, who="lead"):
    [budget] = limits(gate, query, who).json()["items"][0]["budgets"]
    return budget["spent_of_max"], budget["spent_of_ceiling"]


def reset(gate, who, **body):
    return gate.request("POST", "/v1/limits/reset", who, {"reason": "checked"} | body)


def test_people_who_approve_at_once_do_not_pass_the_ceiling(gate):
    with ThreadPoolExecutor(10) as pool:
        actions = list(pool.map(lambda _: refund(gate, "c-1", 101), range(10)))
        votes = list(pool.map(lambda a: gate.act(a, "decision", decision="approve", digest=a["digest"]), actions))
    assert sorted(vote.status for vote in votes) == [200] * 2 + [409] * 8
    assert all("Limit monthly has a ceiling" in vote.json()["detail"] for vote in votes if vote.status == 409)
    assert sorted(gate.settled(action)["status"] for action in actions) == ["blocked"] * 8 + ["executed"] * 2
    assert (refund(gate, "c-1", 101)["status"], spent(gate, "limit=monthly&value=C-1")) == ("blocked", (0, 202))


def test_a_refused_call_spends_nothing(gate):
    for _ in range(2):
        assert gate.propose("file.delete", args={"path": "absent.txt"})["status"] == "stale"
        assert spent(gate, "limit=deletions") == (0, 0)


def test_an_operator_finds_and_resets_a_budget_by_its_value(gate):
    assert refund(gate, 471147114711, 100)["status"] == "executed"
    over = refund(gate, 471147114711, 1)
    card = gate.request("GET", f"/v1/cards/{over['id']}", "lead").json()
    assert (card["rules"][0], card["why"][:22]) == ("monthly", "Limit monthly is spent")
    shown = gate.command("limits", "show", "monthly", "471147114711", who="watcher").stdout
    assert "471147114711: 100 of 100 with no person, 100 of 300 in all" in shown
    assert gate.command("limits", "reset", "monthly", "471147114711", "--reason", "a new contract").returncode == 0
    eventually(lambda: spent(gate, "limit=monthly&value=471147114711") == (0, 0))
    assert refund(gate, 471147114711, 100)["status"] == "executed"

    def logged():
        envelopes = (ENVELOPE.decode(record.value) for record in gate.records(Topic.AUDIT))
        return [each for each in envelopes if each.reason == "a new contract"]

    [entry] = eventually(logged)
    assert (entry.type, entry.history[0].actor) == ("signoff.reset_limit", "lead")
    assert json.loads(entry.proposal)["args"]["limit"] == "monthly"
    assert "471147114711" not in repr([entry, gate.records(Topic.CONTROL), gate.records(Topic.BUDGETS)])


@pytest.mark.parametrize(
    ("body", "status", "detail"),
    [
        ({"limit": "monthy"}, 404, "monthly"),
        ({"limit": "monthly"}, 422, "a value for args.customer"),
        ({"limit": "deletions", "value": 1}, 422, "no value"),
        ({"limit": "monthly", "value": 1, "all": True}, 422, "not both"),
        ({"limit": "deletions", "reason": " "}, 422, "say why"),
    ],
)
def test_a_reset_that_names_no_budget_is_refused(gate, body, status, detail):
    response = reset(gate, "lead", **body)
    assert (response.status, detail in response.json()["detail"]) == (status, True)


def test_a_team_sees_and_resets_only_its_own_budgets(gate):
    assert gate.request("POST", "/v1/policies", "sally", {"team": "sales", "text": SALES}).status in (200, 201)
    topics = (f"t{number}" for number in range(1000))

    def fill_a_topic():
        topic = next(topics)
        outcomes = [gate.propose("note", args={"topic": topic}) for _ in range(2)]
        reset(gate, "lead", limit="notes", all=True)
        return [each["status"] for each in outcomes] == ["executed", "blocked"] and topic

    topic = eventually(fill_a_topic)
    query, body = f"limit=sales/tight&value={topic}", {"limit": "sales/tight", "value": topic}
    assert spent(gate, query, "sally") == (None, 1)
    assert (limits(gate, query, "otto").status, reset(gate, "otto", **body).status) == (404, 404)
    assert (
        "sales" not in limits(gate, who="otto").data.decode() + limits(gate, "limit=sale/tight", "otto").data.decode()
    )
    assert reset(gate, "sally", **body).json()["before"]["spent_of_ceiling"] == 1

    assert [item["budgets"] for item in limits(gate, who="otto").json()["items"]] == [None] * 3
    assert limits(gate, "limit=monthly&value=c-1", "sally").status == 403
    assert reset(gate, "sally", limit="notes", value="sales-agent").status == 403
    gate.propose("note", who="other-agent")
    assert ["other-agent"] in [each["value"] for each in limits(gate, "limit=notes").json()["items"][0]["budgets"]]
