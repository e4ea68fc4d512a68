"""One input of a lane: fetched ahead in the background, and taken in batches of whatever has arrived."""

import asyncio
import math
from collections.abc import Callable
from itertools import islice

from aiokafka import AIOKafkaConsumer, TopicPartition

from signoff.streams.kafka.cluster import Record
from signoff.streams.runtime.output_batch import Ends, Outgoing, OutputBatch

_READ_AHEAD = 2000
MAX_BYTES = 4 * 1024 * 1024  # of one batch, and of what is read ahead of it
_BYTES_PER_HEADER = 8  # so that many empty ones count too
_REST_SECONDS = 0.25


class InputBuffer:
    def __init__(self, consumer: AIOKafkaConsumer, tp: TopicPartition, start: int, wake: Callable[[], None]) -> None:
        self._consumer, self.tp, self._wake = consumer, tp, wake
        self.waiting: list[Record] = []
        self._fetched_to = start
        self._taken = asyncio.Event()

    @property
    def offset(self) -> int:
        """Of the first record not yet taken."""
        return self.waiting[0].offset if self.waiting else self._fetched_to

    async def fetch(self) -> None:
        while True:
            for records in (await self._consumer.getmany(timeout_ms=60_000)).values():
                await self._keep(records)

    def take(self, limit: int, max_bytes: int = MAX_BYTES) -> list[Record]:
        waiting = self.waiting
        if not waiting:
            return []
        records = waiting[: _batch(waiting, limit, max_bytes)]
        del waiting[: len(records)]
        self._taken.set()
        if waiting:
            self._wake()
        return records

    async def has_fetched(self, end: int) -> bool:
        """A transaction's marker moves the consumer's position, and brings no record."""
        return bool(await self._consumer.position(self.tp) >= end)

    async def left_below(self, end: int) -> int:
        """How many offsets below `end` are not yet taken."""
        position: int = await self._consumer.position(self.tp)
        return max(0, end - (self.waiting[0].offset if self.waiting else position))

    async def _keep(self, records: list[Record]) -> None:
        self._fetched_to = records[-1].offset + 1
        await self._add(records)

    async def _add(self, records: list[Record]) -> None:
        self.waiting += records
        self._wake()
        while self._is_full():
            self._taken.clear()
            await self._taken.wait()

    def _is_full(self) -> bool:
        return len(self.waiting) > _READ_AHEAD or _batch(self.waiting, _READ_AHEAD) < len(self.waiting)


class EarlyInputBuffer(InputBuffer):
    """An input whose writer may be a lane of this process, which then hands its records over before they commit.

    The reader's answer shares their transaction. The topic is still read, for its offsets and for strangers' records.
    """

    def __init__(self, consumer: AIOKafkaConsumer, tp: TopicPartition, start: int, wake: Callable[[], None]) -> None:
        super().__init__(consumer, tp, start, wake)
        self._handed_over: set[bytes] = set()  # their signatures, until they are fetched
        self._must_fetch_to: float = math.inf  # so that no record overtakes one that can only come from the topic

    def offer(self, records: list[Outgoing], output: OutputBatch) -> None:
        """While the reader is behind, as it may be at first, they come by the topic."""
        if self._fetched_to < self._must_fetch_to or self._is_full():
            self._must_fetch_to = math.inf
            output.after_commit.append(self._expect)
            return
        (topic, partition), offset = self.tp, self._fetched_to  # the true offset is not lower
        self.waiting += [Record(topic, partition, offset, 0, key, value, headers) for key, value, headers, _ in records]
        self._handed_over.update(headers[0][1] for _, _, headers, _ in records)
        self._wake()

    def _expect(self, ends: Ends) -> None:
        self._must_fetch_to = ends[self.tp]

    async def _keep(self, records: list[Record]) -> None:
        self._fetched_to, handed_over, unseen = records[-1].offset + 1, self._handed_over, []
        for record in records:
            if record.headers and (signature := record.headers[0][1]) in handed_over:
                handed_over.remove(signature)
            else:
                unseen.append(record)
        if unseen:
            await self._add(unseen)
        elif self._fetched_to + 1 >= self._consumer.last_stable_offset(self.tp):
            await asyncio.sleep(_REST_SECONDS)  # nobody waits for these, and a fetch for each commit is dear


def size_of(record: Record) -> int:
    size = len(record.key or b"") + len(record.value or b"")
    for name, value in record.headers:
        size += len(name) + len(value or b"") + _BYTES_PER_HEADER
    return size


def _batch(records: list[Record], limit: int, max_bytes: int = MAX_BYTES) -> int:
    """How many make a batch: up to `limit`, and none after the one that reaches `max_bytes`."""
    size = 0
    for count, record in enumerate(islice(records, limit), 1):
        if (size := size + size_of(record)) >= max_bytes:
            return count
    return min(len(records), limit)
