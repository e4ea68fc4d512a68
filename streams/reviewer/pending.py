"""The actions of one partition that wait for the reviewer. `pending-approval` is the queue, so no offset is kept."""

import asyncio
from collections import OrderedDict
from typing import NamedTuple

from signoff.schemas.envelope import Envelope, Wait
from signoff.schemas.serde.codec import CONTEXT, ENVELOPE
from signoff.schemas.signing import unverified_state
from signoff.schemas.topics import Topic
from signoff.streams.kafka.cluster import Record
from signoff.streams.kafka.follower import Follower
from signoff.streams.runtime.lane import Lane

_REVIEWER, _CONTEXT = Wait.REVIEWER.encode(), b"context"


class Turn(NamedTuple):
    """One wait of one revision. A replay writes its envelope again, and must not start a second review."""

    id: str
    digest: str
    due_at: int


class PendingReviews:
    def __init__(self, lane: Lane) -> None:
        self._follower = Follower(lane.cluster, Topic.PENDING, lane.partition)
        self.current = self._follower.current
        self.turns: dict[str, Turn] = {}  # oldest first
        self._unasked = OrderedDict[str, None]()  # a dict gets slower with each key taken from its front
        self._values: dict[str, bytes] = {}  # envelopes and contexts, by their record's key
        self._arrived = asyncio.Event()

    async def next(self) -> Turn:
        while not self._unasked:
            self._arrived.clear()
            await self._arrived.wait()
        action_id, _ = self._unasked.popitem(last=False)
        return self.turns[action_id]

    def is_current(self, turn: Turn) -> bool:
        return self.turns.get(turn.id) == turn

    def ask_again(self, turn: Turn) -> None:
        if self.is_current(turn):
            self._unasked[turn.id] = None
            self._arrived.set()

    def read(self, turn: Turn) -> tuple[Envelope, str | None]:
        """The envelope and its context."""
        context = self._values.get(f"{turn.id} context")
        return ENVELOPE.decode(self._values[turn.id]), CONTEXT.decode(context).context if context else None

    async def follow(self) -> None:
        await self._follower.follow(self._accept)

    def _is_wanted(self, record: Record) -> bool:
        key = (record.key or b"").decode(errors="replace")
        return unverified_state(record.headers) in (_REVIEWER, _CONTEXT) or key in self._values

    def _accept(self, records: list[Record]) -> None:
        for record, state in self._follower.verified(filter(self._is_wanted, records)):
            key = record.key.decode()
            if record.value and state in (_REVIEWER, _CONTEXT):
                self._values[key] = record.value
                if state == _REVIEWER:
                    self._note(ENVELOPE.decode(record.value))
            else:
                for held in (self._values, self.turns, self._unasked):
                    held.pop(key, None)

    def _note(self, envelope: Envelope) -> None:
        if not self.is_current(turn := Turn(envelope.id, envelope.digest, envelope.expires_at or 0)):
            self.turns.pop(turn.id, None)
            self.turns[turn.id] = turn
            self.ask_again(turn)
