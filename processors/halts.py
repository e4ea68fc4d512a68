"""Which halts bear on an action, and on a team."""

import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from signoff.schemas.control_records import Halt, Rejection, Scope
from signoff.schemas.teams import Team

_WILDCARD = re.compile(r"[*?\[\]]")


def covers(scope: Scope, agent: str, action_type: str, connector: str | None, team: str | None = None) -> bool:
    subject = {"agent": agent, "type": action_type, "connector": connector or ""}.get(scope.kind)
    return scope.team in (None, team) and (subject is None or fnmatchcase(subject, scope.name))


def blocking_halt(
    halts: Iterable[Halt], agent: str, action_type: str, connector: str | None, cleared_at: int, team: str | None = None
) -> Halt | Rejection | None:
    """The operator's refusal of a cleared action, or else the halt that holds it."""
    holding = None
    for halt in halts:
        if covers(halt.scope, agent, action_type, connector, team):
            if halt.rejection and cleared_at <= halt.rejection.at:
                return halt.rejection
            if halt.active:
                holding = halt
    return holding


def bears_on(scope: Scope, team: Team, types_of: Mapping[str, Sequence[str]]) -> bool:
    """Whether the scope's agent, type or connector could be one of this team's. `types_of` is by connector."""
    types = [pattern for connector in team.connectors for pattern in types_of.get(connector, ())]
    own = {"agent": team.agents, "type": types, "connector": team.connectors}.get(scope.kind)
    return own is None or any(_may_overlap(scope.name, each) for each in own)


def is_pattern(name: str) -> bool:
    return bool(_WILDCARD.search(name))


def _may_overlap(one: str, other: str) -> bool:
    """Whether some name could match both. Two patterns are compared only by how they start and end."""
    if not (is_pattern(one) and is_pattern(other)):
        return fnmatchcase(one, other) if is_pattern(other) else fnmatchcase(other, one)
    (start, *_, end), (other_start, *_, other_end) = _WILDCARD.split(one), _WILDCARD.split(other)
    starts_agree = start.startswith(other_start) or other_start.startswith(start)
    return starts_agree and (end.endswith(other_end) or other_end.endswith(end))
