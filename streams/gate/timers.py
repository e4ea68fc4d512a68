"""When a waiting action's deadline may fire."""

import asyncio

from signoff.processors.gate.deadlines import Due
from signoff.streams.clock import now_ms, wait_at_most
from signoff.streams.gate.decision_reader import DecisionReader
from signoff.streams.gate.envelope_store import EnvelopeStore
from signoff.streams.runtime.lane import Lane

DUE_PER_STEP = 2000
_SOONEST_SECONDS, _LATEST_SECONDS = 0.02, 60


class Timers:
    """A deadline fires only once `decisions` has been read up to it, so a veto in the last second counts."""

    def __init__(self, lane: Lane, envelopes: EnvelopeStore, decisions: DecisionReader) -> None:
        self._lane, self._envelopes, self._decisions = lane, envelopes, decisions
        self._barrier: tuple[int, int] | None = None  # a time, and where `decisions` ended after it
        self._waits_for, self._changed = 0, asyncio.Event()

    def due(self, limit: int) -> list[Due]:
        if self._barrier is None or limit <= 0 or not self._decisions.has_given(self._barrier[1]):
            return []
        (at, _), self._barrier = self._barrier, None
        return [Due(action_id, at) for action_id in self._envelopes.take_due(at, min(limit, DUE_PER_STEP))]

    def notice_new_deadlines(self) -> None:
        if self._envelopes.next_deadline < self._waits_for:
            self._changed.set()

    async def keep_time(self) -> None:
        feed = self._decisions.feed
        while True:
            self._waits_for, now = self._envelopes.next_deadline, now_ms()
            if self._barrier is None and self._waits_for <= now:
                end = (await self._lane.cluster.ends([feed.tp]))[feed.tp]
                while not await feed.has_fetched(end):
                    await asyncio.sleep(_SOONEST_SECONDS)
                self._barrier = now, end
            if self._barrier:
                self._lane.wake()
            await wait_at_most(
                self._changed, min(_LATEST_SECONDS, max(_SOONEST_SECONDS, (self._waits_for - now) / 1000))
            )
