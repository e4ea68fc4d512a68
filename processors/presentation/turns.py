"""A fair order across agents, so that one agent's flood does not bury another's request."""

from collections import Counter
from collections.abc import Iterable
from typing import Protocol, TypeVar


class _OfAnAgent(Protocol):
    @property
    def agent(self) -> str: ...


T = TypeVar("T", bound=_OfAnAgent)


def in_turns(items: Iterable[T], per_turn: int) -> list[T]:
    """Every agent's first `per_turn` items, then every agent's next, and so on. Within a turn the order is kept."""
    taken = Counter[str]()

    def turn_of(item: T) -> int:
        taken[item.agent] += 1
        return (taken[item.agent] - 1) // per_turn

    turns = [(turn_of(item), position, item) for position, item in enumerate(items)]
    return [item for _, _, item in sorted(turns)]
