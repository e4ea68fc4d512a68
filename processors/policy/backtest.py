"""What a candidate policy would have done with past actions."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from signoff.processors.policy.history import PastAction
from signoff.processors.policy.policy import Policy
from signoff.schemas.verdict import Level


class Change(NamedTuple):
    id: str | None
    type: str
    before: Level
    after: Level
    rules: list[str]
    reason: str
    answer: str | None  # what a person said at the time


class Backtest:
    """`baseline` gives the levels to compare with; without one, they are those that the gate recorded."""

    def __init__(self, candidate: Policy, baseline: Policy | None = None) -> None:
        self._candidate, self._baseline = candidate, baseline
        self._before: Counter[Level] = Counter()
        self._after: Counter[Level] = Counter()
        self._changed = self._released_rejections = 0
        self._period: tuple[datetime, datetime] | None = None

    def replay(self, actions: Iterable[PastAction]) -> Iterator[Change]:
        for action in actions:
            verdict = self._candidate.classify(action.proposal, undoable=action.undoable)
            before, after = action.level, verdict.level
            if action.held_secret:
                after = Level.FORBIDDEN
            elif self._baseline:
                before = self._baseline.classify(action.proposal, undoable=action.undoable).level
            self._count(action, before, after)
            if before and before != after:
                self._changed += 1
                yield Change(
                    action.id, verdict.proposal.type, before, after, verdict.rules, verdict.reason, action.answer
                )

    def _count(self, action: PastAction, before: Level | None, after: Level) -> None:
        self._after[after] += 1
        if before:
            self._before[before] += 1
        self._released_rejections += action.answer == "rejected" and after < Level.L2
        if at := action.proposed_at:
            first, last = self._period or (at, at)
            self._period = min(first, at), max(last, at)

    def summary(self) -> dict[str, Any]:
        hours = (self._period[1] - self._period[0]).total_seconds() / 3600 if self._period else 0
        return {
            "actions": self._after.total(),
            "changed": self._changed,
            "rejected_but_would_run": self._released_rejections,
            "hours": hours or None,
            "before": _load(self._before, hours) if self._before else None,
            "after": _load(self._after, hours),
        }


def _load(levels: Counter[Level], hours: float) -> dict[str, Any]:
    return {
        "levels": {level.value: levels[level] for level in Level},
        "decisions_per_hour": levels[Level.L3] / hours if hours else None,
        "reviews_per_hour": levels[Level.L2] / hours if hours else None,
    }
