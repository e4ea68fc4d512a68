"""The part of a policy that concerns one type of action from one agent."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from signoff.processors.policy import checks
from signoff.processors.policy.charges import Limit
from signoff.processors.policy.decision import Match
from signoff.processors.policy.names import Name, matches_any
from signoff.processors.policy.rules import Rule, spelling
from signoff.processors.policy.variables import Case
from signoff.processors.work_limit import spend

_LARGEST_CACHED = 4096  # bytes of proposal: field names are the agent's, and the cache must stay small
_LONGEST_SHOWN = 128


class Plan:
    def __init__(self, name: Name, rules: Sequence[Rule], limits: Sequence[Limit], error_chance: float) -> None:
        self.effect, self.limits, self.error_chance = name.effect, limits, error_chance
        self.is_named = any(name.type in rule.spec.action for rule in rules if rule.spec.level)
        self.rules = rules
        self._has_fields = any(rule.fields for rule in rules)
        self._names_fields = any(rule.fields for rule in rules if rule.spec.level)

    def matches(self, case: Case) -> list[Match]:
        """The matches of the rules. There is always at least one."""
        proposal = case.proposal
        diff = proposal.content.get("diff", ()) if self._has_fields else ()
        # Arguments count as changed fields too, since a connector may write them beside a harmless diff.
        unnamed = fields = frozenset((*diff, *proposal.content.get("args", ())) if diff else ())
        concerned: Callable[..., list[tuple[Rule, frozenset[str]]]] = _concerned
        if len(proposal.canonical) > _LARGEST_CACHED:
            spend(len(fields) * sum(1 + len(rule.fields) / 2 for rule in self.rules))
            concerned = _concerned.__wrapped__
        matches, is_covered = [], False
        for rule, touched in concerned(self, fields):
            if match := rule.judge(case):
                matches.append(match)
                if rule.spec.level:
                    is_covered = True
                    if touched and not match.error:
                        unnamed -= touched
        if not is_covered:
            matches.append(checks.UNMATCHED)
        elif unnamed and self._names_fields:
            field = min(unnamed)
            matches.append(checks.unnamed_field("diff" if field in diff else "args", field[:_LONGEST_SHOWN]))
        return matches


@lru_cache(maxsize=4096)
def _concerned(plan: Plan, fields: frozenset[str]) -> list[tuple[Rule, frozenset[str]]]:
    """The rules that a change to these fields can match, each with the fields that it names."""
    spellings = {field: spelling(field) for field in fields}
    touched = {rule: frozenset(f for f in fields if matches_any(rule.fields, spellings[f])) for rule in plan.rules}
    concerned = []
    for rule, own in touched.items():
        if own and rule.match.overrides:  # a rule that relaxes one field must not relax the others
            rule = rule.sparing({other.id for other, theirs in touched.items() if not theirs <= own})
        if own or not rule.fields:
            concerned.append((rule, own))
    return concerned
