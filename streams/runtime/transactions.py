"""A lane's producer, and the order in which it commits."""

import asyncio
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from aiokafka import TopicPartition
from aiokafka.client import CoordinationType
from aiokafka.errors import KafkaError

from signoff.streams import patches
from signoff.streams.kafka import kafka_requests
from signoff.streams.kafka.cluster import Cluster, deadline
from signoff.streams.kafka.hanging_transactions import HangingTransactions

COMMIT_DEADLINE_SECONDS = 30  # aiokafka would retry for ever
MAX_RECORDS = 2**30  # a producer's sequence numbers wrap at 2**31
_QUICK_RETRY, _SLOW_RETRY, _SLOW_AFTER = 0.001, 0.2, 0.5
_BATCH_BYTES = 900_000
_IDLE_AFTER_SECONDS, _OPEN_FOR_SECONDS = 0.01, 10
_MARKERS_DUE_SECONDS, _WATCH_EVERY_SECONDS = 0.1, 1

Batches = Mapping[TopicPartition, list[Any]]


class Reopen(Exception):
    """Nothing is wrong, but the lane must start again from what is committed."""


class Transactions:
    def __init__(self, cluster: Cluster, name: str, group: str, committing: asyncio.Lock) -> None:
        self._hangs, self._timeout_ms = (
            HangingTransactions(cluster, name, group),
            (_OPEN_FOR_SECONDS + COMMIT_DEADLINE_SECONDS) * 1000,
        )
        self.producer = cluster.producer(
            transactional_id=self._hangs.transactional_id,
            transaction_timeout_ms=self._timeout_ms,
            max_batch_size=_BATCH_BYTES,
            retry_backoff_ms=50,
        )
        self.markers: Counter[TopicPartition] = Counter()  # each commit takes an offset of its partitions
        self._group, self._committing, self._committed = group, committing, asyncio.Event()
        self._pre_opened_for: Collection[TopicPartition] = ()
        self._sent, self._is_at_rest = 0, True
        # What the last commit wrote, until its markers have been seen: the ends of its records, and its inputs.
        self._unmarked_ends: dict[TopicPartition, int] = {}
        self._unmarked_inputs: list[TopicPartition] = []
        self._group_coordinator: int | None = None

    async def fence(self) -> None:
        """Shuts out the last owner, and returns once its transaction has ended on every partition."""
        await self._hangs.fence(self._timeout_ms)
        async with deadline("starting a lane's producer"):
            await self.producer.start()

    async def commit(self, batches: Batches, offsets: Mapping[TopicPartition, int]) -> dict[TopicPartition, int]:
        """Returns the offset after the last record sent to each partition."""
        if self._sent > MAX_RECORDS:
            raise Reopen
        producer = self.producer
        async with self._committing, asyncio.timeout(COMMIT_DEADLINE_SECONDS):
            await self._await_markers()
            patches.set_backoff(producer, _QUICK_RETRY)
            stall = asyncio.get_running_loop().call_later(_SLOW_AFTER, patches.set_backoff, producer, _SLOW_RETRY)
            # Until this commit has succeeded, `pre_open` must neither finish it nor start another.
            pre_opened_for, self._pre_opened_for, self._is_at_rest = self._pre_opened_for, (), False
            if not pre_opened_for:
                await producer.begin_transaction()
            deliveries = [
                (tp, batch.record_count(), await producer.send_batch(batch, tp.topic, partition=tp.partition))
                for tp, batch in _in_rounds(batches)
            ]
            if offsets:
                await producer.send_offsets_to_transaction(offsets, self._group)
            # A refused batch does not fail the commit, so every delivery is awaited first.
            ends = {tp: (await delivery).offset + count for tp, count, delivery in deliveries}
            # A crash up to here leaves nothing: the next owner aborts it. A crash after it leaves all.
            await producer.commit_transaction()
            stall.cancel()
            patches.set_backoff(producer, _SLOW_RETRY)
            self.markers.update({*pre_opened_for, *batches})
            self._unmarked_ends, self._unmarked_inputs = ends, list(offsets)[:1]  # all offsets share one marker
            self._is_at_rest = True
        self._sent += sum(count for _, count, _ in deliveries)
        self._committed.set()
        return ends

    async def pre_open(self, partitions: Collection[TopicPartition], *, with_offsets: bool) -> None:
        """Open the next transaction while idle, since adding its partitions is half of a small transaction's time.

        A transaction holds up no reader until it has a record. One that gets none is ended before it times out.
        """
        while True:
            await self._committed.wait()
            self._committed.clear()
            await asyncio.sleep(_IDLE_AFTER_SECONDS)
            if self._committed.is_set() or not self._is_at_rest:
                continue
            async with self._committing:
                if not self._is_at_rest:  # a commit took the lock first, and failed
                    continue
                await self._await_markers()
                await self.producer.begin_transaction()
                patches.add_to_transaction(self.producer, partitions, self._group if with_offsets else None)
                self._pre_opened_for = partitions
            with suppress(TimeoutError):
                async with asyncio.timeout(_OPEN_FOR_SECONDS):  # `wait_for` can swallow the lane's end
                    await self._committed.wait()
            if self._pre_opened_for:
                await self.commit({}, {})
                self._committed.clear()

    async def watch(self) -> None:
        """Notices a hang in a lane that has nothing more to commit."""
        while True:
            await asyncio.sleep(_WATCH_EVERY_SECONDS)
            if not self._committing.locked():
                async with self._committing:
                    await self._await_markers()

    async def _await_markers(self) -> None:
        """Wait for the last commit's markers. Until they are written, an abort would drop that commit's records too."""
        if not (self._unmarked_ends or self._unmarked_inputs):
            return
        loop = asyncio.get_running_loop()
        due_at = loop.time() + _MARKERS_DUE_SECONDS
        with suppress(KafkaError):
            while loop.time() < due_at:
                if await self._markers_have_arrived():
                    return
                await asyncio.sleep(_QUICK_RETRY)
        # A broker is slow or away, another lane's transaction hides our marker, or ours hangs.
        if await self._hangs.find():
            raise Reopen  # `fence` finishes it
        self._unmarked_ends, self._unmarked_inputs, self._group_coordinator = {}, [], None

    async def _markers_have_arrived(self) -> bool:
        client = self.producer.client
        stable = await kafka_requests.ends(client, self._unmarked_ends, stable=True)
        self._unmarked_ends = {tp: end for tp, end in self._unmarked_ends.items() if stable[tp] < end}
        if self._unmarked_inputs and not self._unmarked_ends:
            if self._group_coordinator is None:
                self._group_coordinator = await client.coordinator_lookup(CoordinationType.GROUP, self._group)
            self._unmarked_inputs = await kafka_requests.pending_offsets(
                client, self._group_coordinator, self._group, self._unmarked_inputs
            )
        return not (self._unmarked_ends or self._unmarked_inputs)


def _in_rounds(batches: Batches) -> Sequence[tuple[TopicPartition, Any]]:
    """Every partition's first batch before any second one, which has to wait for its turn."""
    turns = [(turn, tp, batch) for tp, queue in batches.items() for turn, batch in enumerate(queue)]
    return [(tp, batch) for _, tp, batch in sorted(turns, key=lambda entry: entry[0])]
