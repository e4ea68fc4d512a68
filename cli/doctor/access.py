"""Whether agents can propose and people can approve, in each team."""

from collections.abc import Iterator

from signoff.cli.doctor.results import Doubtful
from signoff.config.settings import Config
from signoff.config.teams import BUILT_IN_ROLES, roles_given
from signoff.processors.directory import Directory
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
    if config.teams and (strays := [name for name in agents if config.all_teams.of(name) is None]):
        named = ", ".join(strays[:_MOST_NAMED]) + (" and others" if strays[_MOST_NAMED:] else "")
        yield f"an agent in no team reaches every connector, and no team's people see it: {named}"


def _looks_scoped(role: str) -> bool:
    return role.partition("/")[2] in BUILT_IN_ROLES


def _roles_held(config: Config, directory: Directory, now: int) -> Iterator[str]:
    added = (each.name for each in directory.accounts.by_key.values() if each.kind == "person" and each.added)
    for name in {*config.people, *added}:
        if not directory.why_refused("person", name, now):
            account = directory.get("person", name)
            yield from account.roles if account and account.roles is not None else config.people[name].roles
    if oidc := config.console.oidc:
        yield from oidc.roles_of(oidc.roles)
