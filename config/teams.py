"""What teams and roles must agree with: each other, the agents, the connectors and the policy."""

from collections.abc import Collection, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from signoff.processors.policy import load_policy
from signoff.schemas.errors import UserError
from signoff.schemas.text_files import decoded
from signoff.schemas.yaml_loader import Document, Steps, did_you_mean

if TYPE_CHECKING:
    from signoff.config.settings import Config

BUILT_IN_ROLES = ("approver", "operator", "auditor", "admin")


def role_problem(config: "Config", role: str, named: Iterable[str] = ()) -> str | None:
    """Why this role cannot be given at run time, and the fix. `named` are those that the policies in force name."""
    given = (_split(config, each)[1] for _, each in roles_given(config))
    problem = _team_problem(config, role) or _name_problem(config, role, {*named, *given})
    return problem and ". ".join(problem)


def roles_given(config: "Config") -> Iterator[tuple[Steps, str]]:
    """Each role that the file gives to a person or to a group, and where."""
    lists: dict[Steps, list[str]] = {("people", name, "roles"): each.roles for name, each in config.people.items()}
    if oidc := config.console.oidc:
        lists |= {("console", "oidc", "roles", group): roles for group, roles in oidc.roles.items()}
    return (((*steps, index), role) for steps, roles in lists.items() for index, role in enumerate(roles))


def check_teams(config: "Config", document: Document) -> None:
    """Raise at the first mistake in a team, or in a role. With no teams, any name is a role."""
    if not config.teams:
        return
    spellings: dict[str, str] = {}
    for name, team in config.teams.items():
        if "/" in name:
            fix = "It separates a team from a role, so write `-` in its place."
            raise document.error(("teams", name), f"the team `{name}` has `/` in its name", fix, at_key=True)
        if (twin := spellings.setdefault(name.casefold(), name)) != name:
            cause = f"the teams `{twin}` and `{name}` differ only in case"
            raise document.error(("teams", name), cause, "Merge them, or rename one.", at_key=True)
        for index, connector in enumerate(team.connectors):
            if connector not in config.connectors:
                fix = f"{did_you_mean(connector, config.connectors)} A new one goes under `connectors`.".strip()
                raise document.error(("teams", name, "connectors", index), f"unknown connector `{connector}`", fix)
    _check_overlap(config, document)
    named = cache(partial(_named_by_policy, config.policy))  # read only if a role is neither built in nor declared
    for steps, role in roles_given(config):
        problem = _team_problem(config, role)
        if not problem and _name_problem(config, role, ()) and (roles := named()) is not None:
            problem = _name_problem(config, role, roles)
        if problem:
            raise document.error(steps, *problem)


def _named_by_policy(path: Path) -> Collection[str] | None:
    """None if the file does not load. Only a gate needs it, and a gate says what is wrong with it."""
    try:
        return load_policy(decoded(path.read_bytes()), str(path)).roles
    except (OSError, UnicodeError, UserError):
        return None


def _check_overlap(config: "Config", document: Document) -> None:
    """A pattern is tried as if it were a name, which shows one that another team's pattern covers."""
    places: dict[Steps, str] = {
        ("teams", name, "agents", index): pattern
        for name, team in config.teams.items()
        for index, pattern in enumerate(team.agents)
    }
    places |= {("agents", name): name for name in config.agents}
    for steps, agent in places.items():
        if len(teams := config.all_teams.matching(agent)) > 1:
            cause = f"`{agent}` matches the agents of two teams, `{teams[0]}` and `{teams[1]}`"
            fix = "An agent belongs to at most one team, so narrow the `agents` of one of them."
            raise document.error(steps, cause, fix, at_key=steps[0] == "agents")


def _split(config: "Config", role: str) -> tuple[str | None, str]:
    team, slash, name = role.partition("/")
    return (team, name) if slash and config.teams else (None, role)


def _team_problem(config: "Config", role: str) -> tuple[str, str] | None:
    team, _ = _split(config, role)
    if team is None or team in config.teams:
        return None
    fix = f"{did_you_mean(team, config.teams)} A new one goes under `teams` in the configuration."
    return f"unknown team `{team}` in the role `{role}`", fix.strip()


def _name_problem(config: "Config", role: str, named: Iterable[str]) -> tuple[str, str] | None:
    approving = config.policy_approval.approvers if config.policy_approval else ()
    known = {*BUILT_IN_ROLES, *config.roles, *approving, *named}
    name, usable = _split(config, role)[1], {each for each in known if _split(config, each)[0] is None}
    if name in usable or role in known:
        return None
    hint = did_you_mean(name, usable)
    fix = f"{hint} A role of your own must be named by a rule's `approvers`, or under `roles` in the configuration."
    return f"unknown role `{role}`", fix.strip()
