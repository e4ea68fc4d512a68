"""The pure parts, under seeded inputs."""

import itertools
import json
import tempfile
from collections import deque
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

from hypothesis import example, given
from hypothesis import strategies as st
from msgspec.structs import replace

from signoff.processors import halts, undo_plan
from signoff.processors.executor import ledger
from signoff.processors.executor.ledger import Move
from signoff.processors.undo_plan import Outlook
from signoff.schemas.control_records import Halt, Rejection, Scope
from signoff.schemas.envelope import Clearance, Entry, Envelope, Inverse, Phase, Status
from signoff.schemas.messages import Claim, Execution
from signoff.schemas.verdict import Level
from signoff.streams.executor import spill_queue
from signoff.streams.executor.slots import Slots
from signoff.streams.runtime import rate_limiter

times = st.integers(0, 20)
rejections = st.builds(Rejection, times, st.just("lead"), st.just("no"))
scopes = st.sampled_from(
    [Scope(), Scope("agent", "a*"), Scope("agent", "b"), Scope("type", "t"), Scope("connector", "x")]
)
some_halts = st.builds(
    Halt, version=times, at=times, by=st.just(""), scope=scopes, reason=st.just(""), rejection=st.none() | rejections
)


def clearance(attempt=1, expires_at=10, proposal="{}"):
    return Clearance("id", Phase.DO, attempt, "agent", "t", "digest", "c", "v", 0, expires_at, proposal, None)


@given(
    state=st.sampled_from([Claim.HELD, Claim.RELEASED, Status.EXECUTED, Status.FAILED, None]),
    claimed_at=times,
    now=times,
    ttl=times,
    blocker=st.none() | rejections | some_halts,
    forbidden=st.sampled_from([None, "forbidden"]),
    settings_version=st.sampled_from([0, 1]),
)
def test_the_ledger_never_allows_an_unsafe_call_nor_denies_one_that_may_have_happened(
    state, claimed_at, now, ttl, blocker, forbidden, settings_version
):
    field = "claim" if isinstance(state, Claim) else "status"
    line = state and Execution("id", Phase.DO, 1, "digest", min(claimed_at, now), **{field: state})
    move = ledger.next_move(clearance(), line, now, ttl, blocker, forbidden, settings_version)
    may_call = now < 10 and not blocker
    assert (move is (Move.SKIP if now < 10 else line)) == isinstance(state, Status)
    assert (move is Move.START) == (may_call and not settings_version and state in (None, Claim.RELEASED))
    assert (move is Move.REPEAT) == (may_call and not forbidden and state is Claim.HELD and now < line.at + ttl)
    if state is Claim.HELD:
        assert isinstance(move, Move)


def test_a_claim_dated_by_a_faster_clock_is_not_repeated_at_a_target_that_ignores_keys():
    claim = Execution("id", Phase.DO, 1, "digest", 5, Claim.HELD)
    assert ledger.next_move(clearance(), claim, 4, 0, None, None) is Move.LOOK_UP


@given(
    state=st.sampled_from([Claim.HELD, Status.EXECUTED, Status.IN_DOUBT]),
    attempts=st.tuples(st.integers(1, 3), st.integers(1, 3)),
    digest=st.sampled_from(["digest", "another"]),
)
def test_a_key_that_the_gate_has_forgotten_gets_an_answer_and_no_call(state, attempts, digest):
    field = "claim" if isinstance(state, Claim) else "status"
    line = Execution("id", Phase.DO, attempts[0], digest, 1, **{field: state})
    again = replace(clearance(attempts[1]), cleared_at=3)
    move = ledger.next_move(again, line, 4, 0, None, None, audit_damaged_at=2)
    assert move is Move.LOOK_UP or (move.digest, move.status) in {("digest", Status.IN_DOUBT), ("digest", state)}


def test_each_attempt_and_phase_has_its_own_key():
    assert (
        len({ledger.target_key("id", phase, attempt) for phase in (Phase.DO, Phase.UNDO) for attempt in range(1, 21)})
        == 40
    )


@given(st.lists(some_halts, max_size=4), times)
def test_a_rejection_outranks_a_halt_and_reaches_only_what_was_cleared_before_it(given_halts, cleared_at):
    bearing = [halt for halt in given_halts if halt.scope.name in ("", "a*", "t")]
    blocker = halts.blocking_halt(given_halts, "agent", "t", "c", cleared_at)
    if any(halt.rejection and halt.rejection.at >= cleared_at for halt in bearing):
        assert isinstance(blocker, Rejection)
    else:
        assert isinstance(blocker, Halt if any(halt.active for halt in bearing) else type(None))


@given(st.lists(st.none() | st.tuples(st.integers(0, 1000), st.integers(0, 900)), min_size=20, max_size=80))
def test_a_backlog_is_a_queue_that_knows_its_oldest_offset_wherever_its_jobs_lie(operations):
    model = deque()
    with (
        patch.object(spill_queue, "_CHUNK_BYTES", 1000),
        tempfile.TemporaryDirectory() as directory,
        closing(spill_queue.SpillQueue(Path(directory))) as queue,
    ):
        for operation in operations:
            if operation:
                model.append(spill_queue.Job(operation[0], clearance(proposal="é" * operation[1])))
                queue.append(model[-1])
            elif model:
                assert queue.pop() == model.popleft()
            assert min(queue.offsets(), default=None) == min((job.offset for job in model), default=None)
        assert [queue.pop() for _ in range(len(queue))] == list(model)


@given(st.integers(1, 6), st.lists(st.integers(1, 12), min_size=1, max_size=4), st.randoms(use_true_random=False))
def test_slots_keep_their_bound_and_leave_no_lane_waiting(limit, work, random):
    slots, tasks = Slots(limit), []

    def lane_for(number):
        def start():
            while work[number] and slots.has_room_for(start):
                work[number] -= 1
                tasks.append(object())
                slots.hold(tasks[-1], start)

        return start

    for number in range(len(work)):
        lane_for(number)()
    while tasks:
        assert len(tasks) == limit or (len(tasks) < limit and not any(work))
        slots.give_back(tasks.pop(random.randrange(len(tasks))))
    assert not any(work)


@given(st.lists(st.tuples(st.floats(0, 0.3), st.sampled_from(["turn", "turn", "success", 0, 2])), min_size=30))
@example([(0, "turn"), (0, 0), (0.11, "turn")])
async def test_no_turn_comes_before_retry_after_or_above_the_rate(happenings):
    now, not_before, turns, pacer = 100.0, 0, [], rate_limiter.RateLimiter(rate=5, max_backoff=1)
    with patch.object(rate_limiter, "time") as clock:
        for pause, what in happenings:
            clock.monotonic.return_value = now = now + pause
            if what == "success":
                pacer.succeeded()
            elif what != "turn":
                pacer.failed(now, retry_after=what)
                not_before = max(not_before, now + what)
            elif await pacer.turn(within_seconds=0):
                assert now >= not_before
                turns.append(now)
    assert all(later - earlier > 0.14 for earlier, later in itertools.pairwise(turns))


def executed(number, record, changes, cleared_at, ended_at):
    inverse = {"diff": {name: {"from": new, "to": old} for name, (old, new) in changes.items()}}
    head = (str(number), "agent", None, "digest", Status.EXECUTED, None, None, Level.L1, "", None, None)
    return Envelope(
        *head,
        verified=True,
        rules=[],
        policy_version="v",
        labels={},
        type="t",
        connector="crm",
        proposal=json.dumps({"target": {"id": record}}),
        inverse=Inverse(json.dumps(inverse), "target"),
        history=[Entry(cleared_at, "approved", "", ""), Entry(ended_at, "executed", "", "")],
    )


def fits(record, diff):
    return all(record[name] == change["from"] for name, change in diff.items())


fields = st.dictionaries(st.sampled_from("xy"), st.integers(0, 2), min_size=1)


@given(st.lists(st.tuples(st.sampled_from("rs"), fields, st.sampled_from(["agent"] * 3 + ["person"])), max_size=12))
def test_what_a_plan_calls_reversible_unwinds_and_keeps_what_people_wrote(writes):
    records, envelopes, by_people = {name: {"x": 0, "y": 0} for name in "rs"}, [], set()
    for number, (name, values, who) in enumerate(writes):
        if who == "agent":
            changes = {field: (records[name][field], value) for field, value in values.items()}
            envelopes.append(executed(number, name, changes, 2 * number, 2 * number + 1))
            records[name] |= values
        else:
            records[name] |= dict.fromkeys(values, f"person {number}")
            by_people.add(name)
    blocker = [(name, field, v) for name in "rs" for field, v in records[name].items() if isinstance(v, str)]

    steps = undo_plan.plan(reversed(envelopes))
    for step in steps:
        if step.check and not fits(records[step.record], json.loads(step.check)["diff"]):
            step.outlook = Outlook.CONFLICT
    undo_plan.spread_conflicts(steps)
    for step in steps:
        if step.is_tried:
            assert fits(records[step.record], step.diff)
            records[step.record] |= {name: change["to"] for name, change in step.diff.items()}
    assert all(records[name][field] == value for name, field, value in blocker)
    assert all(records[name] == {"x": 0, "y": 0} for name in {"r", "s"} - by_people)


def test_a_result_that_overtook_an_earlier_write_does_not_reverse_the_chain():
    first, second = executed(1, "r", {"x": ("A", "B")}, 0, 9), executed(2, "r", {"x": ("B", "C")}, 1, 5)
    steps = undo_plan.plan([first, second])
    assert [(step.envelope, step.outlook) for step in steps] == [(each, Outlook.REVERSIBLE) for each in (second, first)]
