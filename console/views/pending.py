"""What waits for people, straight from `pending-approval`, so that no flood of other actions can delay it."""

import asyncio
import hashlib
from contextlib import suppress

from signoff.processors.presentation.groups import Groups
from signoff.schemas.envelope import WITH_PEOPLE, Envelope, Wait
from signoff.schemas.serde.codec import CONTEXT, ENVELOPE
from signoff.schemas.signing import BadSignature, unverified_state
from signoff.schemas.topics import Topic
from signoff.streams.kafka.cluster import Cluster, Record, read_up_to

_WITH_PEOPLE = frozenset(wait.encode() for wait in WITH_PEOPLE)
_CONTEXT = b"context"


class Queue:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.waiting: dict[str, Envelope] = {}
        self.in_veto: dict[str, Envelope] = {}
        self.groups = Groups()
        self.current = asyncio.Event()  # set while it has read the topic to its end, and follows it
        self._contexts: dict[str, bytes] = {}
        self._fingerprint, self._changed = 0, asyncio.Event()

    @property
    def state(self) -> str:
        """The same on every console that holds the same envelopes."""
        return f"{self._fingerprint:x}"

    def context_of(self, action_id: str) -> str | None:
        value = self._contexts.get(action_id)
        return CONTEXT.decode(value).context if value else None

    async def until_other_than(self, state: str, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.state == state:
                    await self._changed.wait()

    async def follow(self) -> None:
        cluster, partitions = self._cluster, self._cluster.every_partition(Topic.PENDING)
        self._contexts.clear()
        async with cluster.reader(await cluster.beginnings(partitions)) as consumer:
            latest: dict[str, bytes | None] = dict.fromkeys(self.waiting)
            async for records in read_up_to(consumer, await cluster.ends(partitions)):
                self._sift(records, latest)
            await self._apply(latest)
            self.current.set()
            try:
                while True:
                    latest = {}
                    for records in (await consumer.getmany(timeout_ms=60_000)).values():
                        self._sift(records, latest)
                    await self._apply(latest)
            finally:
                self.current.clear()

    def _sift(self, records: list[Record], latest: dict[str, bytes | None]) -> None:
        """Note the last value of each action that is, or was, with people. Nothing is decoded."""
        for record in records:
            state = unverified_state(record.headers)
            action_id = (record.key or b"").decode(errors="replace").removesuffix(" context")
            if state in _WITH_PEOPLE or state == _CONTEXT or action_id in self.waiting or action_id in latest:
                try:
                    self._cluster.verify(Topic.PENDING, record)
                except BadSignature:
                    continue
                if state == _CONTEXT and record.value:
                    self._contexts[action_id] = record.value
                elif state == _CONTEXT:
                    self._contexts.pop(action_id, None)
                elif state in _WITH_PEOPLE or action_id in self.waiting:
                    latest[action_id] = record.value if state in _WITH_PEOPLE else None
                else:
                    latest.pop(action_id, None)

    async def _apply(self, latest: dict[str, bytes | None]) -> None:
        for number, (action_id, value) in enumerate(latest.items(), 1):
            self._put(action_id, ENVELOPE.decode(value) if value else None)
            if number % 200 == 0:
                await asyncio.sleep(0)
        if latest:
            self._changed.set()
            self._changed = asyncio.Event()

    def _put(self, action_id: str, envelope: Envelope | None) -> None:
        self.in_veto.pop(action_id, None)
        for each in filter(None, (self.waiting.pop(action_id, None), envelope)):
            mark = hashlib.blake2b(f"{each.id} {each.version}".encode(), digest_size=8)
            self._fingerprint ^= int.from_bytes(mark.digest())
        if envelope:
            self.waiting[action_id] = envelope
            if envelope.waiting_for is Wait.VETO:
                self.in_veto[action_id] = envelope
        self.groups.put(action_id, envelope)
