"""A bound on the slow checks that one proposal can ask for."""

from collections.abc import Callable
from dataclasses import dataclass

MAX_VALIDATIONS = 256


@dataclass(slots=True)
class Budget:
    left: int = MAX_VALIDATIONS

    def spend(self) -> bool:
        self.left -= 1
        return self.left >= 0

    def confirms(self, is_valid: Callable[[str], bool], candidate: str) -> bool:
        """Once the budget is spent every candidate counts, so near-misses cannot hide a real one behind them."""
        return not self.spend() or is_valid(candidate)
