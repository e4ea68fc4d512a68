"""How many calls one process makes to one target at once. All its lanes share them."""

from collections import Counter
from collections.abc import Callable

Waiter = Callable[[], None]  # called when a slot is free for it


class Slots:
    """`max_in_flight`, shared evenly. Each slot is held by one task."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._holders: dict[object, Waiter | None] = {}  # None for a task that is about to give its slot back
        self._held: Counter[Waiter | None] = Counter()
        self._waiting: dict[Waiter, None] = {}

    def has_room_for(self, waiter: Waiter) -> bool:
        """Whether a slot is free. If none is, `waiter` is called once one is."""
        if len(self._holders) >= self._limit:
            self._waiting[waiter] = None
        return len(self._holders) < self._limit

    def hold(self, task: object, waiter: Waiter | None) -> None:
        if task in self._holders:
            self._forget(task)
        self._holders[task] = waiter
        self._held[waiter] += 1

    def is_owed_to_another(self, waiter: Waiter) -> bool:
        held = self._held
        return any(other != waiter and held[other] + held[None] < max(1, held[waiter] - 1) for other in self._waiting)

    def give_back(self, task: object) -> None:
        self._forget(task)
        while self._waiting and len(self._holders) < self._limit:
            neediest = min(self._waiting, key=self._held.__getitem__)
            del self._waiting[neediest]
            neediest()

    def _forget(self, task: object) -> None:
        waiter = self._holders.pop(task)
        self._held[waiter] -= 1
        if not self._held[waiter]:  # or a lane that has ended would be kept for ever
            del self._held[waiter]
