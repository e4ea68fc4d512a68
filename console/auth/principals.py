"""Who is calling: an agent by its key, or a person by their token."""

from dataclasses import dataclass, field

from aiohttp import web

from signoff.config.settings import Config
from signoff.console.errors import Problem
from signoff.processors.directory import holds
from signoff.schemas.accounts import Kind, hash_of
from signoff.schemas.envelope import Head
from signoff.schemas.teams import Reach, reach_of
from signoff.streams.clock import now_ms
from signoff.streams.control import Control
from signoff.streams.http_server import bearer_token

MAX_SECONDS_BEHIND = 10  # a console that has not read `control` for longer admits nobody


@dataclass(frozen=True)
class Principal:
    name: str
    is_agent: bool
    roles: tuple[str, ...] = ()
    has_teams: bool = True  # whether the deployment has any
    until: int | None = field(default=None, compare=False)  # when the secret that they showed stops working

    @property
    def kind(self) -> Kind:
        return "agent" if self.is_agent else "person"

    def reach(self, *roles: str) -> Reach:
        """Where this person holds one of these roles, or any role if none is named."""
        return reach_of(self.roles, roles or None, self.has_teams)

    def sees(self, action: Head) -> bool:
        return action.agent == self.name if self.is_agent else action.team in self.reach()


class Principals:
    def __init__(self, config: Config, control: Control) -> None:
        self._config, self._control = config, control
        # Looked up by hash, so that the time a lookup takes reveals nothing about a secret.
        self._listed: dict[str, tuple[Kind, str]] = {}
        for name, agent in config.agents.items():
            self._listed |= {hash_of(key.encode()): ("agent", name) for key in agent.key}
        for name, person in config.people.items():
            self._listed |= {hash_of(token.encode()): ("person", name) for token in person.token}

    def of(self, request: web.Request) -> Principal:
        token = bearer_token(request)
        if principal := self.by_secret(token):
            return principal
        if not token:
            raise Problem(401, "send `Authorization: Bearer` with a key or a token")
        raise Problem(401, "unknown key or token; it may have been revoked or rotated, or have expired")

    def require_current(self) -> None:
        if self._control.seconds_behind > MAX_SECONDS_BEHIND:
            why = self._control.snapshot.loss or "Kafka does not answer"
            raise Problem(503, f"the console cannot tell whether this caller was revoked: {why}")

    def by_secret(self, secret: bytes) -> Principal | None:
        return self.by_hash(hash_of(secret))

    def by_hash(self, hashed: str) -> Principal | None:
        directory, now = self._control.snapshot.directory, now_ms()
        if account := directory.accounts.by_hash.get(hashed):
            kind, name = account.kind, account.name
            until = next(secret.until for secret in account.secrets if secret.hash == hashed)
            if not account.added and name not in (self._config.agents if kind == "agent" else self._config.people):
                return None
        elif hashed in self._listed:
            kind, name = self._listed[hashed]
            until = account.listed_until if (account := directory.get(kind, name)) else None
        else:
            return None
        if not holds(until, now) or directory.standing(kind, name, now) != "active":
            return None
        roles = self.roles_of(name) if kind == "person" else ()
        return Principal(name, kind == "agent", roles, bool(self._config.teams), until)

    def by_provider(self, name: str, roles: tuple[str, ...]) -> Principal | None:
        """A person who signed in by OIDC, with the roles that their groups give."""
        is_active = self._control.snapshot.directory.standing("person", name, now_ms()) == "active"
        return Principal(name, False, roles, bool(self._config.teams)) if roles and is_active else None

    def hashes_of(self, person: str) -> list[str]:
        """Of each token that the person has, or had."""
        account, listed = self._control.snapshot.directory.get("person", person), self._config.people.get(person)
        made = [secret.hash for secret in account.secrets] if account else []
        return made + [hash_of(token.encode()) for token in (listed.token if listed else ())]

    def roles_of(self, person: str) -> tuple[str, ...]:
        """Those that their token has. A role in a team that was removed is dropped, so that it never becomes bare."""
        teams, listed = self._config.teams, self._config.roles_listed(person)
        roles = self._control.snapshot.directory.roles_of(person, listed)
        return tuple(role for role in roles if role in listed or "/" not in role or role.split("/")[0] in teams)
