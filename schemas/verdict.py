"""What the policy says of a proposal."""

from enum import StrEnum
from typing import Literal

from msgspec import Struct

from signoff.schemas.memory import Like, Mark
from signoff.schemas.proposal import Proposal

DEFAULT_TIMEOUT_MS = 24 * 3600 * 1000


class Level(StrEnum):
    """The values sort from mildest to strictest, so `max` picks the strictest."""

    L0 = "L0"
    L1 = "L1"
    L2 = "L2"
    L3 = "L3"
    FORBIDDEN = "forbidden"


class Finding(Struct, frozen=True):
    kind: str
    path: str


class Risk(Struct, frozen=True):
    """Irreversibility × reach × chance of error."""

    irreversibility: float
    reach: float
    error_chance: float
    score: float
    undoable: bool = False  # by the connector
    records: int = 1
    recipients: int = 0
    amount: float = 0.0


class Terms(Struct, frozen=True):
    """What it takes for people to clear an action, should it come to them."""

    approvers: tuple[str, ...] = ("approver",)  # one person for each role; none means that nobody may approve
    requester: Literal["allowed", "required", "excluded"] = "allowed"
    timeout_ms: int = DEFAULT_TIMEOUT_MS
    veto_ms: int | None = None  # runs after this long unless a person stops it


class Charge(Struct, frozen=True):
    """What an action would take from a limit's budget: from its `max` if it ran with no person, or from its ceiling."""

    limit: str
    bucket: str
    amount: float
    max: float
    window_ms: int
    level: Level  # where the action goes when the budget is spent
    reason: str
    binds: bool = False  # the company's forbidding `max`, which a person whom only a team asks for does not lift


class Share(Struct, frozen=True):
    """What a budget has granted. The budget keeps only sums, so this has all that it takes to give the share back."""

    id: str
    limit: str
    budget: str
    is_ceiling: bool
    amount: float
    max: float
    window_ms: int
    at: int
    slice_ended: int
    resets: int
    binds: bool = False  # as its charge does, so it stays when people are asked

    @property
    def counts_until(self) -> int:
        return self.slice_ended + self.window_ms


class Clearing(Struct, frozen=True):
    """Who has cleared an action, and why. It takes effect once every ceiling has counted the action."""

    event: str
    actor: str
    reason: str


class LimitState(Struct):
    """Where an action stands with the limits that it matches."""

    ceilings: tuple[Charge, ...] = ()
    looked_at: tuple[str, ...] = ()  # the ceilings that were asked for room before anybody judged it
    question: int = 0  # the number of the last one that it put to a limit, in any revision
    clearing: Clearing | None = None
    held: tuple[Share, ...] = ()  # these may still come back
    kept: tuple[str, ...] = ()  # the ids of those that never will


class Verdict(Struct):
    proposal: Proposal  # as it may be stored: with its secrets masked
    level: Level
    rules: list[str]
    reason: str
    safe_alternative: str | None = None
    terms: Terms = Terms()
    charges: tuple[Charge, ...] = ()
    findings: tuple[Finding, ...] = ()
    risk: Risk | None = None
    errors: tuple[str, ...] = ()  # why each rule or limit could not be evaluated; safe to log
    ceilings: tuple[Charge, ...] = ()  # these count it whoever clears it
    marks: tuple[str, ...] = ()  # those that it puts on its task, if it runs
    needs_memory: bool = False  # it was judged without the task's memory, which could change it: nothing may run on it
    is_remembered: bool = False  # some condition reads earlier actions, so this one is to be noted
    like: Like | None = None  # what a grant would cover; None unless it is grantable
    caused_by: tuple[Mark, ...] = ()  # the marks for which it is held
    grant_charges: tuple[Charge, ...] = ()  # what it takes from its limits if a grant clears it
