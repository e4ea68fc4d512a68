"""How fast, and how many at once, one process calls one target. All its lanes share these."""

import asyncio
import time
from weakref import WeakSet

_FIRST_BACKOFF = 0.1
_LONGEST_RETRY_AFTER = 3600
_CATCH_UP = 0.05  # a late timer does not lower the rate
_LOOK_AGAIN = 0.05  # a success brings a turn forward


class RateLimiter:
    """The rate limit and the back-off. While a target fails, callers try it one at a time, in rounds."""

    def __init__(self, rate: float | None, max_backoff: float) -> None:
        self._interval, self._max_backoff = 1 / rate if rate else 0, max_backoff
        self._backoff = self._next_turn = self._not_before = self._failed_at = 0.0
        self._line, self._next_round = asyncio.Lock(), asyncio.Lock()
        self._waiting: set[object] = set()
        self._tried: WeakSet[object] = WeakSet()  # the tasks that have had their turn in this round

    @property
    def is_free(self) -> bool:
        return not (self._interval or self._backoff or self._not_before)

    @property
    def is_limited(self) -> bool:
        """Whether the configured rate, or the target itself, is holding calls back."""
        return bool(self._interval) or self._not_before > time.monotonic()

    @property
    def is_backing_off(self) -> bool:
        return bool(self._backoff)

    def rest_after(self, failures: int) -> float:
        return min(self._max_backoff, _FIRST_BACKOFF * 2.0 ** min(failures - 1, 30))

    async def turn(self, within_seconds: float) -> bool:
        """Wait for a turn to call. Those who have not tried go first, so one failing action cannot take every turn."""
        task = asyncio.current_task()
        line = self._next_round if task in self._tried else self._line

        def gives_way() -> bool:
            return task in self._tried and any(other not in self._tried for other in self._waiting)

        self._waiting.add(task)
        try:
            async with asyncio.timeout(within_seconds), line:
                while wait := _LOOK_AGAIN if gives_way() else self._seconds_to_turn():
                    await asyncio.sleep(min(wait, _LOOK_AGAIN))
        except TimeoutError:
            return False
        finally:
            self._waiting.remove(task)
        if task in self._tried:
            self._tried.clear()
        if self._backoff:
            self._tried.add(task)
        return True

    def _seconds_to_turn(self) -> float:
        """How long to wait for a turn. If it returns zero, the caller has taken the turn."""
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
            self._tried.clear()

    def failed(self, started_at: float, retry_after: float) -> None:
        now = time.monotonic()
        self._not_before = max(self._not_before, now + min(retry_after, _LONGEST_RETRY_AFTER))
        if started_at >= self._failed_at:  # calls that were under way together count as one failure
            self._failed_at = now
            self._backoff = min(self._max_backoff, 2 * self._backoff or _FIRST_BACKOFF)
            self._next_turn = max(self._next_turn, now + self._backoff)
