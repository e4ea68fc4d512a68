"""What waits for people, straight from `pending-approval`, so that no flood of other actions can delay it."""

import asyncio
import hashlib
from contextlib import suppress

from signoff.processors.presentation.groups import Groups
from signoff.schemas.envelope import WITH_PEOPLE, Envelope, Wait
from signoff.schemas.serde.codec import CONTEXT, ENVELOPE
from signoff.schemas.signing import unverified_state
from signoff.schemas.topics import Topic
from signoff.streams.kafka.cluster import Cluster, Record
from signoff.streams.kafka.follower import Follower

_WITH_PEOPLE = frozenset(wait.encode() for wait in WITH_PEOPLE)
_CONTEXT = b"context"


class Queue:
    def __init__(self, cluster: Cluster) -> None:
        self._follower = Follower(cluster, Topic.PENDING)
        self.waiting: dict[str, Envelope] = {}
        self.in_veto: dict[str, Envelope] = {}
        self.groups = Groups()
        self.current = self._follower.current  # set while it has read the topic to its end, and follows it
        self._contexts: dict[str, bytes] = {}
        self._latest: dict[str, bytes | None] = {}  # read, and not yet applied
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
        self._contexts.clear()
        self._latest = dict.fromkeys(self.waiting)  # whatever the topic no longer holds is then dropped
        await self._follower.follow(self._sift, then=self._apply)

    def _is_wanted(self, record: Record) -> bool:
        state, action_id = unverified_state(record.headers), _action_id(record)
        return state in _WITH_PEOPLE or state == _CONTEXT or action_id in self.waiting or action_id in self._latest

    def _sift(self, records: list[Record]) -> None:
        """Note the last value of each action that is, or was, with people. Nothing is decoded."""
        for record, state in self._follower.verified(filter(self._is_wanted, records)):
            action_id = _action_id(record)
            if state == _CONTEXT and record.value:
                self._contexts[action_id] = record.value
            elif state == _CONTEXT:
                self._contexts.pop(action_id, None)
            elif state in _WITH_PEOPLE or action_id in self.waiting:
                self._latest[action_id] = record.value if state in _WITH_PEOPLE else None
            else:
                self._latest.pop(action_id, None)

    async def _apply(self) -> None:
        latest, self._latest = self._latest, {}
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


def _action_id(record: Record) -> str:
    return (record.key or b"").decode(errors="replace").removesuffix(" context")
