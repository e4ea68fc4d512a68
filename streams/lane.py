"""One partition of one role: it fences the last owner, restores, and commits outputs and offsets together."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from signoff.schemas.envelope import DeadLetter
from signoff.schemas.errors import UserError
from signoff.schemas.signing import BadSignature, UnknownKey
from signoff.streams import metrics, patches
from signoff.streams.clock import now_ms
from signoff.streams.cluster import Cluster, read_up_to
from signoff.streams.config import Topic
from signoff.streams.feed import Feed
from signoff.streams.outbox import Outbox
from signoff.streams.store import UNKNOWN, Store
from signoff.streams.tasks import running
from signoff.streams.transactions import Transactions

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

    async def open_store(self, changelog: Topic) -> Store:
        store, tp = Store(self.directory / str(self), await self.cluster.topic_id(changelog)), self.tp(changelog)
        self._stack.callback(store.close)
        if store.offset > (await self.cluster.ends([tp]))[tp]:
            store.clear()
        await self._stack.enter_async_context(running(store.keep_tidy()))
        return store

    async def restore(self, changelog: Topic) -> Store:
        """A record that is not ours may have erased the true one, so it puts its key in doubt."""
        cluster, tp, store = self.cluster, self.tp(changelog), await self.open_store(changelog)
        accepted_below = cluster.accepted_below(changelog, self.partition)
        async with cluster.reader({tp: max(store.offset, (await cluster.beginnings([tp]))[tp])}) as consumer:
            async for records in read_up_to(consumer, await cluster.ends([tp])):
                for record in {record.key: record for record in records}.values():  # as compaction would
                    try:
                        cluster.verify(changelog, record)
                    except BadSignature as error:
                        if record.offset >= accepted_below:
                            place = f"{tp.topic}, partition {tp.partition}, offset {record.offset}"
                            if isinstance(error, UnknownKey):
                                raise UserError(f"{place}: {error}. Put it back, or `signoff audit reseal`.") from None
                            log.warning("%s: %s, so its key is in doubt", place, error)
                        if record.key and record.key.startswith((b"act_", b"limit_")):
                            store.put(record.key, UNKNOWN)
                    else:
                        store.put(record.key, record.value)
                store.reached(records[-1].offset + 1)
        store.flush()
        return store

    async def feed(self, *topics: Topic) -> Feed:
        """From the committed offsets. Call it after `restore`: only then are they final."""
        cluster, partitions = self.cluster, [self.tp(topic) for topic in topics]
        committed = await cluster.admin.committed(self._group, partitions)
        starts, ends = await cluster.beginnings(partitions), await cluster.ends(partitions)
        lost = self.outbox()
        for tp, first in starts.items():
            offset = committed[tp].offset
            if first <= offset <= ends[tp]:
                starts[tp] = offset
            elif max(offset, 0) < first and tp == self.tp(Topic.PROPOSED):
                reason = f"offsets {max(offset, 0)} to {first - 1} were deleted before the gate read them"
                lost.add_dead_letter(DeadLetter(reason, tp.topic, tp.partition, max(offset, 0), now_ms(), None))
        if lost.batches:
            await self.commit(lost, starts)
        feed = Feed(await self._stack.enter_async_context(cluster.reader(starts)), starts, self.wake)
        await self._stack.enter_async_context(running(feed.fetch(), self._report_lag(feed, topics)))
        return feed

    async def stand_by_for(self, *topics: Topic, with_offsets: bool) -> None:
        """The topics on the way from a proposal to its call, where each millisecond shows."""
        standing_by = self.transactions.stand_by([self.tp(topic) for topic in topics], with_offsets=with_offsets)
        await self._stack.enter_async_context(running(standing_by))

    def outbox(self) -> Outbox:
        return Outbox(self.cluster, self.partition, self.transactions.producer.create_batch)

    async def commit(self, outbox: Outbox, offsets: dict[TopicPartition, int]) -> dict[Topic, int]:
        """Returns the offset after the last record sent to each topic. Only then may memory or disk show the change."""
        tp = self.cluster.tp
        ends = await self.transactions.commit({tp(*place): each for place, each in outbox.batches.items()}, offsets)
        if outbox.dead_letters:
            metrics.DEAD_LETTERS.inc(outbox.dead_letters)
        return {topic: ends[tp(topic, partition)] for topic, partition in outbox.batches}

    async def _report_lag(self, feed: Feed, topics: Sequence[Topic]) -> None:
        labels = {self.tp(topic): (self.name, topic, self.partition) for topic in topics}
        gauges = {tp: metrics.LAG.labels(*values) for tp, values in labels.items()}
        try:
            while True:
                with suppress(KafkaError, TimeoutError):
                    for tp, end in (await self.cluster.ends(gauges)).items():
                        gauges[tp].set(await feed.left_below(tp, end))
                await asyncio.sleep(_LAG_EVERY_SECONDS)
        finally:  # the partition's next owner reports it
            for values in labels.values():
                metrics.LAG.remove(*values)

    async def _close(self) -> None:
        self.ready, self.finish_calls = False, None
        await patches.stop(self.transactions.producer)
