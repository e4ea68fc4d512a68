"""Who is calling: an agent by its key, or a person by their token."""

import hashlib
from dataclasses import dataclass

from aiohttp import web

from signoff.config.settings import Config
from signoff.console.errors import Problem
from signoff.schemas.envelope import Head
from signoff.schemas.teams import Reach, reach_of
from signoff.streams.http_server import bearer_token


@dataclass(frozen=True)
class Principal:
    name: str
    is_agent: bool
    roles: tuple[str, ...] = ()
    has_teams: bool = True  # whether the deployment has any

    def reach(self, *roles: str) -> Reach:
        """Where this person holds one of these roles, or any role if none is named."""
        return reach_of(self.roles, roles or None, self.has_teams)

    def sees(self, action: Head) -> bool:
        return action.agent == self.name if self.is_agent else action.team in self.reach()


class Principals:
    def __init__(self, config: Config) -> None:
        # Looked up by hash, so that the time a lookup takes reveals nothing about a secret.
        self._by_hash = {
            _hash(key.encode()): Principal(name, is_agent=True)
            for name, agent in config.agents.items()
            for key in agent.key
        } | {
            _hash(token.encode()): Principal(
                name, is_agent=False, roles=tuple(person.roles), has_teams=bool(config.teams)
            )
            for name, person in config.people.items()
            for token in person.token
        }

    def by_secret(self, secret: bytes) -> Principal | None:
        return self._by_hash.get(_hash(secret))

    def of(self, request: web.Request) -> Principal:
        token = bearer_token(request)
        if principal := self.by_secret(token):
            return principal
        raise Problem(401, "unknown key or token" if token else "send `Authorization: Bearer` with a key or a token")


def _hash(secret: bytes) -> bytes:
    return hashlib.sha256(secret).digest()
