"""The gate's lane: it feeds `processors.gate.step`, and commits what that returns."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import chain, islice
from typing import TYPE_CHECKING

from signoff.config.settings import Config
from signoff.processors.gate.changes import Changes
from signoff.processors.gate.deadlines import Changed
from signoff.processors.gate.settings import GateSettings
from signoff.processors.gate.step import GateEvent, step
from signoff.processors.policy import Policy
from signoff.schemas.messages import Execution, PermitClaim
from signoff.schemas.topics import Topic
from signoff.streams import metrics
from signoff.streams.clock import now_ms, wait_at_most
from signoff.streams.control import Control
from signoff.streams.gate import limits
from signoff.streams.gate.envelope_store import EnvelopeStore
from signoff.streams.gate.poison_records import PoisonRecords
from signoff.streams.gate.proposal_reader import ProposalReader
from signoff.streams.gate.serde import FEEDBACK_PER_STEP, PROPOSALS_PER_STEP, send_changes, take_arrivals, take_feedback
from signoff.streams.gate.timers import DUE_PER_STEP, Timers
from signoff.streams.kafka.cluster import Cluster
from signoff.streams.runtime.input_buffer import InputBuffer
from signoff.streams.runtime.lane import Lane
from signoff.streams.runtime.worker import Worker

if TYPE_CHECKING:
    from signoff.streams.schema_registry import Registry

log = logging.getLogger(__name__)

_GATHER_AT_MOST_MS, _WORTH_A_COMMIT = 200, 700
_SECONDS_TO_JUDGE = 0.05  # of each batch, so that a change of policy holds up no new action


def gate_worker(
    cluster: Cluster, control: Control, config: Config, policy_file: Policy, registry: "Registry | None" = None
) -> Worker:
    settings = GateSettings(
        policy=policy_file,
        route=lru_cache(maxsize=4096)(config.route),
        partition_for=cluster.partition_for,
        agent_keys={name: agent.key for name, agent in config.agents.items()},
        accept_unsigned=config.kafka.accept_unsigned,
        observed_agents={name for name, agent in config.agents.items() if agent.observe},
        max_proposal_bytes=config.max_proposal_bytes,
        max_age_ms=config.max_age,
        start_within_ms=config.start_within,
        approval_ttl_ms=config.approval_ttl,
        check_timeout_ms=config.check_timeout,
        review_within_ms=config.reviewer.overdue if config.reviewer else None,
    )

    poison = defaultdict[int, PoisonRecords](PoisonRecords)

    async def gate(lane: Lane) -> None:
        control.listeners.add(wake := lane.wake.set)
        try:
            serve = _serve if lane.partition < cluster.partitions else _forward_only
            await serve(lane, control, settings, registry, poison[lane.partition])
        finally:
            control.listeners.discard(wake)

    return Worker(
        cluster,
        "gate",
        Topic.PROPOSED,
        {"gate": gate, "limits": partial(limits.serve, control=control)},
        config.data_dir,
        on_added_partitions={"gate"},  # they hold nothing but proposals to forward
    )


async def _serve(
    lane: Lane, control: Control, configured: GateSettings, registry: "Registry | None", poison: PoisonRecords
) -> None:
    envelopes = await EnvelopeStore.restore(lane, control)
    # Two buffers, so that a backlog of proposals does not delay decisions or results.
    proposals = ProposalReader(lane, intake := await lane.feed(Topic.PROPOSED), registry)
    feedback = await lane.feed(Topic.DECISIONS, Topic.EXECUTIONS)
    deadlines, backlog = Timers(lane, envelopes, feedback), _Backlog(lane, control, envelopes)
    await lane.pre_open_for(Topic.AUDIT, Topic.APPROVED, with_offsets=True)
    lane.ready = True
    lane.wake.set()
    while True:
        await wait_at_most(lane.wake, deadlines.seconds_to_wait())
        output, limit = lane.output(), poison.limit(2 * FEEDBACK_PER_STEP + DUE_PER_STEP)
        heard: list[GateEvent] = [*islice(take_feedback(lane, feedback, output, control.snapshot, limit), limit)]
        heard += await deadlines.due(limit - len(heard))
        if any(isinstance(event, PermitClaim) for event in heard):
            await control.refresh()  # a permit is a call, and no call starts without a fresh look at the halts
        settings = configured.under(control.snapshot, lane.partition)
        # With no policy to judge them by, proposals wait on their topic.
        arrivals = take_arrivals(lane, proposals, 0 if settings.policy_problem else poison.limit(PROPOSALS_PER_STEP))
        with poison.watching(chain(heard, backlog.take(settings, limit), arrivals)) as events:
            changes = step(settings, lane.partition, envelopes.get, events, now_ms())
            envelopes.write(output, changes)
            send_changes(lane, output, changes)
            ends = await lane.commit(output, proposals.offsets | feedback.offsets) if output.batches or heard else {}
        metrics.count_step(changes)
        for warning in dict.fromkeys(changes.warnings):
            log.warning("%s", warning)
        envelopes.committed(ends)
        if limit == 1 and poison.batch:  # it took one event, and there may be more
            lane.wake.set()
        if len(heard) == len(poison.batch) and (seconds := _seconds_to_gather(heard, changes)):
            await _let_results_gather(lane, min(seconds, deadlines.seconds_to_wait()), intake, feedback)
        await asyncio.sleep(0)


def _seconds_to_gather(events: list[GateEvent], changes: Changes) -> float:
    """How long to wait for more results before committing: a tenth of the time that these already spent queued."""
    queued_ms = []
    for event in events:
        if not (
            isinstance(event, Execution) and not event.is_returned and (envelope := changes.envelopes.get(event.id))
        ):
            return 0
        queued_ms.append(event.at - ((envelope.undo or envelope).cleared_at or event.at))  # from clearance to call
    return min(min(queued_ms, default=0) / 10, _GATHER_AT_MOST_MS) / 1000


async def _let_results_gather(lane: Lane, seconds: float, intake: InputBuffer, feedback: InputBuffer) -> None:
    """A proposal or a decision ends the wait."""
    until = time.monotonic() + seconds
    while (seconds := until - time.monotonic()) > 0 and not (
        intake.holds(lane.tp(Topic.PROPOSED))
        or feedback.holds(lane.tp(Topic.DECISIONS))
        or feedback.holds(lane.tp(Topic.EXECUTIONS), _WORTH_A_COMMIT)
    ):
        await wait_at_most(lane.wake, seconds)
    lane.wake.set()


async def _forward_only(
    lane: Lane, control: Control, configured: GateSettings, registry: "Registry | None", poison: PoisonRecords
) -> None:
    proposals = ProposalReader(lane, await lane.feed(Topic.PROPOSED), registry)
    lane.ready = True
    while True:
        await wait_at_most(lane.wake, 60)
        output, settings = lane.output(), configured.under(control.snapshot, lane.partition)
        with poison.watching(take_arrivals(lane, proposals, poison.limit(PROPOSALS_PER_STEP))) as events:
            send_changes(lane, output, step(settings, lane.partition, lambda _: None, events, now_ms()))
            if output.batches:
                await lane.commit(output, proposals.offsets)


class _Backlog:
    """What follows from `control`: operations to log, and waiting actions to judge under changed settings."""

    def __init__(self, lane: Lane, control: Control, envelopes: EnvelopeStore) -> None:
        self._lane, self._envelopes = lane, envelopes
        self._operations, self._logged = control.operations if lane.partition == 0 else [], 0
        self._judged_under: object = None
        self._unjudged: list[str] = []

    def take(self, settings: GateSettings, limit: int) -> Iterator[GateEvent]:
        while self._logged < len(self._operations):
            self._logged += 1
            yield self._operations[self._logged - 1]
        if self._judged_under != (current := (settings.settings_version, settings.policy_problem)):
            self._judged_under, self._unjudged = current, self._envelopes.open_ids()
        give_up_at = time.monotonic() + _SECONDS_TO_JUDGE
        while self._unjudged and (limit := limit - 1) >= 0 and time.monotonic() < give_up_at:
            yield Changed(self._unjudged.pop())
        if self._unjudged:
            self._lane.wake.set()
