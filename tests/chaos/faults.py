"""The faults of a run, in rounds. Those of one round strike together, so that their recoveries overlap."""

import itertools
import random
from dataclasses import dataclass
from typing import NamedTuple

GATE, EXECUTOR, BROKER, CLEANER = "gate", "executor", "broker", "cleaner"

_OPENING = [(CLEANER, GATE, EXECUTOR), (BROKER, GATE)]  # the second touches no executor, so nothing may end in doubt
_WORKERS = (GATE, GATE, EXECUTOR, EXECUTOR)
_SHAPES = [*_OPENING, *[_WORKERS, (BROKER, *_WORKERS), _WORKERS, (CLEANER, *_WORKERS), (BROKER, *_WORKERS)] * 2]
_APART = [(GATE,), (EXECUTOR,), (CLEANER, GATE), (EXECUTOR,), (BROKER,), (GATE,), (CLEANER, EXECUTOR)]
_SINGLE_NODE = [(BROKER, GATE), *[(BROKER,)] * 3, (BROKER, EXECUTOR), *[(BROKER,)] * 3]
_KINDS = {  # no two freezes in a row, because somebody has to take over from a frozen worker
    GATE: ("freeze", "kill", "empty_disk", "kill", "freeze", "kill", "kill", "freeze", "kill"),
    EXECUTOR: ("empty_disk", "freeze", "kill", "kill", "freeze", "kill", "kill", "freeze", "kill"),
    BROKER: ("kill",),
    CLEANER: ("compact",),
}


class Fault(NamedTuple):
    role: str
    number: int
    kind: str
    delay: float

    def __str__(self):
        return "compaction" if self.role == CLEANER else f"{self.role}_{self.kind}"


@dataclass
class Round:
    faults: list[Fault]  # none in a rolling restart
    began_at: float = 0
    resumed_after: float | None = None

    def count(self, role):
        return sum(fault.role == role for fault in self.faults)

    @property
    def hardest(self):
        """What its recovery waits for longest."""
        if self.count(BROKER):
            return "with_a_broker"
        return "with_an_empty_disk" if any(fault.kind == "empty_disk" for fault in self.faults) else "workers_only"


def plan(seed, total, apart=False, single_node=False):
    draw, rounds = random.Random(seed), []
    kinds = {role: itertools.cycle(names) for role, names in _KINDS.items()}
    shapes = ([(BROKER,)] if apart else _SINGLE_NODE) if single_node else (_APART if apart else _SHAPES)
    sizes = {GATE: 2, EXECUTOR: 2, BROKER: 1 if single_node else 3, CLEANER: 1}
    for shape in itertools.cycle(shapes):
        if total <= 0:
            break
        numbers = {role: draw.sample(range(size), size) for role, size in sizes.items()}
        faults = [Fault(role, numbers[role].pop(), next(kinds[role]), draw.uniform(0, 0.5)) for role in shape[:total]]
        rounds.append(Round(faults))
        total -= len(faults)
    return rounds
