"""The agents and people as an admin sees them: those of signoff.yaml, of the console and of the OIDC provider."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from signoff.config.settings import Config
from signoff.processors.account_changes import untouched
from signoff.processors.directory import Standing, holds
from signoff.schemas.accounts import Kind
from signoff.schemas.control_records import Account
from signoff.schemas.teams import Reach, reach_of
from signoff.streams import last_use
from signoff.streams.control import Control

Source = Literal["signoff.yaml", "console", "oidc"]


@dataclass(frozen=True)
class Member:
    account: Account
    source: Source | None  # None if the name has never been seen, or has left the file
    standing: Standing
    roles: tuple[str, ...] = ()  # of their token
    provider_roles: tuple[str, ...] = ()  # at their last sign-in by OIDC
    misplaced: str | None = None  # why the teams leave this agent unable to propose

    @property
    def status(self) -> str:
        return "refused" if self.misplaced and self.standing == "active" else self.standing

    @property
    def all_roles(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.roles, *self.provider_roles)))

    @property
    def has_secret(self) -> bool:
        return self.source != "oidc" and (bool(self.account.secrets) or self.account.listed_until is None)


class Roster:
    """At one moment."""

    def __init__(self, config: Config, control: Control, now: int) -> None:
        self._config, self._checkpoints, self.now = config, control.checkpoints, now
        self.directory = control.snapshot.directory

    def member(self, kind: Kind, name: str) -> Member:
        config, account = self._config, self.directory.get(kind, name) or untouched(kind, name)
        provider_roles = last_use.roles_at_sign_in(self._checkpoints, name) if kind == "person" else ()
        standing = self.directory.standing(kind, name, self.now)
        source: Source | None = None
        if not account.added and name in (config.agents if kind == "agent" else config.people):
            source = "signoff.yaml"
        elif not account.added and provider_roles:
            source = "oidc"
        elif account.added or standing in ("revoked", "lost"):
            source = "console"
        if kind == "agent":
            return Member(account, source, standing, misplaced=self.directory.why_misplaced(name, config.all_teams))
        roles = self.directory.roles_of(name, config.roles_listed(name))
        return Member(account, source, standing, roles, provider_roles)

    def members(self, kind: Kind) -> list[Member]:
        names = {account.name for account in self.directory.accounts.by_key.values() if account.kind == kind}
        names.update(self._config.agents if kind == "agent" else self._config.people)
        names.update(last_use.signed_in(self._checkpoints) if kind == "person" else ())
        return [member for name in sorted(names) if (member := self.member(kind, name)).source]

    def teams_of(self, member: Member) -> set[str | None]:
        """An admin must hold their role in each of these. None stands for the whole company."""
        if member.account.kind == "agent":
            return {*self._config.all_teams.matching(member.account.name)} or {None}
        return self.teams_of_roles(member.all_roles) or {None}

    def teams_of_roles(self, roles: Iterable[str]) -> set[str | None]:
        return {role.split("/")[0] if "/" in role and self._config.teams else None for role in roles}

    def is_within(self, member: Member, reach: Reach) -> bool:
        return all(team in reach for team in self.teams_of(member))

    def administers(self, roles: Iterable[str]) -> set[str | None]:
        """The teams of which these roles make somebody an admin, or None for the company."""
        reach = reach_of(roles, ("admin",), bool(self._config.teams))
        return {None} if reach.everywhere else set(reach.teams & self._config.teams.keys())

    def given_up(self, member: Member, after: Account) -> set[str | None]:
        """What this person would stop being an admin of, now or sooner than before."""
        held = self.administers(member.all_roles) if member.standing == "active" else set()
        if after.revoked or not _outlasts(after, member.account):
            return held
        kept = self.administers((*(member.roles if after.roles is None else after.roles), *member.provider_roles))
        return set() if None in kept else held - kept

    def successors(self, member: Member, caller: str, leaving: dict[str, int]) -> set[str | None]:
        """What the others would go on administering. Of those who sign in by OIDC, only the caller is sure to."""
        covered: set[str | None] = set()
        for other in self.members("person"):
            account = other.account
            is_staying = other.standing == "active" and not holds(leaving.get(leaving_key(account), 0), self.now)
            if account.name != member.account.name and is_staying and _outlasts(account, member.account):
                covered |= self.administers(other.roles if other.has_secret else ())
                covered |= self.administers(other.provider_roles if account.name == caller else ())
        return covered


def leaving_key(account: Account) -> str:
    return f"{account.name} {account.version}"


def _outlasts(account: Account, other: Account) -> bool:
    return account.expires_at is None or (other.expires_at is not None and account.expires_at >= other.expires_at)
