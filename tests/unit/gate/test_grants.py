"""A grant stands in for its giver, for the like of one action in one task, and only while they could approve it."""

import itertools
import json

import pytest
from msgspec.structs import replace

from signoff.processors.policy import load_policy
from signoff.processors.snapshot import Snapshot
from signoff.processors.task_memory import MAX_GRANTS
from signoff.schemas.control_records import PEOPLE, RESEAL, People, Reseal
from signoff.schemas.envelope import Status
from signoff.schemas.grant_bounds import MAX_GRANT_MS, MAX_USES
from signoff.schemas.grants import GrantRequest
from signoff.schemas.messages import Amend, Charged, EndGrant, Erase, Preflighted, ReadGrants, Reviewed
from signoff.schemas.route import Route
from support.simulated_gate import SimulatedGate

HOUR = 3_600_000
POLICY = """
rules:
  - {id: edits, action: edit, level: L3, grantable: true}
  - {id: builds, action: build, level: L2, grantable: true}
  - {id: deploys, action: deploy, level: L3}
  - {id: mail, action: mail.read, level: L0, marks: seen}
"""
_KEYS = itertools.count()


def act(gate, action_type="edit", task="t", amount=10, **fields):
    fields = {"idempotency_key": str(next(_KEYS)), "task": {"id": task}} | fields
    return gate.propose(action_type, target="x", args={"amount": amount}, **fields).outcome


def stands(gate, action):
    envelope = gate.get(action.id)
    return envelope.waiting_for or envelope.status


def give(gate, action=None, **terms):
    [grant] = gate.vote(action or act(gate), grant=GrantRequest(**terms)).grants
    return grant


def listed(gate, **which):
    return gate.step(ReadGrants(id="grants", request="r", **which)).replies[0].grants


def hand_back(gate, action):
    gate.finish(action, Status.PENDING_APPROVAL, settings_version=gate.get(action.id).settings_version)


def set_people(gate, **roles):
    people = People(roles, [], {}, version=1, at=1, by="")
    gate.snapshot = Snapshot({PEOPLE: people})
    gate.setup = replace(gate.setup, people=people, settings_version=gate.setup.settings_version + 1)


def test_a_use_is_on_record_with_its_giver_and_is_nobodys_decision():
    grant = give(gate := SimulatedGate(POLICY))
    assert (grant.uses, grant.used, grant.expires_at) == (100, 0, gate.now + HOUR)
    used = gate.get(act(gate).id)
    assert (used.status, used.approvals, used.history[-1].actor) == ("approved", [], "grant:clerk")
    assert (used.grant.id, used.grant.given_by, used.grant.use) == (grant.id, "clerk", 1)
    assert [kind for kind, *_ in gate.changes.reviews] == ["rule"]
    assert [each.used for each in listed(gate)] == [1]


@pytest.mark.parametrize("other", [{"task": "another"}, {"amount": 11}, {"action_type": "build"}, {"task": None}])
def test_it_covers_only_the_like(other):
    give(gate := SimulatedGate(POLICY))
    assert act(gate, **other).waiting_for == "human"


def test_actions_that_all_saw_the_grant_use_no_more_than_its_count():
    give(gate := SimulatedGate(POLICY), uses=3)
    gate.memory_answers = False
    actions = [act(gate) for _ in range(20)]
    gate.memory_answers = True
    gate.step()
    assert [stands(gate, each) for each in actions] == ["approved"] * 3 + ["human"] * 17
    assert listed(gate) == ()


def test_it_expires():
    give(gate := SimulatedGate(POLICY), duration_ms=1000)
    gate.now += 1000
    assert (act(gate).waiting_for, listed(gate)) == ("human", ())


@pytest.mark.parametrize(
    ("action_type", "decision", "terms"),
    [
        ("deploy", "approve", {}),
        ("edit", "reject", {}),
        ("edit", "approve", {"uses": MAX_USES + 1}),
        ("edit", "approve", {"uses": 0}),
        ("edit", "approve", {"duration_ms": MAX_GRANT_MS + 1}),
    ],
)
def test_a_vote_with_a_grant_that_cannot_be_given_counts_for_nothing(action_type, decision, terms):
    action = act(gate := SimulatedGate(POLICY), action_type)
    reply = gate.vote(action, decision, grant=GrantRequest(**terms))
    assert (reply.refusal, reply.detail[:6], stands(gate, action), listed(gate)) == ("invalid", "grant:", "human", ())


def test_someone_who_cannot_approve_gives_no_grant():
    gate = SimulatedGate(POLICY)
    assert gate.vote(act(gate), roles=["auditor"], grant=GrantRequest()).refusal == "not_allowed"
    assert listed(gate) == ()


def test_it_releases_like_requests_that_wait_as_far_as_it_has_uses():
    gate = SimulatedGate(POLICY)
    first, larger, *alike = (act(gate, amount=amount) for amount in (10, 11, 10, 9, 8))
    give(gate, first, uses=2)
    assert [stands(gate, each) for each in (larger, *alike)] == ["human", "approved", "approved", "human"]


def test_it_stands_in_for_the_reviewer_and_what_it_has_no_use_for_stays_with_people():
    gate = SimulatedGate(POLICY, review_within_ms=HOUR)
    first, *left_to_people = (act(gate, "build") for _ in range(3))
    gate.step(*(Reviewed(each.digest, None, "unsure", id=each.id) for each in (first, *left_to_people)))
    give(gate, first, uses=1)
    assert [stands(gate, each) for each in left_to_people] == ["approved", "human"]
    give(gate, left_to_people[1])
    assert act(gate, "build").status == "approved"


def test_preflight_still_runs_and_what_it_stops_takes_no_use():
    gate = SimulatedGate(POLICY, route=lambda *_: Route("backend", preflights=True))
    first = act(gate)
    gate.step(Preflighted(first.digest, None, "{}", id=first.id))
    give(gate, first)
    good, bad = act(gate), act(gate)
    gate.step(Preflighted(good.digest, None, "{}", id=good.id), Preflighted(bad.digest, "gone", "{}", id=bad.id))
    assert (stands(gate, good), stands(gate, bad), listed(gate)[0].used) == ("approved", "blocked", 1)


@pytest.mark.parametrize("is_waiting", [False, True])
@pytest.mark.parametrize(("has_room", "ends"), [(True, "approved"), (False, "human")])
def test_a_use_is_charged_and_past_a_max_a_person_is_asked(is_waiting, has_room, ends):
    gate = SimulatedGate(POLICY + "limits: [{id: few, action: edit, max: 1, window: 1h, level: forbidden}]")
    action = act(gate) if is_waiting else None
    give(gate)
    action = action or act(gate)
    [asked] = gate.changes.charges
    gate.step(Charged(action.digest, "few", has_room, asked.question, id=action.id))
    assert (stands(gate, action), listed(gate)[0].used) == (ends, has_room)


def test_a_use_waits_for_a_ceiling():
    gate = SimulatedGate(POLICY)
    give(gate)
    gate.setup = replace(gate.setup, policy=load_policy(POLICY + "limits: [{id: all, ceiling: 1, window: 1h}]", "p"))
    action = act(gate)
    for has_room in (True, False):  # it looks first, and then takes
        [asked] = gate.changes.charges
        gate.step(Charged(action.digest, "all", has_room, asked.question, id=action.id))
    assert (asked.purpose, stands(gate, action)) == ("ceiling", "blocked")


def test_it_covers_nothing_that_the_gate_wants_a_person_for():
    gate = SimulatedGate(POLICY)
    rejected, edited = act(gate, idempotency_key="rejected"), act(gate)
    gate.vote(rejected, "reject")
    set_people(gate, clerk=["approver"])
    gate.memory_answers = False
    gate.step(Amend(edited.digest, '{"args": {"amount": 5}}', "clerk", ["approver"], "", id=edited.id))
    assert gate.get(edited.id).like is None
    gate.memory_answers = True
    give(gate)
    revised = act(gate, idempotency_key="rejected", revises=rejected.digest)
    old = act(gate, age=gate.setup.max_age_ms + 1)
    gate.setup = replace(gate.setup, route=lambda *_: Route("backend", least_level=rejected.risk_level))
    for action in (revised, old, act(gate)):
        assert (stands(gate, action), gate.get(action.id).like) == ("human", None)


def test_it_covers_nothing_that_marks_hold_even_if_it_was_waiting_before_them():
    gate = SimulatedGate(POLICY + "  - {id: marked, action: edit, when: \"'seen' in marks\", level: L3}")
    first, waiting = act(gate), act(gate)
    act(gate, "mail.read")
    give(gate, first)
    assert (stands(gate, waiting), act(gate).waiting_for, listed(gate)[0].used) == ("human", "human", 0)


def test_a_giver_who_is_removed_ends_it_also_for_what_has_not_started():
    give(gate := SimulatedGate(POLICY))
    cleared = act(gate)
    set_people(gate, lead=["approver"])
    hand_back(gate, cleared)
    assert (stands(gate, cleared), gate.get(cleared.id).grant, gate.changes.clearances) == ("human", None, [])
    assert (act(gate).waiting_for, listed(gate)) == ("human", ())


def test_a_giver_who_keeps_only_another_role_no_longer_counts():
    gate = SimulatedGate(POLICY)
    gate.vote(act(gate), roles=["approver", "auditor"], grant=GrantRequest())
    set_people(gate, clerk=["auditor"])
    assert act(gate).waiting_for == "human"


@pytest.mark.parametrize(
    ("new", "ends"),
    [
        (POLICY + "timeout: 2h", "approved"),
        (POLICY.replace("L3, grantable: true", "L3"), "human"),
        (POLICY.replace("L3, grantable: true", "L3, grantable: true, approvers: [finance]"), "human"),
        (POLICY.replace("L3, grantable: true", "L3, grantable: true, requester: excluded"), "human"),
    ],
)
def test_a_new_policy_must_still_let_the_giver_grant_it(new, ends):
    gate, task = SimulatedGate(POLICY), {"id": "t", "requested_by": "clerk"}

    def edit():
        return gate.propose("edit", idempotency_key=str(next(_KEYS)), target="x", task=task).outcome

    give(gate, edit())
    cleared = edit()
    gate.setup = replace(gate.setup, policy=load_policy(new, "policy.yaml"))
    hand_back(gate, cleared)
    assert (stands(gate, cleared), stands(gate, edit())) == (ends, ends)


@pytest.mark.parametrize("answers_given", [0, 1])
def test_a_silent_lane_leaves_it_with_a_person(answers_given):
    give(gate := SimulatedGate(POLICY))
    gate.memory_answers = False
    action = act(gate)
    for _ in range(answers_given):
        gate.step(*gate.read_memory())
    gate.wait(gate.setup.check_timeout_ms)
    gate.step(*gate.read_memory())
    assert stands(gate, action) == "human"


def test_giving_and_ending_are_audited_and_a_record_that_is_written_again_revives_nothing():
    first = act(gate := SimulatedGate(POLICY))
    gate.memory_answers = False
    grant, written = give(gate, first), list(gate.for_memory)
    gate.memory_answers = True
    assert gate.step(EndGrant(grant, "lead", "enough", id="grants", request="r")).replies[0].grants == (grant,)
    gate.for_memory += written
    assert (act(gate).waiting_for, listed(gate)) == ("human", ())
    logged = [each for each in map(gate.get, gate.stored) if each.type.startswith("signoff.")]
    assert [(each.type, each.history[0].actor, json.loads(each.proposal)["args"]["grant"]) for each in logged] == [
        ("signoff.give_grant", "clerk", grant.id),
        ("signoff.end_grant", "lead", grant.id),
    ]


def test_a_recovery_ends_the_grants_from_before_it():
    give(gate := SimulatedGate(POLICY))
    gate.snapshot = Snapshot({RESEAL: Reseal({}, "", damaged_at={"budgets 0": gate.now}, version=1, at=0, by="")})
    gate.now += 1
    action = act(gate)
    assert action.waiting_for == "human"
    give(gate, action)
    assert act(gate).status == "approved"


def test_erasing_the_action_that_gave_it_ends_it():
    first = act(gate := SimulatedGate(POLICY), task="Greta")
    give(gate, first)
    gate.finish(first)
    gate.step(Erase(first.digest, "lead", "asked", id=first.id))
    assert listed(gate) == () and b"Greta" not in b"".join([*gate.memories.values(), *gate.stored.values()])


def test_past_its_bound_a_task_loses_its_oldest_grant():
    gate = SimulatedGate(POLICY)
    given = [give(gate, act(gate, amount=amount)) for amount in range(1, MAX_GRANTS + 2)]
    assert {each.id for each in listed(gate)} == {each.id for each in given[1:]}
    assert (listed(gate, teams=["sales"]), listed(gate, grant=given[1].id)) == ((), (given[1],))
