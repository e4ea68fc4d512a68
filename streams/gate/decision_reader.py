"""A gate's decisions. Those that come with a claim on a permit wait for a fresh look at the halts."""

import asyncio

from signoff.processors.gate.step import GateEvent
from signoff.schemas.messages import PermitClaim
from signoff.schemas.topics import Topic
from signoff.streams.control import Control
from signoff.streams.gate.serde import take_feedback
from signoff.streams.runtime.input_buffer import InputBuffer
from signoff.streams.runtime.lane import Lane


class DecisionReader:
    """A permit is a call, and no call starts unless a halt would have been seen. The lane goes on meanwhile."""

    def __init__(self, lane: Lane, feed: InputBuffer, control: Control) -> None:
        self._lane, self.feed, self._control = lane, feed, control
        self._held: list[GateEvent] = []
        self._must_look = asyncio.Event()
        self.offset = feed.offset  # of the first record that was not given to the gate

    def take(self, limit: int) -> list[GateEvent]:
        if not self._held:
            self._held = [*take_feedback(self._lane, Topic.DECISIONS, self.feed, self._control.snapshot, limit)]
            self._offset_after_held = self.feed.offset
            if any(isinstance(event, PermitClaim) for event in self._held):
                self._must_look.set()
        elif not self._control.is_fresh:
            self._must_look.set()
        elif not self._must_look.is_set():
            self._lane.wake()  # more may have been fetched meanwhile
        if self._must_look.is_set():
            return []
        events, self._held, self.offset = self._held, [], self._offset_after_held
        return events

    def has_given(self, end: int) -> bool:
        """Whether the gate has had every fetched record below `end`."""
        return not self._held and not (self.feed.waiting and self.feed.offset < end)

    async def keep_looking(self) -> None:
        while True:
            await self._must_look.wait()
            await self._control.refresh()
            self._must_look.clear()
            self._lane.wake()
