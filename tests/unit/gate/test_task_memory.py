"""Marks and earlier actions: what the gate tells a task's memory, what it asks, and what it does with no answer."""

import itertools

import pytest
from msgspec.structs import replace

from signoff.processors.policy import load_policy
from signoff.processors.snapshot import Snapshot
from signoff.processors.task_memory import KEPT_MS, MAX_MARKS
from signoff.schemas.control_records import RESEAL, Reseal
from signoff.schemas.envelope import Status
from signoff.schemas.messages import Amend, Erase, PermitClaim, Retry, Shown, Vote
from signoff.schemas.route import Route
from support.simulated_gate import SimulatedGate

MINUTE = 60_000
POLICY = """
rules:
  - {id: free, action: [post, refund, order.read, tick], level: L1}
  - {id: mail, action: mail.read, level: L0, marks: seen}
  - {id: vault, action: vault.open, level: L3, marks: seen}
  - {id: banned, action: keys.read, level: forbidden, marks: seen}
  - {id: slow, action: slow, level: L3, veto: 30m}
  - {id: after-mail, action: [post, slow], when: "'seen' in marks", level: L3}
"""
READ_FIRST = """
  - id: read-first
    action: refund
    when: "!earlier.exists(e, e.type == 'order.read' && e.args.order == args.order)"
    level: forbidden
"""
_KEYS = itertools.count()


def act(gate, action_type, task="t", **args):
    fields = {"task": {"id": task}} if task else {}
    return gate.propose(action_type, idempotency_key=str(next(_KEYS)), target="x", args=args, **fields).outcome


def stands(gate, action):
    envelope = gate.get(action.id)
    return envelope.waiting_for or envelope.status


def posting(gate, task="t"):
    return stands(gate, act(gate, "post", task))


def publish(gate, text):
    gate.setup = replace(gate.setup, policy=load_policy(text, "policy.yaml"))


def hand_back(gate, action):
    gate.finish(action, Status.PENDING_APPROVAL, settings_version=gate.get(action.id).settings_version)


def test_a_mark_holds_later_actions_of_its_task_alone_and_is_named():
    gate = SimulatedGate(POLICY)
    assert posting(gate) == "approved"
    read = act(gate, "mail.read")
    held = gate.get(act(gate, "post").id)
    assert (held.waiting_for, [(each.name, each.action_id) for each in held.caused_by]) == (
        "human",
        [("seen", read.id)],
    )
    assert (posting(gate, "another"), posting(gate, None)) == ("approved", "approved")


def test_only_what_reads_memory_waits_for_it_and_a_mark_commits_with_its_clearance():
    gate = SimulatedGate(POLICY)
    gate.memory_answers = False
    assert (act(gate, "tick").status, gate.for_memory) == ("approved", [])
    act(gate, "mail.read")
    assert len(gate.changes.clearances) == len(gate.for_memory[0].marks) == 1
    assert (posting(gate), gate.changes.clearances) == ("memory", [])


def test_what_is_blocked_or_rejected_or_still_waits_marks_nothing():
    gate = SimulatedGate(POLICY)
    act(gate, "keys.read")
    gate.vote(act(gate, "vault.open"), "reject")
    waiting = act(gate, "vault.open")
    assert posting(gate) == "approved"
    gate.vote(waiting)
    assert posting(gate) == "human"


def test_an_edit_marks_its_task():
    action = act(gate := SimulatedGate(POLICY), "vault.open", shelf=1)
    gate.step(Amend(action.digest, '{"args": {"shelf": 2}}', "clerk", ["approver"], "", id=action.id))
    assert (stands(gate, action), posting(gate)) == ("approved", "human")


def test_a_retry_is_judged_by_the_marks_of_its_own_time():
    action = act(gate := SimulatedGate(POLICY), "post")
    gate.finish(action, Status.FAILED)
    act(gate, "mail.read")
    gate.step(Retry(action.digest, "agent", id=action.id))
    assert stands(gate, action) == "human"


def test_actions_with_no_task_share_marks_for_ten_minutes_from_the_last_read():
    gate = SimulatedGate(POLICY)
    act(gate, "mail.read", None)
    gate.now += 9 * MINUTE
    read = act(gate, "mail.read", None)
    gate.now += 9 * MINUTE
    assert (posting(gate, None), posting(gate)) == ("human", "approved")
    gate.finish(read)
    gate.now += 9 * MINUTE
    assert posting(gate, None) == "human"
    gate.now += MINUTE
    assert posting(gate, None) == "approved"


def test_a_permit_that_is_claimed_late_marks_again():
    gate = SimulatedGate(POLICY, route=lambda *_: Route("own", report_within_ms=MINUTE))
    read = act(gate, "mail.read", None)
    gate.now += 30 * MINUTE
    gate.step(PermitClaim("agent", read.digest, id=read.id))
    assert posting(gate, None) == "human"


def test_a_task_is_forgotten_a_day_after_its_last_use():
    act(gate := SimulatedGate(POLICY), "mail.read")
    for _ in range(3):
        gate.now += KEPT_MS - 1
        assert posting(gate) == "human"
    gate.now += KEPT_MS + 10 * MINUTE
    assert posting(gate) == "approved"


@pytest.mark.parametrize("task", ["t", None])
def test_a_mark_that_does_not_fit_sends_whatever_reads_marks_to_a_person(task):
    names = [f"m{number}" for number in range(MAX_MARKS)]
    gate = SimulatedGate(POLICY + "".join(f"  - {{action: {name}, level: L0, marks: {name}}}\n" for name in names))
    for name in names:
        act(gate, name, task)
    assert posting(gate, task) == "approved"
    act(gate, "mail.read", task)
    assert (posting(gate, task), stands(gate, act(gate, "tick", task))) == ("human", "approved")


def test_a_refund_runs_only_after_its_order_was_read():
    gate = SimulatedGate(POLICY + READ_FIRST)
    assert act(gate, "refund", order=1).status == "blocked"
    act(gate, "order.read", order=1)
    assert [act(gate, "refund", order=order).status for order in (1, 2)] == ["approved", "blocked"]


def test_a_read_that_was_cleared_and_never_ran_does_not_count():
    gate = SimulatedGate(POLICY + READ_FIRST)
    gate.finish(act(gate, "order.read", order=1), Status.EXPIRED)
    assert act(gate, "refund", order=1).status == "blocked"


def test_a_secret_is_not_remembered():
    gate, secret = SimulatedGate(POLICY + READ_FIRST), "hunter2-Xk29dLq8"
    action = act(gate, "order.read", order=1, password=secret)
    gate.vote(action)
    assert stands(gate, action) == "approved"
    assert b"password" in (stored := b"".join(gate.memories.values())) and secret.encode() not in stored


@pytest.mark.parametrize("action_type", ["post", "refund"])
def test_a_person_decides_if_memory_is_silent_and_its_late_answer_changes_nothing(action_type):
    gate = SimulatedGate(POLICY + READ_FIRST)
    gate.memory_answers = False
    action = act(gate, action_type, order=1)
    gate.wait(gate.setup.check_timeout_ms)
    gate.step(*gate.read_memory())
    assert stands(gate, action) == "human"
    assert "memory did not answer" in gate.get(action.id).reason


def test_silence_does_not_spare_an_action_the_approvers_that_a_mark_would_bring():
    gate = SimulatedGate(POLICY + "  - {action: post, when: \"'seen' in marks\", level: L3, approvers: [security]}")
    gate.memory_answers = False
    action = act(gate, "post")
    gate.wait(gate.setup.check_timeout_ms)
    assert gate.vote(action).refusal == "not_allowed"
    assert gate.vote(action, roles=["security"]).outcome.status == "approved"


def test_the_real_verdict_does_not_undo_the_gates_demand_for_a_person():
    gate = SimulatedGate(POLICY)
    old = gate.propose("post", age=gate.setup.max_age_ms + 1, target="x", task={"id": "t"}).outcome
    assert (old.waiting_for, "max_age" in old.reason) == ("human", True)


def test_after_a_recovery_a_person_decides_for_as_long_as_a_mark_could_have_lasted():
    act(gate := SimulatedGate(POLICY), "mail.read")
    gate.memories = {}
    gate.snapshot = Snapshot({RESEAL: Reseal({}, "", damaged_at={"budgets 0": gate.now}, version=1, at=0, by="")})
    assert (posting(gate), posting(gate, None), act(gate, "tick").status) == ("human", "human", "approved")
    gate.now += 10 * MINUTE
    assert (posting(gate), posting(gate, None)) == ("human", "approved")
    gate.now += KEPT_MS
    assert posting(gate) == "approved"


def test_erasure_takes_the_content_and_leaves_the_mark():
    gate = SimulatedGate(POLICY + READ_FIRST)
    gate.finish(read := act(gate, "mail.read", sender="Greta"))
    assert b"Greta" in b"".join(gate.memories.values())
    gate.step(Erase(read.digest, "lead", "asked", id=read.id))
    assert b"Greta" not in b"".join([*gate.memories.values(), *gate.stored.values()])
    assert (posting(gate), gate.get(read.id).memory) == ("human", None)


def test_a_new_policy_keeps_what_memory_allowed():
    act(gate := SimulatedGate(POLICY + READ_FIRST), "order.read", order=1)
    refund = act(gate, "refund", order=1)
    publish(gate, POLICY + READ_FIRST + "timeout: 2h")
    hand_back(gate, refund)
    [clearance] = gate.changes.clearances
    assert (clearance.policy_version, stands(gate, refund)) == (gate.setup.policy.version, "approved")


def test_a_new_rule_that_reads_memory_holds_for_what_has_not_started():
    refund = act(gate := SimulatedGate(POLICY), "refund", order=1)
    publish(gate, POLICY + READ_FIRST)
    hand_back(gate, refund)
    assert (stands(gate, refund), gate.changes.clearances) == ("blocked", [])


@pytest.mark.parametrize(("is_marked", "ends"), [(False, "approved"), (True, "blocked")])
def test_a_vote_counts_but_clears_nothing_until_the_new_policy_has_read_memory(is_marked, ends):
    action = act(gate := SimulatedGate(POLICY), "vault.open")
    if is_marked:
        act(gate, "mail.read")
    publish(gate, POLICY + "  - {action: vault.open, when: \"'seen' in marks\", level: forbidden}")
    gate.memory_answers = False
    gate.step(Vote(action.digest, "approve", "clerk", ["approver"], "", id=action.id))
    assert (stands(gate, action), gate.changes.clearances) == ("memory", [])
    gate.step(*gate.read_memory())
    assert stands(gate, action) == ends


@pytest.mark.parametrize(("answers", "ends"), [(True, "approved"), (False, "human")])
def test_a_veto_window_under_a_new_policy_ends_as_memory_says(answers, ends):
    action = act(gate := SimulatedGate(POLICY), "slow")
    publish(gate, POLICY + "timeout: 2h")
    gate.memory_answers = answers
    gate.step(Shown(action.digest, gate.now, gate.now + 30 * MINUTE, id=action.id))
    gate.wait(30 * MINUTE)
    gate.wait(MINUTE)
    assert stands(gate, action) == ends


def test_a_mark_that_a_new_policy_adds_commits_with_the_new_clearance():
    action = act(gate := SimulatedGate(POLICY), "tick")
    publish(gate, POLICY + "  - {action: tick, marks: seen}")
    hand_back(gate, action)
    assert (stands(gate, action), posting(gate)) == ("approved", "human")
