"""A grant: with an approval, a person allows the like of an action for the rest of its task."""

from msgspec import Struct

from signoff.schemas.grant_bounds import DEFAULT_GRANT_MS, DEFAULT_USES
from signoff.schemas.memory import Like

MAX_LISTED = 200  # of each partition, so that the answer fits in a record


class GrantRequest(Struct, frozen=True):
    duration_ms: int = DEFAULT_GRANT_MS
    uses: int = DEFAULT_USES


class GrantUse(Struct, frozen=True):
    id: str  # of the grant
    given_by: str
    roles: tuple[str, ...]  # those that the giver held
    given_at: int
    action_id: str  # whose approval gave it
    use: int  # counted from 1
    uses: int


class Grant(Struct, frozen=True, kw_only=True):
    id: str
    memory: str  # the id of its task's memory
    team: str | None
    agent: str
    task: str
    type: str
    like: Like
    given_by: str
    roles: tuple[str, ...]
    given_at: int
    action_id: str
    expires_at: int
    uses: int
    used: int = 0

    def next_use(self) -> GrantUse:
        return GrantUse(self.id, self.given_by, self.roles, self.given_at, self.action_id, self.used + 1, self.uses)
