"""When a waiting action's deadline may fire."""

from signoff.processors.gate.deadlines import Due
from signoff.schemas.topics import Topic
from signoff.streams.clock import now_ms
from signoff.streams.gate.envelope_store import EnvelopeStore
from signoff.streams.runtime.input_buffer import InputBuffer
from signoff.streams.runtime.lane import Lane

DUE_PER_STEP = 2000


class Timers:
    """A deadline fires only once `decisions` has been read up to it, so a veto in the last second counts."""

    def __init__(self, lane: Lane, envelopes: EnvelopeStore, feedback: InputBuffer) -> None:
        self._lane, self._envelopes, self._feedback = lane, envelopes, feedback
        self._barrier: tuple[int, int] | None = None  # a time, and where `decisions` ended after it

    def seconds_to_wait(self) -> float:
        return 0.02 if self._barrier else min(60, max(0.02, (self._envelopes.next_deadline - now_ms()) / 1000))

    async def due(self, limit: int) -> list[Due]:
        tp, now = self._lane.tp(Topic.DECISIONS), now_ms()
        if self._barrier is None and self._envelopes.next_deadline <= now:
            self._barrier = now, (await self._lane.cluster.ends([tp]))[tp]
        if self._barrier is None or not await self._feedback.has_given(tp, self._barrier[1]):
            return []
        (at, _), self._barrier = self._barrier, None
        return [Due(action_id, at) for action_id in self._envelopes.take_due(at, min(limit, DUE_PER_STEP))]
