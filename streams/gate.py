"""The gate's lane: it feeds `processors.gate.step`, and commits what that returns."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

from signoff.processors.gate import Changes, Due, GateEvent, Operation, Setup, step
from signoff.processors.policy import Policy
from signoff.schemas.control import AnySetting
from signoff.schemas.messages import Execution
from signoff.streams import limits, metrics
from signoff.streams.clock import now_ms, wait_at_most
from signoff.streams.cluster import Cluster
from signoff.streams.config import Topic
from signoff.streams.control import Control
from signoff.streams.envelopes import Envelopes
from signoff.streams.feed import Feed
from signoff.streams.gate_records import (
    FEEDBACK_PER_STEP,
    send_changes,
    take_arrivals,
    take_feedback,
)
from signoff.streams.lane import Lane
from signoff.streams.unframing import Proposals
from signoff.streams.worker import Worker

if TYPE_CHECKING:
    from signoff.streams.registry import Registry

_GATHER_AT_MOST_MS, _WORTH_A_COMMIT = 200, 700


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
            *take_feedback(lane, feedback, outbox),
            *await deadlines.due(),
            *take_arrivals(lane, proposals),
            *(Operation(*operation) for operation in operations[logged:]),
        ]
        logged = len(operations)
        if not events and not outbox.batches:
            continue
        changes = step(setup(), lane.partition, envelopes.get, events, now_ms())
        envelopes.write(outbox, changes.envelopes.values())
        send_changes(lane, outbox, changes)
        ends = await lane.commit(outbox, proposals.offsets | feedback.offsets)
        metrics.count_step(changes)
        envelopes.committed(ends.get(Topic.AUDIT))
        if seconds := _seconds_to_gather(events, changes):
            await _let_results_gather(lane, min(seconds, deadlines.seconds_to_wait()), intake, feedback)


def _seconds_to_gather(events: list[GateEvent], changes: Changes) -> float:
    """Results from behind a long queue can wait a tenth as long again, and share a commit."""
    queued_ms = []
    for event in events:
        if not (isinstance(event, Execution) and (envelope := changes.envelopes.get(event.id))):
            return 0
        queued_ms.append(event.at - envelope.history[-2].at)  # from its clearance to its call
    return min(min(queued_ms, default=0) / 10, _GATHER_AT_MOST_MS) / 1000


async def _let_results_gather(lane: Lane, seconds: float, intake: Feed, feedback: Feed) -> None:
    """A proposal or a decision ends the wait."""
    until = time.monotonic() + seconds
    while (seconds := until - time.monotonic()) > 0 and not (
        intake.holds(lane.tp(Topic.PROPOSED))
        or feedback.holds(lane.tp(Topic.DECISIONS))
        or feedback.holds(lane.tp(Topic.EXECUTIONS), _WORTH_A_COMMIT)
    ):
        await wait_at_most(lane.wake, seconds)
    lane.wake.set()


async def _forward_only(lane: Lane, setup: Callable[[], Setup], registry: "Registry | None") -> None:
    proposals = Proposals(lane, await lane.feed(Topic.PROPOSED), registry)
    lane.ready = True
    while True:
        await wait_at_most(lane.wake, 60)
        if arrivals := list(take_arrivals(lane, proposals)):
            outbox = lane.outbox()
            send_changes(lane, outbox, step(setup(), lane.partition, lambda _: None, arrivals, now_ms()))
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
