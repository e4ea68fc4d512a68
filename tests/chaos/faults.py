"""The faults of a run, in rounds. Those of one round strike together, so that their recoveries overlap."""

import itertools
import random
from dataclasses import dataclass
from typing import NamedTuple

GATE, EXECUTOR, COMBINED, BROKER, CLEANER = "gate", "executor", "combined", "broker", "cleaner"

# Each layout's workers, as a role and a number, in the pairs from which a round picks its gates and its executors.
LAYOUTS = {
    "separate": {GATE: [(GATE, 0), (GATE, 1)], EXECUTOR: [(EXECUTOR, 0), (EXECUTOR, 1)]},
    "combined": {EXECUTOR: [(COMBINED, 0), (COMBINED, 1)]},
    "mixed": {GATE: [(GATE, 0), (COMBINED, 0)], EXECUTOR: [(EXECUTOR, 0), (COMBINED, 1)]},
}

_SPARES_EXECUTORS = (BROKER, GATE)  # so nothing may end in doubt
_OPENING = [(CLEANER, GATE, EXECUTOR), _SPARES_EXECUTORS]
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
    layout: str
    faults: list[Fault]  # none in a restart
    began_at: float = 0
    resumed_after: float | None = None

    def count(self, role):
        return sum(fault.role == role for fault in self.faults)

    @property
    def executors_struck(self):
        return self.count(EXECUTOR) + self.count(COMBINED)

    @property
    def hardest(self):
        """What its recovery waits for longest."""
        if self.count(BROKER):
            return "with_a_broker"
        return "with_an_empty_disk" if any(fault.kind == "empty_disk" for fault in self.faults) else "workers_only"


def plan(seed, total, layouts, apart=False, single_node=False):
    """The layouts come in turn, each with about the same share of the faults."""
    draw, rounds, dealt = random.Random(seed), [], 0
    kinds = {role: itertools.cycle(names) for role, names in _KINDS.items()}
    shapes = ([(BROKER,)] if apart else _SINGLE_NODE) if single_node else (_APART if apart else _SHAPES)
    others = {BROKER: [(BROKER, number) for number in range(1 if single_node else 3)], CLEANER: [(CLEANER, 0)]}
    for shape in itertools.cycle(shapes):
        if dealt >= total:
            break
        layout = layouts[dealt * len(layouts) // total]
        if layout == "combined":
            shape = (BROKER,) if shape == _SPARES_EXECUTORS and not single_node else _for_combined_workers(shape)
        left = {role: draw.sample(each, len(each)) for role, each in (LAYOUTS[layout] | others).items()}
        faults = [Fault(*left[role].pop(), next(kinds[role]), draw.uniform(0, 0.5)) for role in shape[: total - dealt]]
        rounds.append(Round(layout, faults))
        dealt += len(faults)
    return rounds


def _for_combined_workers(shape):
    """There are two workers, and each is an executor."""
    others = [role for role in shape if role in (BROKER, CLEANER)]
    return others + [EXECUTOR] * min(2, len(shape) - len(others))
