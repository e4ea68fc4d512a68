"""The part of a policy that concerns one type of action from one agent."""

from collections.abc import Sequence

from signoff.processors.policy import checks
from signoff.processors.policy.charges import Limit
from signoff.processors.policy.decision import Match
from signoff.processors.policy.names import Name
from signoff.processors.policy.rules import Rule
from signoff.processors.policy.variables import Case


class Plan:
    def __init__(self, name: Name, rules: Sequence[Rule], limits: Sequence[Limit], error_chance: float) -> None:
        self.effect, self.limits, self.error_chance = name.effect, limits, error_chance
        self.is_named = any(name.type in rule.spec.action for rule in rules)
        self._rules = rules
        self._has_fields = any(rule.fields for rule in rules)

    def matches(self, case: Case) -> list[Match]:
        """What the rules say; never nothing."""
        fields = case.proposal.content.get("diff", ()) if self._has_fields else ()
        unnamed = set(fields)
        matches = []
        for rule in self._rules:
            touched = [field for field in fields if rule.names(field)] if rule.fields else None
            if touched != [] and (match := rule.judge(case)):
                matches.append(match)
                unnamed.difference_update(touched or ())
        if not matches:
            return [checks.UNMATCHED]
        return [*matches, checks.unnamed_field(unnamed)] if unnamed else matches
