"""The settings that every worker follows on the `control` topic."""

from typing import Literal

from msgspec import Struct

OPERATIONS = "signoff operations"  # the agent of their envelopes; no real agent's name has a space


class Setting(Struct, tag=True, kw_only=True):
    version: int  # only rises, so an old record that is written again changes nothing
    at: int
    by: str


class Layout(Setting):
    partitions: int


class PolicyText(Setting):
    policy_version: str
    name: str
    text: str


class Scope(Struct, frozen=True):
    kind: Literal["all", "agent", "type", "connector"] = "all"
    name: str = ""

    def __str__(self) -> str:
        return "everything" if self.kind == "all" else f"{self.kind} {self.name}"


class Rejection(Struct):
    """An operator refused what a halt was holding: whatever was cleared up to `at`."""

    at: int
    by: str
    reason: str


class Halt(Setting):
    scope: Scope
    active: bool
    reason: str
    rejection: Rejection | None = None


class Reseal(Setting):
    """An operator accepted what lies below these offsets, by `TOPIC PARTITION`, whoever wrote it."""

    ends: dict[str, int]
    reason: str


class ReviewerService(Setting):
    """While the AI reviewer is out of service, L2 goes to people."""

    in_service: bool
    reason: str


class Agents(Setting):
    """Who may propose, by the configuration of the gate that started last."""

    names: list[str]
    accept_unsigned: bool


class People(Setting):
    """Who may vote, by the configuration of the console that started last."""

    roles: dict[str, list[str]]
    provider_roles: list[str]  # those that sign-in by OpenID Connect can give
    demoted_at: dict[str, int]  # when somebody was last removed, or lost a role

    def roles_of(self, person: str, voted_at: int) -> set[str]:
        """The roles that still back a vote. Only the provider knows who is in its groups, so those are believed."""
        is_believed = voted_at > self.demoted_at.get(person, 0)
        return {*self.roles.get(person, ()), *(self.provider_roles if is_believed else ())}


class Registered(Setting):
    """What a schema registry calls the schemas that we write."""

    url: str
    framing: str
    names: dict[str, str]  # by single-object header; both in hex


REGISTERED = "registered"
AnySetting = Layout | PolicyText | Halt | Reseal | ReviewerService | Registered
