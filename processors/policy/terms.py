"""Terms that satisfy two verdicts: an old policy's and a new one's, or the company's and a team's."""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from signoff.schemas.verdict import Level, Terms


class Demand(NamedTuple):
    level: Level
    terms: Terms
    keeps_seats: bool  # False where its lone `approver` is only a default, which gives way to the other's roles


@lru_cache(maxsize=1024)
def stricter_terms(one: Demand, other: Demand, timeout_ms: int) -> Terms:
    """A veto window remains only if neither demands a person outright."""
    seats = [each.terms.approvers for each in (one, other) if each.keeps_seats] or [one.terms.approvers]
    approvers = tuple((Counter(seats[0]) | Counter(seats[-1])).elements()) if all(seats) else ()
    if {one.terms.requester, other.terms.requester} == {"required", "excluded"}:  # nobody can satisfy both
        approvers = ()
    vetoes = [each.terms.veto_ms or 0 for each in (one, other) if each.level >= Level.L3]
    return Terms(
        approvers,
        other.terms.requester if one.terms.requester == "allowed" else one.terms.requester,
        timeout_ms,
        max(vetoes) if vetoes and all(vetoes) and approvers else None,
    )
