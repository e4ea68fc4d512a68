"""How fast, and how many at once, one process calls one target. All its lanes share these."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable

_FIRST_BACKOFF = 0.1
_LONGEST_RETRY_AFTER = 3600
_CATCH_UP = 0.05  # a late timer does not lower the rate

Lane = Callable[[], None]  # called when a slot is free for it


class Slots:
    """`max_in_flight`, shared evenly. Each slot is held by one task."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._holders: dict[object, Lane | None] = {}  # None for a task that is about to give its slot back
        self._held: Counter[Lane | None] = Counter()
        self._waiting: dict[Lane, None] = {}

    def has_room_for(self, lane: Lane) -> bool:
        """If not, the lane is called when there is."""
        if len(self._holders) >= self._limit:
            self._waiting[lane] = None
        return len(self._holders) < self._limit

    def hold(self, task: object, lane: Lane | None) -> None:
        if task in self._holders:
            self._forget(task)
        self._holders[task] = lane
        self._held[lane] += 1

    def is_owed_to_another(self, lane: Lane) -> bool:
        held = self._held
        return any(other != lane and held[other] + held[None] < max(1, held[lane] - 1) for other in self._waiting)

    def give_back(self, task: object) -> None:
        self._forget(task)
        while self._waiting and len(self._holders) < self._limit:
            neediest = min(self._waiting, key=self._held.__getitem__)
            del self._waiting[neediest]
            neediest()

    def _forget(self, task: object) -> None:
        lane = self._holders.pop(task)
        self._held[lane] -= 1
        if not self._held[lane]:  # or a lane that has ended would be kept for ever
            del self._held[lane]


class Pace:
    """The rate limit and the back-off. While a target fails, calls try it one at a time."""

    def __init__(self, rate: float | None, max_backoff: float) -> None:
        self._interval, self._max_backoff = 1 / rate if rate else 0, max_backoff
        self._backoff = self._next_turn = self._not_before = self._failed_at = 0.0
        self._line = asyncio.Lock()

    @property
    def is_free(self) -> bool:
        return not (self._interval or self._backoff or self._not_before)

    async def turn(self, within_seconds: float) -> bool:
        try:
            async with asyncio.timeout(within_seconds), self._line:
                while wait := self._seconds_to_turn():  # a success brings the turn forward
                    await asyncio.sleep(min(wait, 0.05))
        except TimeoutError:
            return False
        return True

    def _seconds_to_turn(self) -> float:
        """Zero takes the turn."""
        now = time.monotonic()
        if (wait := max(self._next_turn, self._not_before) - now) > 0:
            return wait
        self._not_before = 0
        self._next_turn = max(self._next_turn, now - _CATCH_UP) + self._interval
        if self._backoff:
            self._next_turn = max(self._next_turn, now + self._backoff)
        return 0

    def succeeded(self) -> None:
        if self._backoff:
            self._backoff, self._next_turn = 0, time.monotonic() + self._interval

    def failed(self, started_at: float, retry_after: float) -> None:
        now = time.monotonic()
        self._not_before = max(self._not_before, now + min(retry_after, _LONGEST_RETRY_AFTER))
        if started_at >= self._failed_at:  # calls that were under way together count as one failure
            self._failed_at = now
            self._backoff = min(self._max_backoff, 2 * self._backoff or _FIRST_BACKOFF)
            self._next_turn = now + self._backoff
