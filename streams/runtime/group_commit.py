"""What the many tasks of a reviewer's lane send, committed in batches."""

from collections.abc import Callable

import msgspec

from signoff.schemas.topics import Topic
from signoff.streams.clock import wait_at_most
from signoff.streams.runtime.lane import Lane


class GroupCommit:
    def __init__(self, lane: Lane) -> None:
        self._lane, self._output = lane, lane.output()
        self._afterwards: list[Callable[[], None]] = []

    def send(self, topic: Topic, key: bytes, value: msgspec.Struct) -> None:
        self._output.add(topic, key, msgspec.json.encode(value))
        self._lane.wake.set()

    def after_commit(self, count: Callable[[], None]) -> None:
        self._afterwards.append(count)

    async def run(self) -> None:
        while True:
            await wait_at_most(self._lane.wake, 60)
            if self._output.batches:
                output, afterwards = self._output, self._afterwards
                self._output, self._afterwards = self._lane.output(), []
                await self._lane.commit(output, {})
                for count in afterwards:
                    count()
