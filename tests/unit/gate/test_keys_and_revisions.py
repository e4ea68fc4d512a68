import pytest
from hypothesis import given
from hypothesis import strategies as st

from signoff.processors.gate.intake import JOIN_WITHIN_MS, MAX_REVISIONS
from signoff.processors.gate.lifecycle import MAX_REPEATS
from signoff.schemas.envelope import Status
from signoff.schemas.messages import Cancel, Refusal
from signoff.schemas.route import Route
from support.simulated_gate import SimulatedGate

HOUR = 3_600_000
POLICY = """
rules:
  - {id: read, action: look, level: L0}
  - {id: small, action: refund, level: L1}
  - {id: large, action: refund, when: args.amount > 100, level: L3}
  - {id: huge, action: refund, when: args.amount > 9000, level: forbidden}
"""


@pytest.fixture
def gate():
    return SimulatedGate(POLICY)


def refund(gate, amount, **fields):
    return gate.propose("refund", args={"amount": amount}, **{"idempotency_key": "k"} | fields)


def test_the_same_key_and_content_is_a_replay(gate):
    first = refund(gate, 5).outcome
    again = refund(gate, 5, labels={"try": "2"}, agent="agent").outcome
    assert (again.id, again.replayed, gate.changes.clearances) == (first.id, True, [])


def test_a_revision_is_classified_afresh_and_old_votes_are_void(gate):
    first = refund(gate, 500).outcome
    second = refund(gate, 600, revises=first.digest).outcome
    assert gate.vote(first).refusal is Refusal.CONFLICT
    assert refund(gate, 500).outcome.digest == second.digest  # a replay of an earlier revision changes nothing
    third = refund(gate, 50, revises=second.digest).outcome
    assert (third.id, third.status, gate.changes.pending) == (first.id, Status.APPROVED, {first.id: None})
    assert [(each.attempt, each.digest) for each in gate.changes.clearances] == [(3, third.digest)]


@pytest.mark.parametrize("status", [None, Status.EXECUTED, Status.IN_DOUBT])
def test_what_may_have_an_effect_cannot_be_revised(gate, status):
    first = refund(gate, 5).outcome
    if status:
        gate.finish(first, status)
    assert refund(gate, 6, revises=first.digest).refusal is Refusal.CONFLICT
    assert gate.changes.dead_letters[0].action_id == first.id


def test_a_result_for_an_earlier_revision_does_not_end_a_later_one(gate):
    first = refund(gate, 5).outcome
    gate.finish(first, Status.FAILED)
    refund(gate, 6, revises=first.digest)
    gate.finish(first, Status.FAILED)
    assert gate.get(first.id).status is Status.APPROVED


def test_no_revision_of_what_a_person_rejected_runs_unattended(gate):
    first = refund(gate, 500).outcome
    gate.vote(first, "reject")
    second = refund(gate, 5, revises=first.digest).outcome
    gate.step(Cancel("agent", second.digest, id=second.id))
    third = refund(gate, 6, revises=second.digest).outcome
    assert (second.waiting_for, third.waiting_for) == ("human", "human")


@pytest.mark.parametrize(("blocks", "waiting_for"), [(1, None), (2, "human")])
def test_the_third_try_after_two_blocks_goes_to_a_person(gate, blocks, waiting_for):
    last = refund(gate, 10_000).outcome
    if blocks == 2:
        last = refund(gate, 10_001, revises=last.digest).outcome
    assert refund(gate, 5, revises=last.digest).outcome.waiting_for == waiting_for


def test_persistence_never_gets_past_a_ban_and_revisions_are_bounded(gate):
    last = refund(gate, 10_000).outcome
    for number in range(1, MAX_REVISIONS):
        last = refund(gate, 10_000 + number, revises=last.digest).outcome
        assert last.status is Status.BLOCKED
    assert "limit" in refund(gate, 5, revises=last.digest).detail


def test_with_no_key_a_retry_joins_and_next_months_twin_is_new(gate):
    first = refund(gate, 5, idempotency_key=None).outcome
    gate.now += JOIN_WITHIN_MS + 1
    assert refund(gate, 5, idempotency_key=None, agent="agent").outcome.id == first.id  # still open
    gate.finish(first)
    gate.now += JOIN_WITHIN_MS
    assert refund(gate, 5, idempotency_key=None).outcome.id == first.id
    gate.now += 1  # the replay just now did not restart the ten minutes
    assert refund(gate, 5, idempotency_key=None).outcome.id != first.id


def test_with_no_key_a_doubt_is_never_repeated(gate):
    first = refund(gate, 5, idempotency_key=None).outcome
    gate.finish(first, Status.IN_DOUBT)
    gate.now += 100 * HOUR
    assert refund(gate, 5, idempotency_key=None).outcome.id == first.id


def test_with_no_key_nothing_can_be_revised(gate):
    first = refund(gate, 500, idempotency_key=None).outcome
    assert "needs the idempotency_key" in refund(gate, 5, idempotency_key=None, revises=first.digest).detail


@given(st.lists(st.integers(1, 9), max_size=6))
def test_with_no_key_each_read_is_new_however_they_are_batched(batches):
    gate = SimulatedGate(POLICY)
    for size in batches:
        assert len(gate.step(*[gate.arrival({"type": "look", "target": "x"})] * size).clearances) == size
    assert len(gate.stored) == sum(batches)


def test_a_proposal_that_lay_too_long_goes_to_a_person(gate):
    assert refund(gate, 5, age=25 * HOUR).outcome.waiting_for == "human"


def test_an_action_that_no_connector_takes_is_blocked():
    gate = SimulatedGate(POLICY, route=lambda action_type, _: Route("backend") if action_type == "look" else None)
    assert (refund(gate, 5).outcome.status, gate.changes.clearances) == (Status.BLOCKED, [])


def test_an_overdue_clearance_is_sent_again_unchanged_and_the_gate_does_not_end_it(gate):
    action = refund(gate, 5).outcome
    [first] = gate.changes.clearances
    refund(gate, 5)
    assert gate.wait(2 * HOUR).clearances == [first]
    assert gate.get(action.id).status is Status.APPROVED


def test_noise_is_counted_past_a_bound(gate):
    action = refund(gate, 500).outcome
    gate.step(*[gate.arrival({"type": "refund", "args": {"amount": 500}, "idempotency_key": "k"})] * 1000)
    gate.vote(action)
    envelope = gate.get(action.id)
    assert (len(envelope.history), envelope.history[-1].event) == (MAX_REPEATS + 3, "approved")
    assert envelope.unlisted_events == 1000 - MAX_REPEATS
