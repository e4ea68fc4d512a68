"""A lane's input: fetched ahead in the background, and taken in batches of whatever has arrived."""

import asyncio
from itertools import islice

from aiokafka import AIOKafkaConsumer, TopicPartition

from signoff.streams.kafka.cluster import Record

_READ_AHEAD = 2000
MAX_BYTES = 4 * 1024 * 1024  # of one batch, and of what is read ahead of it
_BYTES_PER_HEADER = 8  # so that many empty ones count too


class InputBuffer:
    def __init__(self, consumer: AIOKafkaConsumer, starts: dict[TopicPartition, int], wake: asyncio.Event) -> None:
        self.offsets = dict(starts)  # of the first record not yet taken
        self._consumer, self._wake = consumer, wake
        self._fetched: dict[TopicPartition, list[Record]] = {tp: [] for tp in starts}
        self._taken = asyncio.Event()

    async def fetch(self) -> None:
        while True:
            # Take all that was fetched, since aiokafka does not poll a partition while it holds records of it.
            for tp, records in (await self._consumer.getmany(timeout_ms=60_000)).items():
                self._fetched[tp] += records
                self._wake.set()
            while any(map(_is_a_full_batch, self._fetched.values())):
                self._taken.clear()
                await self._taken.wait()

    def take(self, tp: TopicPartition, limit: int, max_bytes: int = MAX_BYTES) -> list[Record]:
        waiting = self._fetched[tp]
        records = waiting[: _batch(waiting, limit, max_bytes)]
        if records:
            del waiting[: len(records)]
            self.offsets[tp] = records[-1].offset + 1
            self._taken.set()
        if waiting:
            self._wake.set()
        return records

    def holds(self, tp: TopicPartition, count: int = 1) -> bool:
        return len(self._fetched[tp]) >= count

    async def has_given(self, tp: TopicPartition, end: int) -> bool:
        """Whether every record below `end` has been taken."""
        return await self.left_below(tp, end) == 0

    async def left_below(self, tp: TopicPartition, end: int) -> int:
        position: int = await self._consumer.position(tp)
        return max(0, end - (self._fetched[tp][0].offset if self._fetched[tp] else position))


def size_of(record: Record) -> int:
    size = len(record.key or b"") + len(record.value or b"")
    for name, value in record.headers:
        size += len(name) + len(value or b"") + _BYTES_PER_HEADER
    return size


def _is_a_full_batch(records: list[Record]) -> bool:
    return len(records) > _READ_AHEAD or _batch(records, _READ_AHEAD) < len(records)


def _batch(records: list[Record], limit: int, max_bytes: int = MAX_BYTES) -> int:
    """How many make a batch: up to `limit`, and none after the one that reaches `max_bytes`."""
    size = 0
    for count, record in enumerate(islice(records, limit), 1):
        if (size := size + size_of(record)) >= max_bytes:
            return count
    return min(len(records), limit)
