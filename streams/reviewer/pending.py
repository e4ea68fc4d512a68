"""The actions of one partition that wait for the reviewer. `pending-approval` is the queue, so no offset is kept."""

import asyncio
from collections import OrderedDict
from typing import NamedTuple

from signoff.schemas.envelope import Envelope, Wait
from signoff.schemas.serde.codec import ENVELOPE
from signoff.schemas.signing import unverified_state
from signoff.schemas.topics import Topic
from signoff.streams.kafka.cluster import Record
from signoff.streams.kafka.follower import Follower
from signoff.streams.reviewer.contexts import Contexts
from signoff.streams.runtime.lane import Lane

_REVIEWER, _CONTEXT = Wait.REVIEWER.encode(), b"context"


class Turn(NamedTuple):
    """One wait of one revision. A replay writes its envelope again, and must not start a second review."""

    id: str
    agent: str
    digest: str
    due_at: int


class FairQueue:
    """Action ids. Agents take turns, so that one agent's flood does not make the others' reviews overdue."""

    def __init__(self) -> None:
        # A dict gets slower with each key taken from its front, and an OrderedDict does not.
        self._lines = OrderedDict[str, OrderedDict[str, None]]()

    def __bool__(self) -> bool:
        return bool(self._lines)

    def add(self, agent: str, action_id: str) -> None:
        self._lines.setdefault(agent, OrderedDict())[action_id] = None

    def discard(self, agent: str, action_id: str) -> None:
        if line := self._lines.get(agent):
            line.pop(action_id, None)
            if not line:
                del self._lines[agent]

    def take(self) -> str:
        agent, line = self._lines.popitem(last=False)
        action_id, _ = line.popitem(last=False)
        if line:
            self._lines[agent] = line
        return action_id


class PendingReviews:
    def __init__(self, lane: Lane) -> None:
        self._follower = Follower(lane.cluster, Topic.PENDING, lane.partition)
        self._contexts = Contexts(lane.cluster, lane.partition)
        self.current = self._follower.current
        self.turns: dict[str, Turn] = {}  # oldest first
        self._unasked = FairQueue()
        self._envelopes: dict[str, bytes] = {}
        self._arrived = asyncio.Event()

    async def next(self) -> Turn:
        while not self._unasked:
            self._arrived.clear()
            await self._arrived.wait()
        return self.turns[self._unasked.take()]

    def is_current(self, turn: Turn) -> bool:
        return self.turns.get(turn.id) == turn

    def ask_again(self, turn: Turn) -> None:
        if self.is_current(turn):
            self._unasked.add(turn.agent, turn.id)
            self._arrived.set()

    async def read(self, turn: Turn) -> tuple[Envelope, str | None]:
        """The envelope and its context."""
        envelope = ENVELOPE.decode(self._envelopes[turn.id])
        return envelope, await self._contexts.read(f"{turn.id} context")

    async def follow(self) -> None:
        await self._follower.follow(self._accept)

    def _is_wanted(self, record: Record) -> bool:
        key = (record.key or b"").decode(errors="replace")
        is_held = key in self._envelopes or key in self._contexts
        return is_held or unverified_state(record.headers) in (_REVIEWER, _CONTEXT)

    def _accept(self, records: list[Record]) -> None:
        for record, state in self._follower.verified(filter(self._is_wanted, records)):
            key = record.key.decode()
            if record.value and state == _CONTEXT:
                self._contexts.keep(key, record)
            elif record.value and state == _REVIEWER:
                self._envelopes[key] = record.value
                self._note(ENVELOPE.decode(record.value))
            else:
                self._contexts.drop(key)
                self._envelopes.pop(key, None)
                self._end_turn(key)

    def _note(self, envelope: Envelope) -> None:
        if not self.is_current(turn := Turn(envelope.id, envelope.agent, envelope.digest, envelope.expires_at or 0)):
            self._end_turn(turn.id)
            self.turns[turn.id] = turn
            self.ask_again(turn)

    def _end_turn(self, action_id: str) -> None:
        if turn := self.turns.pop(action_id, None):
            self._unasked.discard(turn.agent, action_id)
