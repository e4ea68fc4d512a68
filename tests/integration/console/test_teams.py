"""Halts, figures and notifications where there are teams, and a person whose roles differ between them."""

import json
from datetime import UTC, datetime

import pytest

from support.deployment import secret_of
from support.processes import eventually

POLICY = "rules: [{action: '*.ask', level: L3}, {action: '*.run', level: L1}]"
PEOPLE = {
    "bill": ["billing/approver", "billing/operator"],
    "sue": ["support/approver", "support/operator"],
    "both": ["billing/operator", "support/operator"],
    "mixed": ["billing/approver", "support/auditor"],
    "lead": ["approver", "operator"],
    "watcher": ["auditor"],
}


@pytest.fixture(scope="module")
def gate(deploy_for_module, target):
    hook = f"json://127.0.0.1:{target.port}/echo"
    teams = {
        name: {"agents": f"{name}-*", "connectors": connector, "notifications": {"to": f"{hook}/{name}"}}
        for name, connector in (("billing", "shop"), ("support", "desk"))
    }
    teams["billing"]["notifications"]["escalate_to"] = f"{hook}/billing-boss"
    summary_at = datetime.now(UTC).strftime("%H:%M")
    gate = deploy_for_module(
        POLICY,
        {name: target.connector(actions=[f"{name}.*"]) for name in ("shop", "desk")},
        teams=teams,
        agents={name: {"key": secret_of(name)} for name in ("billing-bot", "support-bot")},
        people={name: {"token": secret_of(name), "roles": roles} for name, roles in PEOPLE.items()},
        notifications={"to": f"{hook}/company", "batch": "1s", "escalate_at": 1e-9, "summary_at": summary_at},
    )
    gate.start()
    return gate


def post(gate, verb, who, **body):
    return gate.request("POST", f"/v1/{verb}", who, body)


def halts(gate, who, query=""):
    return {halt["scope"]: halt for halt in gate.request("GET", f"/v1/halts?{query}", who).json()["items"]}


def test_each_team_hears_only_of_its_own_actions_and_the_company_of_all(gate, target):
    def heard(to, title=""):
        messages = (json.loads(each.body) for each in list(target.received) if each.path == f"/echo/{to}")
        return "\n".join(each["message"] for each in messages if each["title"].startswith(title))

    ours, theirs = gate.propose("shop.ask", "billing-bot")["id"], gate.propose("desk.ask", "support-bot")["id"]
    for to, ids in {"billing": [ours], "support": [theirs], "company": [ours, theirs]}.items():
        eventually(lambda to=to, ids=ids: heard(to, "Summary") and all(each in heard(to, "Waiting") for each in ids))
    eventually(lambda: ours in heard("billing-boss", "Escalation") and theirs in heard("support", "Escalation"))
    assert "L3 from billing-bot in team billing" in heard("company")
    assert "team=billing" in heard("billing", "Summary")
    assert "support" not in heard("billing") + heard("billing-boss")
    assert "billing" not in heard("support")


def test_a_teams_halt_holds_only_its_actions(gate):
    assert post(gate, "halt", "bill", team="billing").json()["scope"] == "everything in team billing"
    held = gate.propose("shop.run", "billing-bot", wait=0)
    assert gate.propose("desk.run", "support-bot")["status"] == "executed"
    eventually(lambda: halts(gate, "bill")["everything in team billing"]["held"] == 1)
    assert halts(gate, "sue") == halts(gate, "lead", "team=support") == {}
    assert post(gate, "resume", "sue", team="billing").status == 403
    assert "Resumed everything in team billing" in gate.command("resume", "--team", "billing", who="bill").stdout
    assert gate.settled(held)["status"] == "executed"


def test_an_operator_may_leave_out_a_team_that_is_plain(gate):
    assert post(gate, "halt", "bill").status == post(gate, "halt", "both", type="*").status == 403
    assert post(gate, "halt", "both", agent="billing-bot").json()["team"] == "billing"
    assert "Resumed agent billing-bot in team" in gate.command("resume", "--agent", "billing-bot", who="bill").stdout
    assert "billing" in post(gate, "halt", "lead", team="biling").json()["detail"]


@pytest.mark.parametrize("scope", [{}, {"agent": "*-bot"}, {"team": "billing"}])
def test_a_team_sees_the_companys_halt_and_cannot_end_it(gate, scope):
    name = post(gate, "halt", "lead", **scope).json()["scope"]
    held = gate.propose("shop.run", "billing-bot", wait=0)
    gate.propose("desk.run", "support-bot", wait=0)
    eventually(lambda: halts(gate, "lead")[name]["held"] == (1 if "team" in scope else 2))
    seen = halts(gate, "bill")[name]
    assert ([each["id"] for each in seen["sample"]], seen["held"], seen["can_resume"]) == ([held["id"]], 1, False)
    if "team" in scope:  # halting again does not make it the team's own
        assert post(gate, "halt", "bill", **scope).json()["by"] == "lead"
    assert post(gate, "resume", "bill", **scope).status == 403
    assert post(gate, "resume", "lead", **scope).json()["still_halted"] == []
    eventually(lambda: not gate.search("status=approved"))


def test_a_role_in_one_team_gives_nothing_in_a_team_that_the_person_only_reads(gate):
    ours, theirs = (gate.propose(*each) for each in (("shop.ask", "billing-bot"), ("desk.ask", "support-bot")))
    done = gate.propose("desk.run", "support-bot")
    assert gate.request("GET", f"/v1/actions/{theirs['id']}", "mixed").status == 200
    for decision in ("approve", "reject"):
        assert gate.decide(theirs, decision, "mixed").status == 403
    assert gate.act(theirs, "edit", "mixed", digest=theirs["digest"], args={"n": 1}, may_add=True).status == 403
    assert gate.act(done, "undo", "mixed").status == gate.act(done, "retry", "mixed").status == 403
    assert post(gate, "undo/preview", "mixed", team=["support"]).json()["items"] == []
    assert (
        post(gate, "undo", "mixed", items=[{"id": done["id"], "attempt": 1}]).json()["items"][0]["status"] == "refused"
    )
    assert gate.envelope(theirs)["status"] == "pending_approval"
    assert gate.decide(ours, who="mixed").status == 200
    assert [each["roles"] for each in gate.settled(ours)["approvals"]] == [["billing/approver"]]


def test_figures_and_the_summary_take_filters(gate):
    def proposed(who, query=""):
        return gate.request("GET", f"/v1/figures?{query}", who).json()["funnel"]["proposed"]

    def ran(who, query=""):
        return gate.request("GET", f"/v1/summary?{query}", who).json()["sections"][1]["count"]

    gate.propose("shop.run", "billing-bot"), gate.propose("desk.run", "support-bot")
    eventually(lambda: not gate.search("status=approved"))
    ours = len(gate.search("team=billing"))
    assert {proposed("lead", each) for each in ("team=billing", "agent=billing-bot", "type=shop.*")} == {ours}
    assert ours == proposed("bill") < proposed("lead")
    assert 0 < ran("bill") == ran("lead", "team=billing") < ran("lead")
    assert proposed("bill", "team=support") == ran("bill", "team=support") == 0
