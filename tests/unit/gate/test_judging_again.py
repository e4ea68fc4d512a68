"""What waits is judged by the policy, the agents and the people of today, and only ever more strictly."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from signoff.processors.policy import load_policy
from signoff.schemas import control_records
from signoff.schemas.envelope import Status, Wait
from signoff.schemas.messages import Charged, PermitClaim, Retry, Shown
from signoff.schemas.route import Route
from support.simulated_gate import SimulatedGate

HOUR = 3_600_000


def policy(limits=(), **rule):
    limits = [{"id": name, "max": 5, "window": "1h"} for name in limits]
    return json.dumps({"rules": [{"id": "rule", "action": "deploy", "level": "L3"} | rule], "limits": limits})


def change(gate, **setup):
    if "policy" in setup:
        setup["policy"] = load_policy(setup["policy"], "policy.yaml")
    elif hasattr(gate.setup, "settings_version"):
        setup["settings_version"] = gate.setup.settings_version + 1
    gate.setup = replace(gate.setup, **setup)


def deploy(gate, **fields):
    return gate.propose("deploy", idempotency_key="k", target="x", **fields).outcome


def grant_all(gate):
    """The limits that were asked."""
    asked = []
    while requests := gate.changes.charges:
        asked += [request.charge.limit for request in requests]
        gate.step(*(Charged(each.digest, each.charge.limit, True, id=each.id) for each in requests))
    return asked


def let_the_window_pass(gate, action):
    gate.step(Shown(action.digest, gate.now, gate.now + HOUR, id=action.id))
    asked = grant_all(gate)
    gate.wait(HOUR + 1)
    return asked


def hand_back(gate, action):
    gate.finish(action, Status.PENDING_APPROVAL, settings_version=gate.get(action.id).settings_version)


def people(provider_roles=(), demoted_at=None, **roles):
    return control_records.People(roles, list(provider_roles), demoted_at or {}, version=1, at=1, by="")


def test_a_vote_does_not_run_what_is_now_forbidden():
    action = deploy(gate := SimulatedGate(policy()))
    change(gate, policy=policy(level="forbidden", reason="Frozen."))
    gate.vote(action)
    envelope = gate.get(action.id)
    assert (envelope.status, gate.changes.clearances) == ("blocked", [])
    assert envelope.reason.endswith("now forbids it: Frozen.")


def test_a_second_seat_keeps_the_first_vote():
    action = deploy(gate := SimulatedGate(policy(approvers=["approver", "approver"])))
    gate.vote(action)
    change(gate, policy=policy(approvers=["approver", "approver", "finance"]))
    assert gate.vote(action, person="second").outcome.status == "pending_approval"
    assert gate.vote(action, person="third", roles=["finance"]).outcome.status == "approved"


def test_a_milder_policy_releases_nothing():
    action = deploy(gate := SimulatedGate(policy(approvers=["finance", "legal"])))
    change(gate, policy=policy(level="L0"))
    assert gate.vote(action, roles=["finance"]).outcome.status == "pending_approval"
    assert gate.vote(action, person="lawyer", roles=["legal"]).outcome.status == "approved"


def test_a_rule_that_reads_a_label_reaches_what_waits():
    action = deploy(gate := SimulatedGate(policy()), labels={"env": "prod"})
    change(gate, policy=policy(level="forbidden", when="labels.env == 'prod'"))
    gate.vote(action)
    assert gate.get(action.id).reason.endswith("now forbids it: Rule rule forbids this.")


def test_a_role_that_the_policy_no_longer_names_cannot_approve_alone():
    action = deploy(gate := SimulatedGate(policy(approvers=["billing"])))
    change(gate, policy=policy(approvers=["approver"]))
    assert gate.vote(action, roles=["billing"]).outcome.status == "pending_approval"


def test_a_limit_that_has_yet_to_count_it_does_so_with_the_lower_budget():
    action = deploy(gate := SimulatedGate(policy(["spend"], level="L2"), review_within_ms=HOUR))
    change(gate, policy=policy(["spend"], level="L2").replace('"max": 5', '"max": 1'))
    gate.wait(1)
    assert [charge.max for charge in gate.get(action.id).charges] == [1]


def test_a_permit_whose_claim_the_log_may_have_lost_is_in_doubt():
    gate = SimulatedGate(policy(level="L0"), route=lambda *_: Route("tool", report_within_ms=HOUR))
    action = deploy(gate)
    change(gate, damaged_at=gate.now)
    assert gate.step(PermitClaim("agent", action.digest, id=action.id, request="r")).replies[0].refusal == "conflict"
    assert gate.get(action.id).status == "in_doubt"


def test_a_veto_window_that_the_policy_took_away_waits_for_a_person():
    action = deploy(gate := SimulatedGate(policy(veto="1h")))
    change(gate, policy=policy())
    let_the_window_pass(gate, action)
    assert gate.get(action.id).waiting_for is Wait.HUMAN


def test_only_a_new_limit_is_charged():
    action = deploy(gate := SimulatedGate(policy(["old"], veto="1h")))
    asked = grant_all(gate)
    for limits in (["old", "new"], ["new"], ["old", "new"]):
        change(gate, policy=policy(limits, veto="1h"))
        gate.wait(1)
        asked += grant_all(gate)
    asked += let_the_window_pass(gate, action)
    assert (asked, gate.get(action.id).status) == (["old", "new"], "approved")


@pytest.mark.parametrize(
    ("after", "status", "waiting_for"),
    [
        ({"level": "L1"}, "approved", None),
        ({"level": "L2"}, "pending_approval", "human"),
        ({"veto": "1h"}, "pending_approval", "veto"),
        ({"level": "L0", "limits": ["new"]}, "pending_approval", "limit"),
        ({"level": "forbidden"}, "blocked", None),
    ],
)
def test_a_clearance_that_is_handed_back_is_judged_again(after, status, waiting_for):
    action = deploy(gate := SimulatedGate(policy(level="L0")))
    [first] = gate.changes.clearances
    change(gate, policy=policy(**after))
    hand_back(gate, action)
    envelope = gate.get(action.id)
    assert (envelope.status, envelope.waiting_for) == (status, waiting_for)
    again = [(each.expires_at, each.settings_version > first.settings_version) for each in gate.changes.clearances]
    assert again == [(first.expires_at, True)] * (status == "approved")


def test_an_old_return_takes_back_no_newer_clearance():
    action = deploy(gate := SimulatedGate(policy(level="L0")))
    old_version = gate.get(action.id).settings_version
    hand_back(gate, action)
    change(gate, policy=policy(level="forbidden"))
    gate.finish(action, Status.PENDING_APPROVAL, settings_version=old_version)
    assert gate.get(action.id).status == "approved"


def test_the_veto_window_of_a_removed_agent_runs_nothing():
    gate = SimulatedGate(policy(veto="1h"), agent_keys={"agent": ["key"]}, accept_unsigned=False)
    action = deploy(gate)
    change(gate, agent_keys={})
    let_the_window_pass(gate, action)
    assert gate.get(action.id).status == "blocked"


def test_nobody_can_retry_for_a_removed_agent():
    gate = SimulatedGate(policy(level="L0"), agent_keys={"agent": ["key"]}, accept_unsigned=False)
    gate.finish(action := deploy(gate), Status.FAILED)
    change(gate, agent_keys={})
    assert gate.step(Retry(action.digest, "lead", id=action.id, request="r")).replies[0].refusal == "conflict"


def test_a_removed_approver_no_longer_counts_before_or_after_the_clearance():
    roles = {name: ["approver"] for name in ("ann", "bob", "cy", "di")}
    action = deploy(gate := SimulatedGate(policy(approvers=["approver", "approver"]), people=people(**roles)))
    gate.vote(action, person="ann")
    change(gate, people=people(**roles | {"ann": ["auditor"]}))
    assert gate.vote(action, person="bob").outcome.status == "pending_approval"
    assert gate.vote(action, person="ann").refusal == "not_allowed"
    assert gate.vote(action, person="cy").outcome.status == "approved"
    change(gate, people=people(cy=["approver"], di=["approver"]))
    hand_back(gate, action)
    assert (gate.get(action.id).waiting_for, gate.changes.clearances) == ("human", [])
    assert gate.vote(action, person="di").outcome.status == "approved"


def test_with_a_provider_only_those_who_were_listed_and_removed_lose_their_vote():
    listed = people(["approver"], ann=["approver"])
    action = deploy(gate := SimulatedGate(policy(approvers=["approver"] * 3), people=listed))
    for person in ("ann", "from-the-provider"):
        gate.vote(action, person=person)
    change(gate, people=people(["approver"], listed.demotions_to({}, gate.now)))
    gate.wait(1)
    assert [each.approver for each in gate.get(action.id).approvals] == ["from-the-provider"]


RULES = st.sampled_from(
    [
        *({"level": level} for level in ("L0", "L1", "L2", "L3", "forbidden")),
        *({"approvers": seats} for seats in ([], ["a"], ["a", "b"], ["b", "b"])),
        *({"veto": span} for span in ("1m", "1h")),
    ]
)


@given(st.lists(RULES, min_size=2, max_size=4), st.lists(st.sampled_from(["a", "b", "approver"]), max_size=4))
def test_whatever_runs_would_run_under_the_first_policy_and_under_the_last(rules, voters):
    def runs(*policies):
        action = deploy(gate := SimulatedGate(policy(**policies[0])))
        for later in policies[1:]:
            change(gate, policy=policy(**later))
            hand_back(gate, action)
        let_the_window_pass(gate, action)
        for number, role in enumerate(voters):
            gate.vote(action, person=f"person-{number}", roles=[role, "approver"])
        return gate.get(action.id).status == "approved"

    if runs(*rules):
        assert runs(rules[0]) and runs(rules[-1])


def test_a_clearance_that_is_newer_than_an_envelope_that_was_copied_back_is_sent_again():
    action = deploy(gate := SimulatedGate(policy(level="L1")))
    old = dict(gate.stored)
    hand_back(gate, action)
    [newer], gate.stored = gate.changes.clearances, old
    gate.finish(action, Status.PENDING_APPROVAL, settings_version=newer.settings_version)
    assert [each.settings_version for each in gate.changes.clearances] == [newer.settings_version + 1]
