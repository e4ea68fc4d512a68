"""A change of policy: what it replaces, the lines that differ, and the past verdicts that it would change."""

from collections.abc import Iterable, Mapping
from difflib import unified_diff
from itertools import islice

import msgspec
from msgspec import Struct

from signoff.processors.policy.backtest import Backtest
from signoff.processors.policy.history import PastAction
from signoff.schemas.control_records import PUBLICATIONS, AnySetting, PolicyText, archive_key
from signoff.schemas.envelope import Envelope
from signoff.schemas.verdict import Level

MAX_VERDICTS_SHOWN = 50


class ChangedVerdict(Struct):
    """It holds only what stays of an action after its erasure."""

    id: str
    type: str
    before: Level
    after: Level
    rule: str
    answer: str | None  # what a person said at the time


class Effect(Struct):
    """The result of a backtest."""

    actions: int
    changed: int
    milder: int
    verdicts: list[ChangedVerdict]  # those that become milder come first


class Publication(Struct):
    team: str | None
    policy_version: str
    name: str
    text: str
    is_rollback: bool
    replaces: str | None  # the version in force, if there is one
    base: int  # the version of its setting, which changes even if the same text is published again
    changes: list[str] = []  # as a unified diff
    effect: Effect | None = None  # None if the policy in force could not be read

    def setting(self, by: str, at: int, approved_in: str | None = None) -> PolicyText:
        """Equal arguments give an equal setting, so storing it again changes nothing."""
        return PolicyText(
            self.policy_version,
            self.name,
            self.text,
            self.team,
            self.replaces,
            self.is_rollback,
            approved_in,
            version=max(at, self.base + 1),
            at=at,
            by=by,
        )


class _Request(Struct):
    args: Publication


def publication_in(envelope: Envelope) -> Publication | None:
    """What the action asks to publish. No agent's action is one, whatever its type."""
    if envelope.agent != PUBLICATIONS or envelope.erased:
        return None
    return msgspec.json.decode(envelope.proposal, type=_Request).args


def author_of(envelope: Envelope) -> str:
    return envelope.history[0].actor


def changed_lines(old: str, new: str) -> list[str]:
    """A unified diff, without the two lines that name the files."""
    old_lines, new_lines = (text.removesuffix("\n").split("\n") if text else [] for text in (old, new))
    return list(islice(unified_diff(old_lines, new_lines, lineterm=""), 2, None))


def effect_of(backtest: Backtest, actions: Iterable[PastAction]) -> Effect:
    verdicts = [
        ChangedVerdict(each.id or "", each.type, each.before, each.after, "".join(each.rules[:1]), each.answer)
        for each in backtest.replay(actions)
    ]
    verdicts.sort(key=lambda each: (each.after > each.before, each.answer != "rejected"))
    milder = sum(each.after < each.before for each in verdicts)
    return Effect(backtest.summary()["actions"], len(verdicts), milder, verdicts[:MAX_VERDICTS_SHOWN])


def archived(settings: Mapping[str, AnySetting]) -> list[PolicyText]:
    """Every version that has been in use, the company's and the teams', oldest first."""
    texts = ((key, each) for key, each in settings.items() if isinstance(each, PolicyText))
    return sorted((text for key, text in texts if key == archive_key(text.policy_version)), key=lambda text: text.at)
