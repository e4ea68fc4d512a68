"""Teams: which one an agent belongs to, and where a person's roles hold."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from fnmatch import translate
from functools import lru_cache

from msgspec import Struct

_MAX_AGENTS_REMEMBERED = 65_536
_WILDCARDS = frozenset("*?[")


class Team(Struct, frozen=True):
    agents: tuple[str, ...] = ()  # patterns
    connectors: tuple[str, ...] = ()


class Teams:
    def __init__(self, by_name: Mapping[str, Team] | None = None) -> None:
        self.by_name = by_name or {}
        self._exact: dict[str, set[str]] = defaultdict(set)  # teams, by an agent that they name in full
        self._patterns: dict[str, re.Pattern[str]] = {}
        for name, team in self.by_name.items():
            wild = {each for each in team.agents if not _WILDCARDS.isdisjoint(each)}
            for agent in set(team.agents) - wild:
                self._exact[agent].add(name)
            if wild:
                self._patterns[name] = re.compile("|".join(map(translate, wild)))
        self.matching = lru_cache(_MAX_AGENTS_REMEMBERED)(self._matching)

    def __bool__(self) -> bool:
        return bool(self.by_name)

    def of(self, agent: str) -> str | None:
        """The agent's team. Whoever admits an agent refuses one that matches several."""
        return found[0] if self.by_name and (found := self.matching(agent)) else None

    def connectors_of(self, team: str | None) -> tuple[str, ...] | None:
        """Those that its agents may reach. An agent in no team reaches all, and one of a removed team none."""
        return None if team is None else self.by_name.get(team, Team()).connectors

    def why_closed(self, team: str | None, connector: str | None) -> str | None:
        """Why an action of this team may not reach the connector. None if it may."""
        if team is None or connector in self.by_name.get(team, Team()).connectors:
            return None
        return f"team {team} no longer has connector {connector}" if team in self.by_name else f"team {team} is removed"

    def _matching(self, agent: str) -> tuple[str, ...]:
        by_pattern = {name for name, pattern in self._patterns.items() if pattern.match(agent)}
        return tuple(sorted(by_pattern.union(self._exact.get(agent, ()))))


@dataclass(frozen=True)
class Reach:
    """Where a role holds: in some teams, or everywhere. Only everywhere covers what belongs to no team."""

    teams: frozenset[str] = frozenset()
    everywhere: bool = False

    def __bool__(self) -> bool:
        return self.everywhere or bool(self.teams)

    def __contains__(self, team: str | None) -> bool:
        return self.everywhere or team in self.teams

    def narrowed(self, teams: Collection[str]) -> "Reach":
        """The part that lies in these teams, or all of it if none is named."""
        return Reach(frozenset(team for team in teams if team in self)) if teams else self


EVERYWHERE, NOWHERE = Reach(everywhere=True), Reach()


def reach_of(roles: Iterable[str], wanted: Collection[str] | None, has_teams: bool) -> Reach:
    """Where these roles give one of those wanted, or with None any role. With no teams, `/` is part of a name."""
    teams = set()
    for held in roles:
        team, role = held.split("/", 1) if has_teams and "/" in held else (None, held)
        if wanted is None or role in wanted:
            if team is None:
                return EVERYWHERE
            teams.add(team)
    return Reach(frozenset(teams))


def roles_in(roles: Iterable[str], team: str | None) -> list[str]:
    """The roles as they count for an action of this team, where `TEAM/ROLE` is `ROLE` too."""
    return list(roles) if team is None else [each for role in roles for each in (role, role.removeprefix(f"{team}/"))]
