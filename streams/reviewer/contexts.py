"""The contexts of one partition's pending actions. Any of those may come to the reviewer, but most wait for people."""

from collections import OrderedDict

from signoff.connectors.models import NoVerdict
from signoff.schemas.serde.codec import CONTEXT
from signoff.schemas.topics import Topic
from signoff.streams.kafka.cluster import Cluster, Record, read_up_to
from signoff.streams.kafka.follower import Follower

MAX_BYTES = 2 * 1024 * 1024  # of the latest contexts; of an older one, only its offset is kept


class Contexts:
    def __init__(self, cluster: Cluster, partition: int) -> None:
        self._cluster, self._partition = cluster, partition
        self._offsets: dict[str, int] = {}  # by their record's key
        self._latest = OrderedDict[str, bytes]()
        self._bytes = 0

    def __contains__(self, key: str) -> bool:
        return key in self._offsets

    def keep(self, key: str, record: Record) -> None:
        self.drop(key)
        self._offsets[key], self._latest[key] = record.offset, record.value
        self._bytes += len(record.value)
        while self._bytes > MAX_BYTES:
            self._bytes -= len(self._latest.popitem(last=False)[1])

    def drop(self, key: str) -> None:
        self._offsets.pop(key, None)
        self._bytes -= len(self._latest.pop(key, b""))

    async def read(self, key: str) -> str | None:
        if key not in self._offsets:
            return None
        return CONTEXT.decode(self._latest.get(key) or await self._stored_at(self._offsets[key])).context

    async def _stored_at(self, offset: int) -> bytes:
        follower = Follower(self._cluster, Topic.PENDING, self._partition, max_records=1)
        [tp] = follower.partitions
        async with follower.opened({tp: offset}):
            async for records in read_up_to(follower.consumer, {tp: offset + 1}):
                for record, _ in follower.verified(records):
                    if record.offset == offset:
                        return bytes(record.value)
        raise NoVerdict("refused", "it cannot read the action's context")
