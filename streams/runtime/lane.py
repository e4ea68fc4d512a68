"""One partition of one role: it fences the last owner, restores, and commits outputs and offsets together."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError
from aiokafka.structs import OffsetAndMetadata

from signoff.schemas.envelope import DeadLetter
from signoff.schemas.topics import Topic
from signoff.streams import metrics, patches
from signoff.streams.background import running
from signoff.streams.clock import now_ms
from signoff.streams.kafka.cluster import Cluster
from signoff.streams.runtime.input_buffer import InputBuffer
from signoff.streams.runtime.output_batch import OutputBatch
from signoff.streams.runtime.state_store import StateStore
from signoff.streams.runtime.transactions import Transactions

log = logging.getLogger(__name__)

_LAG_EVERY_SECONDS = 10


class Lane:
    def __init__(self, cluster: Cluster, name: str, group: str, partition: int, directory: Path) -> None:
        self.cluster, self.name, self.partition = cluster, name, partition
        self._group, self.directory = group, directory
        self.ready = False
        self.may_start = asyncio.Event()  # clear while partitions change hands, and at shutdown
        self.finish_calls: Callable[[], Awaitable[None]] | None = None
        self.committing = asyncio.Lock()
        self._topic_ids: dict[TopicPartition, str] = {}  # committed with each offset, to notice a recreated topic

    def __str__(self) -> str:
        return f"{self.name}-{self.partition}"

    def tp(self, topic: Topic) -> TopicPartition:
        return self.cluster.tp(topic, self.partition)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Nothing in memory outlives this block, so after any error the lane starts from what is committed."""
        self.wake = asyncio.Event()
        self.transactions = Transactions(self.cluster, str(self), self._group, self.committing)
        async with AsyncExitStack() as self._stack:
            self._stack.push_async_callback(self._close)
            await self.transactions.fence()
            yield

    async def run_beside(self, *work: Coroutine[Any, Any, None]) -> None:
        """Run these until the lane closes. An error in one of them restarts the lane."""
        await self._stack.enter_async_context(running(*work))

    async def open_store(self, changelog: Topic, topic_id: str) -> StateStore:
        name = str(self) if changelog is not Topic.PENDING else f"pending-{self.partition}"
        tp = self.tp(changelog)
        store = StateStore(self.directory / name, topic_id, end=(await self.cluster.ends([tp]))[tp])
        self._stack.callback(store.close)
        await self.run_beside(store.compact_periodically())
        return store

    async def feed(self, *topics: Topic) -> InputBuffer:
        """Start reading at the committed offsets. Call it after the state is restored, when they are final."""
        cluster, partitions = self.cluster, [self.tp(topic) for topic in topics]
        self._topic_ids |= {self.tp(topic): await cluster.topic_id(topic) for topic in topics}
        committed = await cluster.admin.committed(self._group, partitions)
        starts, ends = await cluster.beginnings(partitions), await cluster.ends(partitions)
        lost = self.output()
        for tp, first in starts.items():
            offset, topic_id = committed[tp]
            offset, reason = max(offset, 0) if topic_id in ("", self._topic_ids[tp]) else 0, None
            is_intake = tp == self.tp(Topic.PROPOSED)
            if offset > ends[tp]:
                reason = f"the topic was cut back from offset {offset} to {ends[tp]} or below"
                # Our own records can be read again, but a proposal with no key would run again.
                starts[tp] = ends[tp] if is_intake and topic_id else first
            elif offset >= first:
                starts[tp] = offset
            elif is_intake:
                reason = f"offsets {offset} to {first - 1} were deleted before the gate read them"
            if reason:
                log.error("%s, partition %d: %s", tp.topic, tp.partition, reason)
                lost.add_dead_letter(DeadLetter(reason, tp.topic, tp.partition, offset, now_ms(), None))
        if lost.batches:
            await self.commit(lost, starts)
        buffer = InputBuffer(await self._stack.enter_async_context(cluster.reader(starts)), starts, self.wake)
        await self.run_beside(buffer.fetch(), self._report_lag(buffer, topics))
        return buffer

    async def pre_open_for(self, *topics: Topic, with_offsets: bool) -> None:
        """Keep a transaction open for these topics, to shorten the time from a proposal to its call."""
        pre_opening = self.transactions.pre_open([self.tp(topic) for topic in topics], with_offsets=with_offsets)
        await self.run_beside(pre_opening)

    def output(self) -> OutputBatch:
        return OutputBatch(self.cluster, self.partition, self.transactions.producer.create_batch)

    async def commit(self, output: OutputBatch, offsets: dict[TopicPartition, int]) -> dict[Topic, int]:
        """Returns the offset after the last record sent to each topic. Only then may memory or disk show the change."""
        tp = self.cluster.tp
        marked = {place: OffsetAndMetadata(offset, self._topic_ids.get(place, "")) for place, offset in offsets.items()}
        ends = await self.transactions.commit({tp(*place): each for place, each in output.batches.items()}, marked)
        if output.dead_letters:
            metrics.DEAD_LETTERS.inc(output.dead_letters)
        return {topic: ends[tp(topic, partition)] for topic, partition in output.batches}

    async def _report_lag(self, buffer: InputBuffer, topics: Sequence[Topic]) -> None:
        labels = {self.tp(topic): (self.name, topic, self.partition) for topic in topics}
        gauges = {tp: metrics.LAG.labels(*values) for tp, values in labels.items()}
        try:
            while True:
                with suppress(KafkaError, TimeoutError):
                    for tp, end in (await self.cluster.ends(gauges)).items():
                        gauges[tp].set(await buffer.left_below(tp, end))
                await asyncio.sleep(_LAG_EVERY_SECONDS)
        finally:  # the partition's next owner reports it
            for values in labels.values():
                metrics.LAG.remove(*values)

    async def _close(self) -> None:
        self.ready, self.finish_calls = False, None
        await patches.stop(self.transactions.producer)
