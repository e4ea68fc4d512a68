"""The preflights that one lane has under way for one target. No agent's flood leaves the others without room."""

from collections import Counter

MAX_BYTES = 64 * 1024 * 1024
MAX_OF_ONE_AGENT = 5000
_LEAST_BYTES = MAX_BYTES // 2 // MAX_OF_ONE_AGENT  # a small envelope counts as this, for its task and its objects


class PreflightBacklog:
    def __init__(self) -> None:
        self.by_offset: dict[int, tuple[str, int]] = {}  # the agent, and the bytes
        self._held: Counter[str] = Counter()
        self._free = MAX_BYTES

    def admit(self, offset: int, agent: str, size: int) -> bool:
        """An agent may hold as much as stays free, so one alone gets half."""
        size = max(size, _LEAST_BYTES)
        if self._held[agent] + size > self._free - size:
            return False
        self.by_offset[offset] = agent, size
        self._held[agent] += size
        self._free -= size
        return True

    def remove(self, offset: int) -> None:
        agent, size = self.by_offset.pop(offset)
        self._free += size
        self._held[agent] -= size
        if not self._held[agent]:
            del self._held[agent]
