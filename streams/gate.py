"""The gate's lane: it feeds `processors.gate.step`, and commits what that returns."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

import msgspec

from signoff.processors.gate import Arrival, Changes, Due, GateEvent, Operation, Setup, step
from signoff.processors.policy import Policy
from signoff.schemas.codec import CLEARANCE, CONTEXT, ENVELOPE, OUTCOME
from signoff.schemas.control import AnySetting
from signoff.schemas.messages import Decision, Execution
from signoff.schemas.signing import AGENT_SIGNATURE, OUR_SIGNATURE, BadSignature, unverified_state
from signoff.schemas.trace import PARENT, STATE, Trace, trace_in
from signoff.streams import limits, metrics
from signoff.streams.clock import now_ms, wait_at_most
from signoff.streams.cluster import Cluster, Record
from signoff.streams.config import Topic
from signoff.streams.control import Control
from signoff.streams.envelopes import Envelopes
from signoff.streams.feed import Feed
from signoff.streams.lane import Lane
from signoff.streams.outbox import Outbox
from signoff.streams.unframing import Proposals
from signoff.streams.worker import Worker

if TYPE_CHECKING:
    from signoff.streams.registry import Registry

PROPOSALS_PER_STEP = 700
FEEDBACK_PER_STEP = 4 * PROPOSALS_PER_STEP  # a claim and a result for each, and room to catch up
_GATHER_AT_MOST_MS = 200
_DECISION: msgspec.json.Decoder[Decision] = msgspec.json.Decoder(Decision)
_EXECUTION = msgspec.json.Decoder(Execution)


def gate_worker(cluster: Cluster, control: Control, policy_file: Policy, registry: "Registry | None" = None) -> Worker:
    config = cluster.config
    setup = Setup(
        policy=policy_file,
        route=lru_cache(maxsize=4096)(config.route),
        partition_for=cluster.partition_for,
        agent_keys={name: agent.key for name, agent in config.agents.items()},
        accept_unsigned=config.kafka.accept_unsigned or not any(agent.key for agent in config.agents.values()),
        observed_agents={name for name, agent in config.agents.items() if agent.observe},
        max_proposal_bytes=config.max_proposal_bytes,
        max_age_ms=config.max_age,
        start_within_ms=config.start_within,
        approval_ttl_ms=config.approval_ttl,
        check_timeout_ms=config.check_timeout,
        review_within_ms=config.reviewer.overdue if config.reviewer else None,
    )

    def current_setup() -> Setup:
        policy, in_service = control.policy or policy_file, control.reviewer.in_service
        return replace(setup, policy=policy, halts=control.halts, reviewer_in_service=in_service)

    async def gate(lane: Lane) -> None:
        if lane.partition >= cluster.partitions:
            await _forward_only(lane, current_setup, registry)
        control.listeners.add(wake := lane.wake.set)
        try:
            await _serve(lane, current_setup, registry, control.operations if lane.partition == 0 else [])
        finally:
            control.listeners.discard(wake)

    return Worker(cluster, "gate", Topic.PROPOSED, {"gate": gate, "limits": limits.serve})


async def _serve(
    lane: Lane, setup: Callable[[], Setup], registry: "Registry | None", operations: list[tuple[str, AnySetting]]
) -> None:
    envelopes = await Envelopes.restore(lane)
    # Two feeds, so that a backlog of proposals does not delay decisions or results.
    proposals = Proposals(lane, intake := await lane.feed(Topic.PROPOSED), registry)
    feedback = await lane.feed(Topic.DECISIONS, Topic.EXECUTIONS)
    deadlines = _Deadlines(lane, envelopes, feedback)
    await lane.stand_by_for(Topic.AUDIT, Topic.APPROVED, with_offsets=True)
    lane.ready, logged = True, 0
    lane.wake.set()
    while True:
        await wait_at_most(lane.wake, deadlines.seconds_to_wait())
        envelopes.reopen_if_resealed()
        outbox = lane.outbox()
        events: list[GateEvent] = [
            *_feedback(lane, feedback, outbox),
            *await deadlines.due(),
            *_arrivals(lane, proposals),
            *(Operation(*operation) for operation in operations[logged:]),
        ]
        logged = len(operations)
        if not events and not outbox.batches:
            continue
        changes = step(setup(), lane.partition, envelopes.get, events, now_ms())
        envelopes.write(outbox, changes.envelopes.values())
        _write(lane, outbox, changes)
        ends = await lane.commit(outbox, proposals.offsets | feedback.offsets)
        metrics.count_step(changes)
        envelopes.committed(ends.get(Topic.AUDIT))
        if changes.envelopes and all(isinstance(event, Execution) for event in events):
            await _let_results_gather(lane, changes, intake, feedback)


async def _let_results_gather(lane: Lane, last: Changes, intake: Feed, feedback: Feed) -> None:
    """A result from behind a long queue can wait a tenth as long again, and share a commit. Nothing else waits."""
    waited_ms = now_ms() - max(envelope.history[-2].at for envelope in last.envelopes.values())
    until = time.monotonic() + min(waited_ms / 10, _GATHER_AT_MOST_MS) / 1000
    while (seconds := until - time.monotonic()) > 0 and not (
        intake.holds(lane.tp(Topic.PROPOSED))
        or feedback.holds(lane.tp(Topic.DECISIONS))
        or feedback.holds(lane.tp(Topic.EXECUTIONS), PROPOSALS_PER_STEP)
    ):
        await wait_at_most(lane.wake, seconds)
    lane.wake.set()


async def _forward_only(lane: Lane, setup: Callable[[], Setup], registry: "Registry | None") -> None:
    proposals = Proposals(lane, await lane.feed(Topic.PROPOSED), registry)
    lane.ready = True
    while True:
        await wait_at_most(lane.wake, 60)
        if arrivals := list(_arrivals(lane, proposals)):
            outbox = lane.outbox()
            _write(lane, outbox, step(setup(), lane.partition, lambda _: None, arrivals, now_ms()))
            await lane.commit(outbox, proposals.offsets)


class _Deadlines:
    """A deadline fires only once `decisions` has been read up to it, so a veto in the last second counts."""

    def __init__(self, lane: Lane, envelopes: Envelopes, feedback: Feed) -> None:
        self._lane, self._envelopes, self._feedback = lane, envelopes, feedback
        self._barrier: tuple[int, int] | None = None  # a time, and where `decisions` ended after it

    def seconds_to_wait(self) -> float:
        return 0.02 if self._barrier else min(60, max(0.02, (self._envelopes.next_deadline - now_ms()) / 1000))

    async def due(self) -> list[Due]:
        tp, now = self._lane.tp(Topic.DECISIONS), now_ms()
        if self._barrier is None and self._envelopes.next_deadline <= now:
            self._barrier = now, (await self._lane.cluster.ends([tp]))[tp]
        if self._barrier is None or not await self._feedback.has_given(tp, self._barrier[1]):
            return []
        (at, _), self._barrier = self._barrier, None
        return [Due(action_id, at) for action_id in self._envelopes.take_due(at, FEEDBACK_PER_STEP)]


def _arrivals(lane: Lane, proposals: Proposals) -> Iterator[Arrival]:
    for record, framed in proposals.take(PROPOSALS_PER_STEP):
        headers = record.headers
        arrival = Arrival(record.topic, record.partition, record.offset, record.timestamp, record.value, headers)
        if headers and headers[0][0] == OUR_SIGNATURE:
            arrival.agent, arrival.request, arrival.trace = _vouched_for(lane.cluster, record)
        if arrival.agent is None:  # no header that is added to what the console signed may change its meaning
            arrival.framed = framed
            if len(headers) > 1 or (headers and headers[0][0] != AGENT_SIGNATURE):
                arrival.trace = trace_in(headers)
        yield arrival


def _vouched_for(cluster: Cluster, record: Record) -> tuple[str | None, str | None, Trace | None]:
    """The agent whose key the console checked, the request that waits for an answer, and that request's trace."""
    try:
        agent, request, *trace = cluster.verify(Topic.PROPOSED, record).decode().split(" ", 3)
    except BadSignature:
        return None, None, None
    return agent, request, dict(zip((PARENT, STATE), trace, strict=False)) if trace else None


def _feedback(lane: Lane, feedback: Feed, outbox: Outbox) -> Iterator[Decision | Execution]:
    for topic, decoder in ((Topic.DECISIONS, _DECISION), (Topic.EXECUTIONS, _EXECUTION)):
        signer = lane.cluster.signer(topic, lane.partition)
        for record in feedback.take(lane.tp(topic), FEEDBACK_PER_STEP):
            if topic is Topic.EXECUTIONS and unverified_state(record.headers) == b"claim":
                continue
            try:
                signer.verify(record.key, record.value, record.headers)
                yield decoder.decode(record.value)
            except (BadSignature, msgspec.DecodeError) as error:
                outbox.refuse(record, error)


def _write(lane: Lane, outbox: Outbox, changes: Changes) -> None:
    form = lane.cluster.config.kafka.format
    for clearance in changes.clearances:
        outbox.add(Topic.APPROVED, clearance.id.encode(), CLEARANCE.encode(clearance, form))
    for outcome in changes.outcomes:
        outbox.add(Topic.OUTCOMES, outcome.id.encode(), OUTCOME.encode(outcome, form), outcome.status.encode())
    # The context has a key of its own, so that compaction keeps it while the envelope changes.
    for action_id, context in changes.contexts.items():
        outbox.add(
            Topic.PENDING,
            f"{action_id} context".encode(),
            CONTEXT.encode(context, form) if context else None,
            b"context",
        )
    for action_id, envelope in changes.pending.items():
        state = (envelope and envelope.waiting_for) or "decided"
        outbox.add(
            Topic.PENDING, action_id.encode(), ENVELOPE.encode(envelope, form) if envelope else None, state.encode()
        )
    for request in changes.charges:
        key = limits.budget_key(request.charge)
        outbox.add(Topic.CHARGES, key, msgspec.json.encode(request), partition=lane.cluster.partition_for(key))
    for reply in changes.replies:
        outbox.add(Topic.REPLIES, reply.request.encode(), msgspec.json.encode(reply))
    for arrival, home in changes.forwards:
        outbox.add_as_is(Topic.PROPOSED, home, None, arrival.value, list(arrival.headers), max(0, arrival.at))
    for letter in changes.dead_letters:
        outbox.add_dead_letter(letter)
