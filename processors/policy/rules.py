"""One rule, ready to judge the actions in its scope."""

import re
from copy import copy
from dataclasses import replace
from typing import Any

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
        reason = spec.reason or f"Rule {rule_id} {_PLAIN_REASONS[spec.level]}."
        self.match = Match(
            rule_id, spec.level, reason, spec.safe_alternative, spec, frozenset(spec.overrides), spec.veto
        )

    def sparing(self, rule_ids: set[str]) -> "Rule":
        """This rule, without its overrides of those."""
        narrowed = copy(self)
        narrowed.match = replace(self.match, overrides=self.match.overrides - rule_ids)
        return narrowed

    def judge(self, case: Case) -> Match | None:
        """A rule that fails or lacks what it requires sets no other rule aside."""
        if self._contains and self._contains.isdisjoint(case.inspection.kinds):
            return None
        match = self.match
        try:
            if self.condition and not self.condition.holds(case):
                return None
        except Undecidable as error:
            match = Match(self.id, Level.L3, f"Rule {self.id} could not be evaluated: {error}.", spec=self.spec)
        if self.require and (missing := ", ".join(path for path in self.require if is_blank(case.field(path)))):
            advice = f"Propose it again with {missing}."
            return Match(self.id, Level.FORBIDDEN, f"Rule {self.id} requires {missing}.", advice)
        return match


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    if isinstance(value, dict):
        return all(map(is_blank, value.values()))
    return all(map(is_blank, value)) if isinstance(value, list) else value is None


def spelling(field: str) -> str:
    """`CloseDate`, `close_date` and Salesforce's `Close_Date__c` are one field."""
    return re.sub(r"__c$|[\s_-]", "", field.casefold())
