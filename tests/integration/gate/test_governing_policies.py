"""Team policies, diff and rollback, and publishing that needs approval, through the API and the commands."""

import json

import pytest

from signoff.processors.policy.publication import publication_in
from signoff.schemas.control_records import OPERATIONS
from signoff.schemas.serde.codec import ENVELOPE
from signoff.schemas.topics import Topic
from signoff.streams.control import following_control
from signoff.streams.policies import put_in_force
from support.deployment import PEOPLE, secret_of
from support.processes import eventually
from support.tampering import delete

COMPANY = "rules:\n  - {id: refunds, action: refund, level: L1}\n  - {id: closing, action: close, level: L3}\n"
STRICT = "rules:\n  - {id: large, action: refund, when: args.amount > 100, level: forbidden}\n"
ROLES = PEOPLE | {
    "bill": ["billing/operator", "billing/approver"],
    "bea": ["billing/approver"],
    "sue": ["support/operator", "support/approver"],
}
TEAMS = {
    "billing": {"agents": ["sales-agent"], "connectors": ["nothing"]},
    "support": {"agents": ["other-agent"], "connectors": ["nothing"]},
}


@pytest.fixture(scope="module")
def shared(deploy_for_module):
    people = {name: {"token": secret_of(name), "roles": roles} for name, roles in ROLES.items()}
    people["lead"]["roles"] = ["approver", "operator"]
    deployment = deploy_for_module(COMPANY, teams=TEAMS, people=people)
    deployment.start()
    return deployment


@pytest.fixture(scope="module")
def governed(shared):
    """The same deployment, restarted with approval required and with a policy file that would allow everything."""
    shared.stop_all()
    shared.settings["policy_approval"] = {"approvers": ["approver"]}
    shared.save_settings()
    (shared.directory / "policy.yaml").write_text("rules: [{level: L0}]")
    shared.start()
    return shared


def publish(gate, text, who="bill", team="billing"):
    return gate.request("POST", "/v1/policies", who, {"text": text, "team": team})


def in_force(gate, team="billing"):
    items = gate.request("GET", "/v1/policies", "lead").json()["items"]
    return next((item["policy_version"] for item in items if item["in_force"] and item["team"] == team), None)


def refund(gate, who="sales-agent"):
    return gate.propose("refund", who, args={"amount": 500, "customer": "Ann Example"})


def operations(gate):
    latest = {record.key: ENVELOPE.decode(record.value) for record in gate.records(Topic.AUDIT) if record.value}
    return [each for each in latest.values() if each.agent == OPERATIONS]


def test_a_team_publishes_for_itself_and_rolls_back(shared):
    first = publish(shared, "rules: []\n").json()["policy_version"]
    (shared.directory / "billing.yaml").write_text(STRICT)
    shown = shared.command("policy", "diff", "billing.yaml", "--team", "billing", who="bill").stdout
    assert shown.splitlines()[:4] == [f"--- {first}", "+++ billing.yaml", "@@ -1 +1,2 @@", "-rules: []"]
    said = shared.command("policy", "publish", "--team", "billing", "billing.yaml", who="bill").stdout
    second = in_force(shared)
    assert said == f"Published billing.yaml as version {second} for team billing.\n"

    ours, theirs = refund(shared), refund(shared, "other-agent")
    assert (ours["status"], theirs["status"]) == ("blocked", "executed")
    both = shared.envelope(ours)["policy_version"]
    assert both == f"{in_force(shared, None)}+{second}"
    texts = shared.request("GET", f"/v1/policies/{both}", "bea").json()
    assert (texts["text"], texts["team_policy"]["text"]) == (COMPANY, STRICT)
    proposal = {"type": "refund", "args": {"amount": 500}}
    assert shared.request("POST", "/v1/preview?agent=sales-agent", "bea", proposal).json()["blocked"]

    assert first in shared.command("policy", "rollback", "--team", "billing", who="bill").stdout
    assert refund(shared)["status"] == "executed"
    logged = eventually(lambda: [each for each in operations(shared) if each.type == "signoff.rollback_policy"])
    assert [(each.team, each.history[0].actor) for each in logged] == [("billing", "bill")]


def test_another_team_learns_and_changes_nothing(shared):
    version = publish(shared, "rules: [] # ours\n").json()["policy_version"]
    assert {item["team"] for item in shared.request("GET", "/v1/policies", "sue").json()["items"]} == {None}
    assert shared.request("GET", "/v1/policies?team=billing", "sue").json()["items"] == []
    assert shared.request("GET", f"/v1/policies/{version}", "sue").status == 404
    assert shared.request("POST", "/v1/preview?agent=sales-agent", "sue", {"type": "refund"}).status == 403
    assert [publish(shared, STRICT, "sue", team).status for team in ("billing", "absent", None)] == [403] * 3
    for team, status in (("billing", 403), ("support", 404)):
        body = {"team": team, "version": version}
        assert shared.request("POST", "/v1/policies/rollback", "sue", body).status == status
    assert in_force(shared) == version


def test_bad_input_is_refused(shared):
    refused = publish(shared, "rules:\n  - {action: close, level: L0, overrides: [closing]}\n")
    assert refused.status == 422
    assert b"policy.yaml:2:" in refused.data
    assert b"cannot override the company's rule `closing`" in refused.data
    assert b"Did you mean `billing`" in publish(shared, STRICT, "lead", "biling").data
    tested = "rules: []\ntests: [{name: closing, proposal: {type: close}, expect: %s}]\n"
    assert b"closing: expected L0, got L3" in publish(shared, tested % "L0").data
    assert publish(shared, tested % "L0", "lead", None).status == 422
    assert publish(shared, tested % "L3").status == 200


def test_with_approval_a_changed_file_is_not_put_in_force(governed):
    assert governed.propose("close", args={"account": 1})["waiting_for"] == "human"


def test_a_publication_waits_for_someone_else_and_a_rival_goes_stale(governed):
    before, past = in_force(governed), refund(governed)
    refund(governed, "other-agent")
    asked, rival = publish(governed, STRICT).json(), publish(governed, "rules: [] # a rival\n").json()
    assert (asked["status"], in_force(governed)) == ("pending_approval", before)

    card = governed.request("GET", f"/v1/cards/{asked['id']}", "bea").json()
    changed = {each["id"]: each for each in card["publication"]["effect"]["verdicts"]}
    assert (changed[past["id"]]["before"], changed[past["id"]]["after"]) == ("L1", "forbidden")
    assert {governed.envelope(each)["team"] for each in changed.values()} == {"billing"}
    assert "Ann Example" not in json.dumps(governed.envelope(asked))
    assert "+  - {id: large" in governed.command("show", asked["id"], who="bea").stdout

    assert [governed.decide(asked, who=who).status for who in ("bill", "sue")] == [403, 404]
    for each in (asked, rival):
        governed.decide(each, who="bea")
    assert [governed.settled(each)["status"] for each in (asked, rival)] == ["executed", "stale"]
    assert refund(governed)["status"] == "blocked"

    said = governed.command("policy", "rollback", "--team", "billing", who="bill").stdout
    assert "not in force yet" in said
    assert in_force(governed) == asked["policy_version"]
    governed.decide(waiting := governed.envelope({"id": said.split()[-1]}), who="bea")
    assert (governed.settled(waiting)["status"], in_force(governed)) == ("executed", before)


def test_a_new_comment_changes_no_verdict_though_a_budget_was_reset(governed):
    text = "limits: [{id: once, action: refund, when: args.amount == 7, per: global, max: 1, window: 1h}]\n"
    governed.decide(asked := publish(governed, text).json(), who="bea")
    assert governed.settled(asked)["status"] == "executed"
    for _ in range(2):
        assert governed.propose("refund", args={"amount": 7})["status"] == "executed"
        governed.request("POST", "/v1/limits/reset", "bill", {"limit": "billing/once", "reason": "Agreed."})

    effect = governed.envelope(publish(governed, f"{text}# a comment\n").json())["proposal"]["args"]["effect"]
    assert effect["actions"] >= 2
    assert effect["verdicts"] == []


def test_erasure_selects_no_publication(governed):
    asked = publish(governed, "rules: [] # aardvark\n").json()
    assert governed.envelope(asked)["type"] == "signoff.change_policy"
    assert governed.command("audit", "erase", "-q", "aardvark", "--dry-run", who="bill").stdout == "0 to erase.\n"


def test_a_publication_that_is_already_stored_is_not_stored_again(governed):
    """As after a crash between storing the policy and committing the result."""
    asked = publish(governed, COMPANY + "timeout: 2h\n", "lead", None).json()
    envelope = ENVELOPE.decode(json.dumps(governed.envelope(asked)).encode())

    async def store(cluster):
        async with following_control(cluster) as control:
            await put_in_force(control, publication_in(envelope).setting("lead", 0, envelope.id))

    governed.with_cluster(store)
    governed.decide(asked)
    assert governed.settled(asked)["status"] == "executed"
    assert sum(record.key == b"policy" for record in governed.records(Topic.CONTROL)) == 1
    assert not any(asked["id"].encode() == record.key for record in governed.records(Topic.APPROVED))


def test_a_recovery_knows_that_a_team_had_a_policy(governed):
    governed.stop_all()
    for topic in (Topic.CONTROL, Topic.CHECKPOINTS):
        delete(governed, topic)
    recovered = governed.command("audit", "recover", "--reason", "The topics were deleted.")
    assert recovered.returncode == 0, recovered.stderr

    async def problems(cluster):
        async with following_control(cluster) as control:
            return control.snapshot.team_policies.problems

    assert list(governed.with_cluster(problems)) == ["billing"]
