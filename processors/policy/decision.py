"""From the rules that matched to one level, one reason and one set of terms."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from signoff.schemas.policy import RuleSpec
from signoff.schemas.verdict import Level, Terms


@dataclass(frozen=True, slots=True, eq=False)
class Match:
    """What one rule says of an action. Most are made once, when the policy loads, and compared by identity."""

    id: str  # empty where no rule spoke
    level: Level
    reason: str
    safe_alternative: str | None = None
    spec: RuleSpec | None = None  # whose terms apply
    overrides: frozenset[str] = frozenset()
    veto_ms: int | None = None
    error: str | None = None  # why the rule could not be evaluated
    adds_only: bool = False  # the rule has no level, and gives only its terms


class Conclusion(NamedTuple):
    level: Level
    rules: tuple[str, ...]  # the one that decided comes first
    reason: str
    safe_alternative: str | None
    terms: Terms
    errors: tuple[str, ...]
    marks: tuple[str, ...]


@lru_cache(maxsize=1024)
def decide(matches: tuple[Match, ...], default_timeout_ms: int) -> Conclusion:
    """Combine the matches that are not overridden. Overrides have no cycles, so at least one remains."""
    standing = standing_among(matches)
    standing.sort(key=lambda match: (match.level, not match.adds_only, match.veto_ms is None), reverse=True)
    terms = _strictest_terms(standing, default_timeout_ms)
    sound = [match for match in standing if not match.error]
    if len(sound) < len(standing) and any(match.level >= Level.L3 for match in sound):
        # A failed rule's terms must not stand in for the defaults that the others would have had.
        least = _strictest_terms(sound, default_timeout_ms)
        seats = _all_seats([list(least.approvers), list(terms.approvers)])
        terms = Terms(seats, terms.requester, min(least.timeout_ms, terms.timeout_ms))
    first = standing[0]
    alternative = next((m.safe_alternative for m in standing if m.safe_alternative and m.level == first.level), None)
    rules = tuple(dict.fromkeys(match.id for match in standing if match.id and not _decides_nothing(match)))
    marks = tuple(dict.fromkeys(mark for match in standing if match.spec for mark in match.spec.marks))
    errors = tuple(match.error for match in matches if match.error)
    return Conclusion(first.level, rules, first.reason, alternative, terms, errors, marks)


def standing_among(matches: Sequence[Match]) -> list[Match]:
    set_aside = {rule_id for match in matches for rule_id in match.overrides}
    return [match for match in matches if match.id not in set_aside]


def _decides_nothing(match: Match) -> bool:
    """It only marks the task, or bars a grant."""
    return match.adds_only and match.spec is not None and not (match.spec.terms or match.spec.require)


def _strictest_terms(standing: list[Match], default_timeout_ms: int) -> Terms:
    """The strictest value of each term, among the rules that set it."""
    specs = [match.spec for match in standing if match.spec]
    approvers = _all_seats([spec.approvers for spec in specs if spec.approvers is not None])
    demands = {spec.requester for spec in specs}
    if {"required", "excluded"} <= demands:  # nobody can satisfy both
        approvers = ()
    vetoes = [match.veto_ms or 0 for match in standing if match.level >= Level.L3]
    return Terms(
        approvers=approvers,
        requester="excluded" if "excluded" in demands else "required" if "required" in demands else "allowed",
        timeout_ms=min((spec.timeout for spec in specs if spec.timeout), default=default_timeout_ms),
        veto_ms=max(vetoes) if vetoes and all(vetoes) and approvers else None,
    )


def _all_seats(demands: list[list[str]]) -> tuple[str, ...]:
    if not demands:
        return Terms().approvers
    seats: Counter[str] = Counter()
    for roles in demands:
        seats |= Counter(roles)
    return tuple(seats.elements()) if all(demands) else ()
