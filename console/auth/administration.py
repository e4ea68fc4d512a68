"""Storing an admin's change to an account, so that it holds whatever other consoles do at the same moment."""

from collections.abc import Callable

from msgspec.structs import replace

from signoff.console.api.routing import Call
from signoff.console.auth.roster import Member, Roster, leaving_key
from signoff.console.errors import Problem
from signoff.schemas.accounts import Kind
from signoff.schemas.control_records import LEAVING, Account, Leaving
from signoff.streams.clock import now_ms

_ATTEMPTS = 20
_LEAVING_MS = 60_000  # far longer than a write may take

Edit = Callable[[Roster, Member], Account]


async def current_roster(call: Call) -> Roster:
    await call.console.control.refresh()
    call.console.sessions.require_still(call.request, call.principal)
    return Roster(call.console.config, call.console.control, now_ms())


async def store(call: Call, kind: Kind, name: str, edit: Edit) -> Member:
    """`edit` returns the account's next version, or the same one. It is asked again if another change came first."""
    console = call.console
    for _ in range(_ATTEMPTS):
        roster = await current_roster(call)
        if loss := console.control.snapshot.loss:
            raise Problem(503, f"agents and people cannot be changed now: {loss}")
        member = roster.member(kind, name)
        if (after := edit(roster, member)) is member.account:
            return member
        if member.standing == "lost":
            raise Problem(409, roster.directory.why_refused(kind, name, roster.now) or "")
        after = replace(after, team=_team_told(roster, member, after))
        if await _may_leave(call, roster, member, after) and await console.control.swap(after):
            return Roster(console.config, console.control, now_ms()).member(kind, name)
    raise Problem(503, f"other admins keep changing {kind} {name}; try again")


def _team_told(roster: Roster, member: Member, after: Account) -> str | None:
    """The team whose people may read of the change: the only one that it concerns."""
    if after.kind == "agent":
        teams = roster.teams_of(member)
        return (teams.pop() if len(teams) == 1 else None) or member.account.team  # a misplaced agent keeps its last
    teams = roster.teams_of_roles((*member.all_roles, *(after.roles or ())))
    return teams.pop() if len(teams) == 1 else None


async def _may_leave(call: Call, roster: Roster, member: Member, after: Account) -> bool:
    """Refuses to remove the last admin. False if another console has meanwhile begun to remove one."""
    if not (given_up := roster.given_up(member, after)):
        return True
    control, now, caller = call.console.control, roster.now, call.principal.name
    earlier = control.snapshot.get(LEAVING, Leaving) or Leaving({}, version=0, at=0, by="")
    covered = roster.successors(member, caller, earlier.until)
    if None not in covered and (orphaned := given_up - covered):
        where = "" if None in orphaned else f" of team {min(map(str, orphaned))}"
        raise Problem(409, f"{after.name} is the last admin{where}; first make another, with no expiry")
    until = {key: at for key, at in earlier.until.items() if at > now}
    until[leaving_key(member.account)] = now + _LEAVING_MS
    return await control.swap(Leaving(until, version=earlier.version + 1, at=now, by=caller))
