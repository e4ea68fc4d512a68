"""One partition of one role: it fences the last owner, restores, and commits outputs and offsets together."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from signoff.schemas.codec import DEAD_LETTER
from signoff.schemas.envelope import DeadLetter
from signoff.schemas.errors import UserError
from signoff.schemas.signing import OUR_SIGNATURE, BadSignature, UnknownKey
from signoff.streams import metrics, patches
from signoff.streams.clock import now_ms
from signoff.streams.cluster import Cluster, Record, read_up_to
from signoff.streams.config import Topic
from signoff.streams.feed import Feed
from signoff.streams.store import UNKNOWN, Store
from signoff.streams.tasks import running

log = logging.getLogger(__name__)

COMMIT_DEADLINE_SECONDS = 30  # aiokafka would retry for ever
MAX_RECORDS = 2**30  # a producer's sequence numbers wrap at 2**31
_QUICK_RETRY, _SLOW_RETRY, _SLOW_AFTER = 0.001, 0.2, 0.5
_BATCH_BYTES = 900_000
_LAG_EVERY_SECONDS = 10


class Reopen(Exception):
    """Nothing is wrong, but the lane must start again from what is committed."""


class Outbox:
    """The records of one transaction."""

    def __init__(self, lane: "Lane") -> None:
        self._lane, self._cluster = lane, lane.cluster
        self.batches: dict[tuple[Topic, int], list[Any]] = {}
        self.dead_letters = 0
        self.frames = registry.frames if (registry := lane.cluster.config.kafka.registry) else None

    def add(
        self, topic: Topic, key: bytes, value: bytes | None, state: bytes = b"", partition: int | None = None
    ) -> None:
        partition = self._lane.partition if partition is None else partition
        if self.frames and value:
            value = self.frames.prefixed(value)
        signature = self._cluster.signer(topic, partition).sign(key, value, state)
        self.add_as_is(topic, partition, key, value, [(OUR_SIGNATURE, signature)])

    def add_as_is(
        self,
        topic: Topic,
        partition: int,
        key: bytes | None,
        value: bytes | None,
        headers: list[Any],
        at: int | None = None,
    ) -> None:
        if self.frames and value:
            headers = headers + self.frames.headers_for(value)
        batches = self.batches.setdefault((topic, partition), [])
        if not batches or batches[-1].append(key=key, value=value, timestamp=at, headers=headers) is None:  # full
            batches.append(self._lane.producer.create_batch())
            if batches[-1].append(key=key, value=value, timestamp=at, headers=headers) is None:
                raise OverflowError(f"a record does not fit an empty batch on {topic}")

    def add_dead_letter(self, letter: DeadLetter) -> None:
        key = f"{letter.topic} {letter.partition} {letter.offset}".encode()
        value = DEAD_LETTER.encode(letter, self._cluster.config.kafka.format)
        self.add(Topic.DEAD_LETTER, key, value, partition=self._lane.partition % self._cluster.partitions)
        self.dead_letters += 1

    def refuse(self, record: Record, reason: object) -> None:
        log.warning("refused a record on %s at offset %d: %s", record.topic, record.offset, reason)
        self.add_dead_letter(DeadLetter(str(reason), record.topic, record.partition, record.offset, now_ms(), None))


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
        self.wake, self._sent = asyncio.Event(), 0
        self.producer = self.cluster.producer(
            transactional_id=f"{self.cluster.config.kafka.prefix}.{self}",
            transaction_timeout_ms=COMMIT_DEADLINE_SECONDS * 1000,
            max_batch_size=_BATCH_BYTES,
            retry_backoff_ms=50,
        )
        async with AsyncExitStack() as self._stack:
            self._stack.push_async_callback(self._close)
            async with asyncio.timeout(COMMIT_DEADLINE_SECONDS):
                await self.producer.start()  # fences the last owner, and returns once its transaction has ended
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
                for record in records:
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
        lost = Outbox(self)
        for tp, first in starts.items():
            offset = committed[tp]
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

    async def commit(self, outbox: Outbox, offsets: dict[TopicPartition, int]) -> dict[Topic, int]:
        """Returns the offset after the last record sent to each topic. Only then may memory or disk show the change."""
        if self._sent > MAX_RECORDS:
            raise Reopen
        producer = self.producer
        patches.set_backoff(producer, _QUICK_RETRY)
        stall = asyncio.get_running_loop().call_later(_SLOW_AFTER, patches.set_backoff, producer, _SLOW_RETRY)
        async with self.committing, asyncio.timeout(COMMIT_DEADLINE_SECONDS):
            await producer.begin_transaction()
            deliveries = [
                (
                    topic,
                    batch.record_count(),
                    await producer.send_batch(batch, self.cluster.name(topic), partition=partition),
                )
                for (topic, partition), batch in _in_rounds(outbox.batches)
            ]
            if offsets:
                await producer.send_offsets_to_transaction(offsets, self._group)
            # A refused batch does not fail the commit, so every delivery is awaited first.
            ends = {topic: (await delivery).offset + count for topic, count, delivery in deliveries}
            # A crash up to here leaves nothing: the next owner aborts it. A crash after it leaves all.
            await producer.commit_transaction()
        stall.cancel()
        self._sent += sum(count for _, count, _ in deliveries)
        if outbox.dead_letters:
            metrics.DEAD_LETTERS.inc(outbox.dead_letters)
        return ends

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
        await patches.stop(self.producer)


def _in_rounds(batches: dict[tuple[Topic, int], list[Any]]) -> Sequence[tuple[tuple[Topic, int], Any]]:
    """Every partition's first batch before any second one, which has to wait for its turn."""
    turns = [(turn, place, batch) for place, queue in batches.items() for turn, batch in enumerate(queue)]
    return [(place, batch) for _, place, batch in sorted(turns, key=lambda entry: entry[0])]
