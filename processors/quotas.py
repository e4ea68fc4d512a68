"""How fast each agent may propose."""

_BURST_SECONDS = 1.0


class Rates:
    """A token bucket for each agent. It holds a second's worth of proposals, and at least one."""

    def __init__(self) -> None:
        self._buckets: dict[str, tuple[float, float]] = {}  # how many were left, and when

    def take(self, agent: str, rate: float, now: float) -> float:
        """The seconds until the agent may propose. If it returns zero, the proposal has been counted."""
        full = max(1.0, rate * _BURST_SECONDS)
        left, at = self._buckets.get(agent, (full, now))
        left = min(full, left + (now - at) * rate)
        if left < 1:
            return (1 - left) / rate
        self._buckets[agent] = left - 1, now
        return 0
