"""The level that a past action gets under one policy, with its limits and its task kept as the gate keeps them."""

import math
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from signoff.processors.limits import Spent, spend
from signoff.processors.policy.history import PastAction
from signoff.processors.policy.policy import Policy
from signoff.processors.policy.remembering import TASKLESS_MS, earlier_of, remembered, task_of
from signoff.processors.policy.teams import TeamPolicies
from signoff.schemas.memory import Earlier, Mark, Memory
from signoff.schemas.verdict import Charge, Level


class Judged(NamedTuple):
    level: Level
    rules: list[str]
    reason: str
    charges: tuple[Charge, ...] = ()  # yet to be counted
    ceilings: tuple[Charge, ...] = ()
    task: str | None = None
    needs_memory: bool = False
    marks: tuple[str, ...] = ()
    note: Earlier | None = None

    @property
    def concerns_task(self) -> bool:
        return self.needs_memory or bool(self.marks or self.note)


class Replay:
    """Where this very policy judged an action, the record says what its limits answered.

    The count can differ from that: erased actions, earlier revisions and those before an export are not in it.
    """

    def __init__(self, policy: Policy, teams: TeamPolicies | None = None) -> None:
        self._policy, self._teams = policy, teams or TeamPolicies()
        self._spent: dict[tuple[str, str, bool], Spent] = {}
        self._numbers = count()  # for proposals that have no id
        self._tasks: dict[tuple[str | None, str, str], Memory] = {}
        self._taskless: dict[tuple[str | None, str], dict[str, tuple[int, Mark | Earlier]]] = {}

    def recall(self, action: PastAction, task: str | None) -> Memory:
        if task is not None:
            return self._tasks.get((action.team, action.proposal.agent, task), Memory())
        noted = self._taskless.get((action.team, action.proposal.agent), {})
        for name in [name for name, (at, _) in noted.items() if at + TASKLESS_MS <= _time_of(action)]:
            del noted[name]
        memory = Memory()
        for _, each in noted.values():
            memory = remembered(memory, [each]) if isinstance(each, Mark) else remembered(memory, (), each)
        return memory

    def remember(self, action: PastAction, judged: Judged) -> None:
        """Call this in the order of the actions. What was held is taken to have run only if it did."""
        if judged.level is Level.FORBIDDEN or (judged.level > Level.L1 and action.never_ran):
            return
        at, agent = _time_of(action), action.proposal.agent
        marks = [Mark(name, action.id or "", action.proposal.type, at) for name in judged.marks]
        if judged.task is not None:
            memory = self.recall(action, judged.task)
            self._tasks[action.team, agent, judged.task] = remembered(memory, marks, judged.note)
        else:
            noted = self._taskless.setdefault((action.team, agent), {})
            noted |= {f"mark {mark.name}": (at, mark) for mark in marks}
            noted |= {judged.note.id: (at, judged.note)} if judged.note else {}

    def judge(self, action: PastAction, memory: Memory | None = None) -> Judged:
        if action.is_masked:
            return Judged(Level.FORBIDDEN, list(action.rules), "It was blocked, and not stored whole.")
        verdict = action.judged_by(self._policy_for(action), memory)
        level, reason = verdict.level, verdict.reason
        if action.gate_insisted and level < Level.L3:
            level, reason = Level.L3, "The gate asked a person, whatever the policy said."
        if action.level and action.level > level and self.is_on_record(action):
            level, reason = action.level, "A limit or the gate raised it under this policy."
        is_counted = action.charged_at and not (verdict.level is Level.L2 and action.failed_review)
        charges = sorted(verdict.charges, key=lambda charge: charge.level, reverse=True) if is_counted else ()
        ceilings = verdict.ceilings if action.charged_at else ()
        status = "executed" if action.never_ran else action.status
        note = (
            earlier_of(action.id or str(next(self._numbers)), verdict.proposal, status)
            if verdict.is_remembered
            else None
        )
        task = task_of(action.proposal), verdict.needs_memory, verdict.marks, note
        return Judged(level, verdict.rules, reason, tuple(charges), ceilings, *task)

    def charge(self, action: PastAction, judged: Judged) -> Judged:
        """Call this in the order of `charged_at`."""
        counted = self._count(action, judged, judged.charges, are_ceilings=False)
        if counted.level is Level.FORBIDDEN or action.went_no_further:
            return counted
        return self._count(action, counted, judged.ceilings, are_ceilings=True)

    def _count(self, action: PastAction, judged: Judged, charges: tuple[Charge, ...], *, are_ceilings: bool) -> Judged:
        """The first limit that is spent ends the counting."""
        now = round(action.charged_at.timestamp() * 1000) if action.charged_at else 0
        for charge in charges:
            if self.is_on_record(action):  # what a ceiling refused is forbidden there, and does not come here
                is_refused = charge.limit in action.rules and not are_ceilings
                charge = replace(charge, max=-math.inf if is_refused else math.inf)
            key = charge.limit, charge.bucket, are_ceilings
            spent = spend(self._spent.get(key, []), charge, now)
            if spent is None:
                return Judged(max(judged.level, charge.level), [charge.limit, *judged.rules], charge.reason)
            if not action.was_refused:
                self._spent[key] = spent
        return judged

    def is_on_record(self, action: PastAction) -> bool:
        return action.policy_version == self._policy_for(action).version

    def _policy_for(self, action: PastAction) -> Policy:
        return self._teams.under(self._policy, action.team)


def _time_of(action: PastAction) -> int:
    return round(action.proposed_at.timestamp() * 1000) if action.proposed_at else 0
