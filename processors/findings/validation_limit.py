"""A bound on the slow checks that one proposal can ask for."""

from collections.abc import Callable
from dataclasses import dataclass

from signoff.processors import work_limit

MAX_VALIDATIONS = 256


@dataclass(slots=True)
class ValidationLimit:
    left: int = MAX_VALIDATIONS

    def spend(self, steps: float) -> bool:
        """`steps`: what the check would cost of the proposal's work."""
        self.left -= 1
        if self.left >= 0:
            work_limit.spend(steps)
        return self.left >= 0

    def confirms(self, is_valid: Callable[[str], bool], candidate: str, steps: float = 20) -> bool:
        """Once the budget is spent every candidate counts, so near-misses cannot hide a real one behind them."""
        return not self.spend(steps) or is_valid(candidate)
