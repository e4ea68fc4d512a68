"""One rule, ready to judge the actions in its scope."""

import re
from copy import copy
from dataclasses import replace
from typing import Any

from signoff.processors.policy.amounts import largest_amount
from signoff.processors.policy.conditions import Condition, Undecidable
from signoff.processors.policy.decision import Match
from signoff.processors.policy.variables import Case
from signoff.schemas.policy import RuleSpec
from signoff.schemas.verdict import Level

_PLAIN_REASONS = {
    Level.L0: "lets this run",
    Level.L1: "lets this run, and lists it in the summary",
    Level.L2: "asks for a review",
    Level.L3: "asks a person",
    Level.FORBIDDEN: "forbids this",
}


class Rule:
    def __init__(self, rule_id: str, spec: RuleSpec, condition: Condition | None) -> None:
        self.id, self.spec, self.condition = rule_id, spec, condition
        self.fields = [spelling(field) for field in spec.fields]
        self.require, self._contains = spec.require, frozenset(spec.contains)
        self.amount_uses = amount_uses(spec.when)
        self.recalls = condition.recalls if condition else set()  # the variables of the task's memory that it reads
        self.only_bars_grants = not (spec.level or spec.terms or spec.require or spec.marks or self.recalls)
        level, overrides = spec.level or Level.L0, frozenset(spec.overrides)
        reason = spec.reason or f"Rule {rule_id} {_PLAIN_REASONS[level]}."
        self.match = Match(
            rule_id, level, reason, spec.safe_alternative, spec, overrides, spec.veto, adds_only=spec.level is None
        )

    def sparing(self, rule_ids: set[str]) -> "Rule":
        """This rule, without its overrides of those."""
        narrowed = copy(self)
        narrowed.match = replace(self.match, overrides=self.match.overrides - rule_ids)
        return narrowed

    def judge(self, case: Case, answer: object = None) -> Match | None:
        """A rule that fails or lacks what it requires sets no other rule aside.

        `answer` is the value of its condition, if a batch has worked that out.
        """
        match = self.match
        try:
            if self._contains and self._contains.isdisjoint(case.inspection.kinds):
                if not case.fault:
                    return None
                raise Undecidable(case.fault, cut_short=True)
            holds = answer is True or not self.condition or (answer is not False and self.condition.holds(case))
            if self.amount_uses and not (holds and match.level is Level.FORBIDDEN):
                require_readable_amounts(self.amount_uses, case)
            if not holds:
                return None
        except Undecidable as error:
            match = failure("Rule", self.id, match.level, error, self.spec)
        if self.require and (missing := ", ".join(path for path in self.require if is_blank(case.field(path)))):
            return lacking(self.id, missing)
        return match


def amount_uses(when: str | None) -> frozenset[str]:
    """The members of `risk` that a condition reads and that depend on an amount."""
    return frozenset(re.findall(r"\brisk\W{1,3}(amount|reach|score)\b", when or ""))


def require_readable_amounts(uses: frozenset[str], case: Case) -> None:
    """An amount that cannot be read may be of any size, so a condition on it is neither true nor false."""
    is_harmless = uses == {"score"} and case.risk and not case.risk.irreversibility
    _, is_sure = largest_amount(case.proposal.content)
    if not is_harmless and not is_sure:
        raise Undecidable("an amount cannot be read; give it as a number")


def failure(kind: str, name: str, level: Level, error: Undecidable, spec: RuleSpec | None = None) -> Match:
    """A failed rule asks a person. A forbidding one that ran out of budget matches, or padding would bypass it."""
    cause = f"{kind} {name} could not be evaluated: {error}."
    if level is Level.FORBIDDEN and error.cut_short:
        advice = "Propose it again in smaller, plainer parts."
        return Match(name, level, f"{cause} It may forbid this, so it counts as matched.", advice, spec, error=cause)
    return Match(name, Level.L3, cause, spec=spec, error=cause)


def lacking(rule_id: str, missing: str) -> Match:
    return Match(rule_id, Level.FORBIDDEN, f"Rule {rule_id} requires {missing}.", f"Propose it again with {missing}.")


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    if isinstance(value, dict):
        return all(map(is_blank, value.values()))
    return all(map(is_blank, value)) if isinstance(value, list) else value is None


def spelling(field: str) -> str:
    """`CloseDate`, `close_date` and Salesforce's `Close_Date__c` are one field."""
    return re.sub(r"__c$|[\s_-]", "", field.casefold())
