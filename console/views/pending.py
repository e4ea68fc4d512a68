"""What waits for people, straight from `pending-approval`, so that no flood of other actions can delay it."""

import asyncio
import hashlib
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from operator import xor
from pathlib import Path

from signoff.console.views.queue_file import QueueFile, Request
from signoff.processors.presentation.groups import Groups
from signoff.schemas.envelope import WITH_PEOPLE, Envelope, Wait
from signoff.schemas.serde.codec import CONTEXT, ENVELOPE
from signoff.schemas.signing import unverified_state
from signoff.schemas.teams import EVERYWHERE, Reach
from signoff.schemas.topics import Topic
from signoff.streams.kafka.cluster import Cluster, Record, read_up_to
from signoff.streams.kafka.follower import Follower

SHARE_BYTES = 64 * 1024 * 1024  # of memory, for the requests of one agent
_BYTES_TO_DECODE = 2500  # what an envelope's objects and its place in a group take, beside its text
_MAX_UNAPPLIED_BYTES = 16 * 1024 * 1024
_RECORDS_AT_A_TIME = 200  # a fetch is bounded only while it is compressed
_WITH_PEOPLE = frozenset(wait.encode() for wait in WITH_PEOPLE)
_CONTEXT = b"context"


@dataclass
class Share:
    """One agent's requests. The oldest that fit in `SHARE_BYTES` are listed, and the rest wait their turn on disk."""

    team: str | None
    agent: str
    listed: list[Request] = field(default_factory=list)  # oldest first
    size: int = 0
    unlisted: int = 0
    groups: Groups = field(default_factory=Groups)

    @property
    def total(self) -> int:
        return len(self.listed) + self.unlisted


class Queue:
    def __init__(self, cluster: Cluster, directory: Path) -> None:
        self._follower = Follower(cluster, Topic.PENDING, max_records=_RECORDS_AT_A_TIME)
        self.current = self._follower.current  # set while it has read the topic to its end, and follows it
        self._path, self._changed = directory / "queue.sqlite", asyncio.Event()
        self._start_empty()

    def _start_empty(self) -> None:
        self.waiting: dict[str, Envelope] = {}  # those that are listed
        self.in_veto: dict[str, Envelope] = {}  # of those, so that a window runs only while people can see it
        self.unlisted = Counter[str]()  # by what they wait for
        self._shares: dict[tuple[str | None, str], Share] = {}
        self._fingerprints = Counter[str | None]()  # by team
        self._latest: dict[str, bytes | None] = {}  # read, and not yet applied
        self._latest_bytes = 0
        self._file = QueueFile(self._path)

    def close(self) -> None:
        self._file.close()

    @property
    def state(self) -> str:
        return self.state_of(EVERYWHERE)

    def state_of(self, reach: Reach) -> str:
        """The same on every console that holds the same envelopes of these teams."""
        return f"{reduce(xor, (mark for team, mark in self._fingerprints.items() if team in reach), 0):x}"

    def shares(self, reach: Reach) -> list[Share]:
        return [share for share in self._shares.values() if share.team in reach]

    def listed(self, reach: Reach) -> Iterator[Envelope]:
        return (self.waiting[request.id] for share in self.shares(reach) for request in share.listed)

    def total(self, reach: Reach) -> int:
        return sum(share.total for share in self.shares(reach))

    def total_of(self, team: str | None, agent: str) -> int:
        return share.total if (share := self._shares.get((team, agent))) else 0

    def get(self, action_id: str) -> Envelope | None:
        """One that waits for people, listed or not."""
        if envelope := self.waiting.get(action_id):
            return envelope
        return ENVELOPE.decode(request.value) if (request := self._file.get(action_id)) else None

    def oddity_of(self, envelope: Envelope) -> str | None:
        share = self._shares.get((envelope.team, envelope.agent))
        return share.groups.oddity_of(envelope.id) if share else None

    def context_of(self, action_id: str) -> str | None:
        value = self._file.context(action_id)
        return CONTEXT.decode(value).context if value else None

    async def until_other_than(self, state: str, seconds: float, reach: Reach = EVERYWHERE) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.state_of(reach) == state:
                    await self._changed.wait()

    async def follow(self) -> None:
        async with self._follower.opened():
            ends = await self._follower.ends()
            self.close()
            self._start_empty()
            self._announce()
            async for records in read_up_to(self._follower.consumer, ends):
                self.sift(records)
                if self._latest_bytes > _MAX_UNAPPLIED_BYTES:  # until then, what was decided is never decoded
                    await self.apply()
            await self._follower.keep_reading(self.sift, then=self.apply)

    def sift(self, records: list[Record]) -> None:
        """Note the last value of each action that is, or was, with people. Nothing is decoded."""
        for record, state in self._follower.verified(filter(self._is_wanted, records)):
            action_id = _action_id(record)
            if state == _CONTEXT:
                self._file.put_context(action_id, record.value)
                continue
            self._latest_bytes -= len(self._latest.pop(action_id, None) or b"")
            if state in _WITH_PEOPLE:
                self._latest[action_id] = record.value
                self._latest_bytes += len(record.value)
            elif self._holds(action_id):
                self._latest[action_id] = None

    async def apply(self) -> None:
        latest, self._latest, self._latest_bytes = self._latest, {}, 0
        for number, (action_id, value) in enumerate(latest.items(), 1):
            left = self._remove(action_id)
            if value:
                self._add(ENVELOPE.decode(value), value)
            if left:
                self._fill(left)
            if number % _RECORDS_AT_A_TIME == 0:
                await asyncio.sleep(0)
        self._file.flush()
        if latest:
            self._announce()
        await asyncio.sleep(0)  # the next records may be fetched already, and then reading them does not yield

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    def _is_wanted(self, record: Record) -> bool:
        state, action_id = unverified_state(record.headers), _action_id(record)
        return state in _WITH_PEOPLE or state == _CONTEXT or action_id in self._latest or self._holds(action_id)

    def _holds(self, action_id: str) -> bool:
        return action_id in self.waiting or (self.unlisted.total() > 0 and self._file.has(action_id))

    def _add(self, envelope: Envelope, value: bytes) -> None:
        owner = envelope.team, envelope.agent
        share = self._shares.get(owner) or self._shares.setdefault(owner, Share(*owner))
        at, wait = envelope.history[0].at, str(envelope.waiting_for)
        request = Request(at, envelope.id, *owner, envelope.version, wait, value)
        self._mark(request)
        if share.unlisted and (not share.listed or request > share.listed[-1]):
            self._put_away(share, request)
        else:
            self._list(share, request, envelope)
            while share.size > SHARE_BYTES and len(share.listed) > 1:
                self._put_away(share, self._unlist(share, -1))
        self._fill(share)

    def _remove(self, action_id: str) -> Share | None:
        """Returns the share that held it."""
        if envelope := self.waiting.get(action_id):
            share = self._shares[envelope.team, envelope.agent]
            request = self._unlist(share, bisect_left(share.listed, (envelope.history[0].at, action_id)))
        elif self.unlisted.total() and (stored := self._file.get(action_id)):
            share, request = self._shares[stored.team, stored.agent], stored
            self._take_out(share, request)
        else:
            return None
        self._mark(request)
        return share

    def _fill(self, share: Share) -> None:
        """List those whose turn has come."""
        while share.unlisted and (request := self._file.oldest_of(share.team, share.agent)):
            if share.listed and share.size + _size_of(request) > SHARE_BYTES:
                return
            self._take_out(share, request)
            self._list(share, request, ENVELOPE.decode(request.value))
        if not share.total:
            del self._shares[share.team, share.agent]

    def _list(self, share: Share, request: Request, envelope: Envelope) -> None:
        insort(share.listed, request)
        share.size += _size_of(request)
        share.groups.put(request.id, envelope)
        self.waiting[request.id] = envelope
        if envelope.waiting_for is Wait.VETO:
            self.in_veto[request.id] = envelope

    def _unlist(self, share: Share, position: int) -> Request:
        request = share.listed.pop(position)
        share.size -= _size_of(request)
        share.groups.put(request.id, None)
        del self.waiting[request.id]
        self.in_veto.pop(request.id, None)
        return request

    def _put_away(self, share: Share, request: Request) -> None:
        self._file.put(request)
        share.unlisted += 1
        self.unlisted[request.wait] += 1

    def _take_out(self, share: Share, request: Request) -> None:
        self._file.remove(request.id)
        share.unlisted -= 1
        self.unlisted[request.wait] -= 1

    def _mark(self, request: Request) -> None:
        """Adds it to its team's fingerprint, or takes it out again."""
        mark = hashlib.blake2b(f"{request.id} {request.version}".encode(), digest_size=8)
        self._fingerprints[request.team] ^= int.from_bytes(mark.digest())


def _size_of(request: Request) -> int:
    """It is in memory twice: as it came, in case it has to make room, and decoded."""
    return 2 * len(request.value) + _BYTES_TO_DECODE


def _action_id(record: Record) -> str:
    return (record.key or b"").decode(errors="replace").removesuffix(" context")
