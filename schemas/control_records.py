"""The settings that every worker follows on the `control` topic."""

from typing import Literal, get_args

import msgspec
from msgspec import Struct

from signoff.schemas.accounts import Change, Kind, Secret, account_key
from signoff.schemas.teams import Team

OPERATIONS = "signoff operations"  # the agent of their envelopes; no real agent's name has a space
PUBLICATIONS = "signoff policies"  # the agent of a request to publish a policy, which people must approve


class Setting(Struct, tag=True, kw_only=True, frozen=True):
    version: int  # only rises, so an old record that is written again changes nothing
    at: int
    by: str


class Layout(Setting, frozen=True):
    partitions: int


class TopicIds(Setting, frozen=True):
    """Kafka gives a topic that is deleted and made again a new id."""

    ids: dict[str, str]


class PolicyText(Setting, frozen=True, omit_defaults=True):
    policy_version: str
    name: str
    text: str
    team: str | None = None
    replaces: str | None = None  # the version that was in force before
    is_rollback: bool = False
    approved_in: str | None = None  # the id of the action in which people approved it


class Scope(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):  # release 0.1.0 knows no `team`
    kind: Literal["all", "agent", "type", "connector"] = "all"
    name: str = ""
    team: str | None = None  # it covers only this team's actions

    def __str__(self) -> str:
        what = "everything" if self.kind == "all" else f"{self.kind} {self.name}"
        return f"{what} in team {self.team}" if self.team else what


class Rejection(Struct, frozen=True, forbid_unknown_fields=True):
    """An operator refused what a halt was holding: whatever was cleared up to `at`."""

    at: int
    by: str
    reason: str


class Halt(Setting, frozen=True, omit_defaults=True):
    scope: Scope
    active: bool
    reason: str
    rejection: Rejection | None = None
    imposed: bool = False  # on a team by the company, so the team's operators cannot end it


class Reseal(Setting, frozen=True):
    """An operator accepted what lies below these offsets, by `TOPIC PARTITION`, whoever wrote it."""

    ends: dict[str, int]
    reason: str
    cause: Literal["reseal", "adopt", "recover"] = "reseal"
    damaged_at: dict[str, int] = {}  # when each was last accepted although it had lost records
    recovered_at: int = 0


class ReviewerService(Setting, frozen=True):
    """While the AI reviewer is out of service, L2 goes to people."""

    in_service: bool
    reason: str


class Agents(Setting, frozen=True):
    """Who may propose, by the configuration of the gate that started last."""

    names: frozenset[str]
    accept_unsigned: bool
    teams: dict[str, Team] = {}


class People(Setting, frozen=True):
    """Who may vote, by the configuration of the console that started last."""

    roles: dict[str, list[str]]
    provider_roles: list[str]  # those that sign-in by OpenID Connect can give
    demoted_at: dict[str, int]  # when somebody was last removed, or lost a role

    def demotions_to(self, roles: dict[str, list[str]], now: int) -> dict[str, int]:
        """`demoted_at`, once these are the roles."""
        demoted = (person for person, held in self.roles.items() if not set(held) <= set(roles.get(person, ())))
        return self.demoted_at | dict.fromkeys(demoted, now)

    def roles_of(self, person: str, voted_at: int) -> set[str]:
        """The roles that still back a vote. Roles from OIDC groups are trusted, since we cannot check them."""
        is_believed = voted_at > self.demoted_at.get(person, 0)
        return {*self.roles.get(person, ()), *(self.provider_roles if is_believed else ())}


class Account(Setting, frozen=True):
    """What admins have set for one agent or person. It overrides what signoff.yaml says of that name."""

    kind: Kind
    name: str
    change: Change  # the one that made this version
    team: str | None = None  # who may read of that change; None is only the company
    added: bool = False  # by an admin; otherwise the name counts only while the file or the provider has it
    revoked: bool = False
    expires_at: int | None = None
    roles: tuple[str, ...] | None = None  # None leaves them to the file
    secrets: tuple[Secret, ...] = ()
    listed_until: int | None = None  # when its secrets in the file stop working
    makers: tuple[str, ...] = ()  # who may know its token
    demoted_at: int = 0  # votes and sessions up to then are void
    tightenings: int = 0  # how many of its changes took something away
    created_by: str | None = None
    created_at: int | None = None

    @property
    def key(self) -> str:
        return account_key(self.kind, self.name)


class Leaving(Setting, frozen=True):
    """Admins who are being removed. A console names them here first, so that two cannot remove the last two."""

    until: dict[str, int]  # by `NAME VERSION` of the account, when the attempt has certainly ended


class SignedOut(Setting, frozen=True):
    """One person's sessions that ended before their time."""

    sessions: dict[str, int]  # by the cookie's hash, when each would have expired
    begun_before: int = 0  # these have all ended


class LimitReset(Setting, frozen=True):
    """What a budget had counted before this no longer counts."""

    limit: str
    budget: str | None  # its id, which is a hash; None for all of the limit's
    team: str | None  # whose limit it is
    reason: str


class Registered(Setting, frozen=True):
    """What a schema registry calls the schemas that we write."""

    url: str
    framing: str
    names: dict[str, str]  # by single-object header; both in hex


class Verification(Setting, frozen=True):
    """What the last `signoff audit verify` found."""

    covers_until: int  # all that was written before then was read
    envelopes: int  # on the partitions that are intact
    flaws: list[str]
    against_saved_checkpoint: bool


AnySetting = (
    Layout
    | TopicIds
    | PolicyText
    | Halt
    | Reseal
    | ReviewerService
    | Agents
    | People
    | Account
    | Leaving
    | SignedOut
    | Registered
    | Verification
    | LimitReset
)
_KINDS = {kind.__name__: kind for kind in get_args(AnySetting)}

LAYOUT, TOPIC_IDS, RESEAL, REVIEWER, REGISTERED = "layout", "topics", "reseal", "reviewer", "registered"
VERIFICATION = "verification"
POLICY, POLICY_FILE, AGENTS, PEOPLE = "policy", "policy-file", "agents", "people"
LEAVING = "leaving"


def halt_key(scope: Scope) -> str:
    within = f"team {scope.team} " if scope.team else ""
    return f"halt {within}{scope.kind} {scope.name}"


def halted_scope(key: str) -> Scope:
    """The reverse of `halt_key`."""
    *within, kind, name = key.split(" ")[1:]
    return Scope(kind, name, within[1] if within else None)  # type: ignore[arg-type]


TEAM_POLICY = "team-policy "


def policy_key(team: str | None) -> str:
    """Of the published policy of a team, or of the company."""
    return POLICY if team is None else TEAM_POLICY + team


def archive_key(policy_version: str) -> str:
    return f"policy {policy_version}"


def reset_key(limit: str, budget: str | None) -> str:
    return f"reset {budget or 'all'} {limit}"


def signed_out_key(person: str) -> str:
    return f"signed-out {person}"


class NewerSetting(ValueError):
    pass


def decode_setting(value: bytes) -> AnySetting | None:
    """Of a record that says `"optional": true`, what this release does not know is skipped. Any other is refused."""
    try:
        fields = msgspec.json.decode(value, type=dict)
    except msgspec.DecodeError:
        raise NewerSetting("it is not a JSON object") from None
    is_optional, name = fields.pop("optional", False) is True, str(fields.pop("type", None))
    try:
        if name not in _KINDS:
            raise NewerSetting(f"its kind, {name[:50]}, is unknown")
        if not is_optional and (unknown := fields.keys() - _KINDS[name].__struct_fields__):
            raise NewerSetting(f"its field {min(unknown)[:50]} is unknown")
        setting: AnySetting = msgspec.convert(fields, _KINDS[name])
    except (NewerSetting, msgspec.ValidationError) as error:
        if is_optional:
            return None
        raise NewerSetting(str(error)) from None
    return setting
