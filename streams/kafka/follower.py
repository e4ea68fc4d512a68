"""Reading one of our topics outside a consumer group: what is stored, then what arrives."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, suppress

from aiokafka import TopicPartition

from signoff.schemas.signing import BadSignature
from signoff.schemas.topics import Topic
from signoff.streams.kafka.cluster import Cluster, Record, read_up_to

log = logging.getLogger(__name__)

Offsets = dict[TopicPartition, int]
Accept = Callable[[list[Record]], None]  # takes unverified records of one partition, at least one
Step = Callable[[], Awaitable[None]]


class Follower:
    """Batches come unverified, so that a user can skip what it does not need before it pays for `verified`."""

    def __init__(
        self, cluster: Cluster, topic: Topic, partition: int | None = None, *, max_records: int | None = None
    ) -> None:
        self._cluster, self._topic, self._max_records = cluster, topic, max_records
        self.partitions = cluster.every_partition(topic) if partition is None else [cluster.tp(topic, partition)]
        self.current = asyncio.Event()  # set while `keep_reading` runs

    async def follow(self, accept: Accept, starts: Offsets | None = None, then: Step | None = None) -> None:
        """Read until cancelled. Without `starts`, the whole topic is read before `current` is set."""
        async with self.opened(starts):
            if starts is None:
                async for records in read_up_to(self.consumer, await self.ends()):
                    accept(records)
            await self.keep_reading(accept, then)

    @asynccontextmanager
    async def opened(self, starts: Offsets | None = None, isolation: str = "read_committed") -> AsyncIterator[None]:
        starts = starts or await self._cluster.beginnings(self.partitions)
        async with self._cluster.reader(
            starts, isolation_level=isolation, max_records=self._max_records
        ) as self.consumer:
            yield

    async def keep_reading(
        self, accept: Accept, then: Step | None = None, until: Callable[[], bool] = lambda: False
    ) -> None:
        """`then` runs first, and after each fetch. `accept` cannot wait, since `wait_for` trusts the position."""
        if then:
            await then()
        self.current.set()
        try:
            while not until():
                for records in (await self.consumer.getmany(timeout_ms=10_000)).values():
                    accept(records)
                if then:
                    await then()
        finally:
            self.current.clear()

    async def ends(self) -> Offsets:
        return await self._cluster.ends(self.partitions)

    async def wait_for(self, ends: Offsets, poll_seconds: float = 0.005) -> None:
        """It polls, because a transaction's marker moves the position without waking the reader."""
        for tp, end in ends.items():
            while await self.consumer.position(tp) < end:
                await asyncio.sleep(poll_seconds)

    async def catch_up(self, seconds: float, only: Callable[[int], bool] = lambda _: True) -> bool:
        """Whether all that is stored now, on the partitions that `only` picks, was accepted in time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.current.wait()
                await self.wait_for(await self._cluster.ends(tp for tp in self.partitions if only(tp.partition)))
                return True
        return False

    async def read_once(
        self, is_wanted: Callable[[Record], bool], starts: Offsets | None = None, isolation: str = "read_committed"
    ) -> AsyncIterator[Record]:
        """The wanted records that are stored now, and that one of our roles signed."""
        async with self.opened(starts, isolation):
            async for records in read_up_to(self.consumer, await self.ends()):
                for record, _ in self.verified(filter(is_wanted, records)):
                    yield record

    def verified(self, records: Iterable[Record], *, warn: bool = False) -> Iterator[tuple[Record, bytes]]:
        """Each record that one of our roles signed, with its state. They are taken one at a time."""
        for record in records:
            try:
                state = self._cluster.verify(self._topic, record)
            except BadSignature as error:
                if warn:
                    log.warning("ignored a record on %s at offset %d: %s", record.topic, record.offset, error)
            else:
                yield record, state


async def latest_values(cluster: Cluster, prefix: bytes) -> dict[bytes, bytes]:
    """The last value of each key on `checkpoints` with that prefix, for keys written outside any transaction.

    It reads past open transactions, so that it works while one hangs.
    """
    follower = Follower(cluster, Topic.CHECKPOINTS)
    records = follower.read_once(lambda record: (record.key or b"").startswith(prefix), isolation="read_uncommitted")
    latest = {record.key: record.value async for record in records}
    return {key: value for key, value in latest.items() if value}
