"""What `control` says at one moment. Every role reads the same, and a change makes a new one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from signoff.processors.directory import NO_ACCOUNTS, Directory
from signoff.processors.policy import Policy
from signoff.processors.policy.teams import TeamPolicies, policy_of
from signoff.schemas.accounts import is_account_key
from signoff.schemas.control_records import (
    AGENTS,
    LAYOUT,
    PEOPLE,
    POLICY,
    POLICY_FILE,
    RESEAL,
    REVIEWER,
    TEAM_POLICY,
    TOPIC_IDS,
    Agents,
    AnySetting,
    Halt,
    People,
    PolicyText,
    Reseal,
    ReviewerService,
    Scope,
    SignedOut,
    TopicIds,
    halted_scope,
    policy_key,
    signed_out_key,
)
from signoff.schemas.errors import UserError
from signoff.schemas.teams import Teams

S = TypeVar("S", bound=AnySetting)

_JUDGED_BY = (POLICY, POLICY_FILE, AGENTS, PEOPLE)
_GUARDED = re.compile(
    r"halt (team \S{1,200} )?(all |(agent|type|connector) \S{1,200})|(signed-out|team-policy) \S{1,200}"
)
RECOVER = "`signoff audit recover` goes on"


def is_guarded(key: str) -> bool:
    """Whether losing this setting could let through what it should stop."""
    return (
        key in (LAYOUT, TOPIC_IDS, RESEAL, REVIEWER, *_JUDGED_BY)
        or is_account_key(key)
        or bool(_GUARDED.fullmatch(key))
    )


@dataclass(frozen=True)
class Snapshot:
    settings: Mapping[str, AnySetting] = field(default_factory=dict)
    missing: Mapping[str, int] = field(default_factory=dict)  # keys whose latest version is gone, and that version
    lost_topics: tuple[str, ...] = ()  # deleted, or made again
    directory: Directory = NO_ACCOUNTS  # accounts are too many to be among `settings`

    def get(self, key: str, kind: type[S]) -> S | None:
        return setting if isinstance(setting := self.settings.get(key), kind) else None

    @cached_property
    def loss(self) -> str | None:
        """What stops all work until an operator recovers from it."""
        if self.lost_topics:
            return f"topic {', '.join(self.lost_topics)} was deleted, with all that it held; {RECOVER}"
        if not self.missing.keys().isdisjoint((LAYOUT, TOPIC_IDS, RESEAL)):
            return f"the control topic has lost records, and halts may be among them; {RECOVER}"
        return None

    @cached_property
    def policy(self) -> Policy | None:
        """The published one, or else the file of the gate that started last."""
        return self._policy_or_problem[0]

    @cached_property
    def roles_named(self) -> frozenset[str]:
        """By the policies in force."""
        return self.team_policies.roles.union(self.policy.roles if self.policy else ())

    @cached_property
    def policy_problem(self) -> str | None:
        return self._policy_or_problem[1]

    @cached_property
    def _policy_or_problem(self) -> tuple[Policy | None, str | None]:
        key, advice = self._policy_key(None), "give `signoff policy publish` a file that says all that it did"
        if key in self.missing:
            return None, f"the policy in force was lost or overwritten; {advice}"
        try:
            return (policy_of(text) if (text := self.get(key, PolicyText)) else None), None
        except UserError as error:
            return None, f"the policy in force does not load in this release; {advice}. {str(error).splitlines()[0]}"

    @cached_property
    def team_policies(self) -> TeamPolicies:
        texts = {text.team: text for key in self._team_policy_keys if (text := self.get(key, PolicyText)) and text.team}
        lost = {key.removeprefix(TEAM_POLICY) for key in self.missing if key.startswith(TEAM_POLICY)}
        return TeamPolicies(texts, lost)

    def policy_for(self, team: str | None) -> Policy | None:
        """What judges the team's actions: the company's policy, with the team's if it has one."""
        return self.policy and self.team_policies.under(self.policy, team)

    def policy_text(self, team: str | None) -> PolicyText | None:
        """The team's own policy that is in force, or the company's."""
        return None if (key := self._policy_key(team)) in self.missing else self.get(key, PolicyText)

    def policy_base(self, team: str | None) -> int:
        """The version of the setting that a publication would replace, even if that is lost."""
        setting = self.settings.get(key := self._policy_key(team))
        return max(self.missing.get(key, 0), setting.version if setting else 0)

    def _policy_key(self, team: str | None) -> str:
        return policy_key(team) if team or POLICY in self.settings or POLICY in self.missing else POLICY_FILE

    @cached_property
    def _team_policy_keys(self) -> list[str]:
        return [key for key in self.settings if key.startswith(TEAM_POLICY)]

    @cached_property
    def settings_version(self) -> int:
        """Rises with each change of what an action is judged by."""
        keys = (*_JUDGED_BY, *self._team_policy_keys)
        versions = sum(self.settings[key].version for key in keys if key in self.settings)
        return self.vetoes_lost_at + self.directory.version + versions

    @cached_property
    def vetoes_lost_at(self) -> int:
        """When an operator last accepted a lost topic or a damaged audit log. Either may have held a veto."""
        if not (reseal := self.reseal):
            return 0
        return max([reseal.recovered_at, *(at for key, at in reseal.damaged_at.items() if key.startswith("audit "))])

    @cached_property
    def halts(self) -> tuple[Halt, ...]:
        """Those of operators, and one for whatever a missing setting may have covered."""
        doubts = [(Scope(), why) for why in (self.loss, self.policy_problem) if why]
        doubts += [(Scope(team=team), why) for team, why in self.team_policies.problems.items()]
        for key in self.missing:
            if key.startswith("halt "):
                why = "its last halt or resume was lost or overwritten; halt or resume it again"
                doubts.append((halted_scope(key), why))
            elif key in (AGENTS, PEOPLE):
                doubts.append((Scope(), f"the list of {key} was lost or overwritten; a gate and a console restore it"))
        if lost := self.directory.lost:
            why = f"the account of {min(lost)[:80]} was lost or overwritten, and may have been revoked; {RECOVER}"
            doubts.append((Scope(), why))
        return (
            *(setting for setting in self.settings.values() if isinstance(setting, Halt)),
            *(Halt(scope, True, why, version=0, at=0, by="signoff") for scope, why in doubts),
        )

    @cached_property
    def reviewer(self) -> ReviewerService:
        if REVIEWER in self.missing:
            return ReviewerService(False, "its setting was lost or overwritten", version=0, at=0, by="signoff")
        return self.get(REVIEWER, ReviewerService) or ReviewerService(True, "", version=0, at=0, by="signoff")

    @cached_property
    def agents(self) -> Agents | None:
        return self.get(AGENTS, Agents)

    @cached_property
    def teams(self) -> Teams:
        return Teams(self.agents.teams if self.agents else None)

    @cached_property
    def people(self) -> People | None:
        return self.get(PEOPLE, People)

    @cached_property
    def reseal(self) -> Reseal | None:
        return self.get(RESEAL, Reseal)

    @property
    def topic_ids(self) -> Mapping[str, str]:
        return pinned.ids if (pinned := self.get(TOPIC_IDS, TopicIds)) else {}

    def accepted_below(self, topic: str, partition: int) -> int:
        return self.reseal.ends.get(f"{topic} {partition}", 0) if self.reseal else 0

    def damaged_at(self, topic: str, partition: int) -> int:
        return self.reseal.damaged_at.get(f"{topic} {partition}", 0) if self.reseal else 0

    def signed_out(self, person: str) -> SignedOut:
        """If the list is missing, it may have named any session from before it."""
        key = signed_out_key(person)
        known = None if key in self.missing else self.get(key, SignedOut)
        return known or SignedOut({}, self.missing.get(key, 0), version=0, at=0, by="signoff")
