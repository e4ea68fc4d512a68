"""Whether agents can propose and people can approve, in each team."""

from collections.abc import Iterator, Sequence

from signoff.cli.doctor.results import Doubtful
from signoff.config.settings import Config
from signoff.config.teams import BUILT_IN_ROLES, roles_given
from signoff.processors.directory import Directory, holds
from signoff.schemas.teams import reach_of
from signoff.streams.clock import now_ms

_MOST_NAMED = 5


async def check(config: Config, directory: Directory) -> str:
    if found := list(doubts(config, directory, now_ms())):
        raise Doubtful("\n".join(found))
    return f"agents have keys, and somebody can approve{' in each team' if config.teams else ''}"


def doubts(config: Config, directory: Directory, now: int) -> Iterator[str]:
    """Of the agents and people that are active, whether the file lists them or an admin added them."""
    agents = [name for name in directory.agents_with(config.agents) if not directory.why_refused("agent", name, now)]
    keyless = {name for name, agent in config.agents.items() if not agent.key and not directory.get("agent", name)}
    if keyless.issuperset(agents) and not config.kafka.accept_unsigned:
        yield "no agent has a key yet, so none can propose; add one with `signoff agents add`, or under `agents`"
    approvers = reach_of(_roles_held(config, directory, now), ["approver"], bool(config.teams))
    fix = "so what waits for a person expires; add one with `signoff people add`, or under `people`"
    if not approvers:
        yield f"nobody has the role approver, {fix}"
    for name, team in config.teams.items():
        if approvers and name not in approvers:
            yield f"nobody has the role {name}/approver, {fix}"
        if not team.connectors:
            yield f"team {name} has no connector, so its actions are blocked; set teams.{name}.connectors"
        if not team.agents:
            yield f"no agent can be in team {name}; set teams.{name}.agents"
    if not config.teams and (scoped := [role for _, role in roles_given(config) if _looks_scoped(role)]):
        yield f"there are no `teams`, so {scoped[0]} is a role like any other, and reads every action"
    misplaced = {name for name in agents if directory.why_misplaced(name, config.all_teams)}
    if misplaced:
        fix = "change the `agents` of the teams, or revoke it"
        yield f"an agent that lost its team, or matches several, is refused; {fix}: {_some(sorted(misplaced))}"
    if config.teams and (strays := [name for name in agents if not (config.all_teams.of(name) or name in misplaced)]):
        yield f"an agent in no team reaches every connector, and no team's people see it: {_some(strays)}"
    if overridden := list(_overridden(config, directory, now)):
        yield f"admins have overridden these places in the file, which no longer count: {_some(overridden)}"


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + (" and others" if names[_MOST_NAMED:] else "")


def _overridden(config: Config, directory: Directory, now: int) -> Iterator[str]:
    """The places in the file that no longer count."""
    for account in directory.accounts.by_key.values():
        name, is_agent = account.name, account.kind == "agent"
        if name not in (config.agents if is_agent else config.people):
            continue
        place = f"{'agents' if is_agent else 'people'}.{name}"
        secrets = config.agents[name].key if is_agent else config.people[name].token
        if account.revoked or (account.added and not is_agent):
            yield place
            continue
        if secrets and not holds(account.listed_until, now):
            yield f"{place}.{'key' if is_agent else 'token'}"
        if not is_agent and set(directory.roles_of(name, listed := config.roles_listed(name))) != set(listed):
            yield f"{place}.roles"


def _looks_scoped(role: str) -> bool:
    return role.partition("/")[2] in BUILT_IN_ROLES


def _roles_held(config: Config, directory: Directory, now: int) -> Iterator[str]:
    added = (each.name for each in directory.accounts.by_key.values() if each.kind == "person" and each.added)
    for name in {*config.people, *added}:
        if not directory.why_refused("person", name, now):
            yield from directory.roles_of(name, config.roles_listed(name))
    if oidc := config.console.oidc:
        yield from oidc.roles_of(oidc.roles)
