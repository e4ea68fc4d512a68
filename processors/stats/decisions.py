"""Who said what of one action: the rules, the AI reviewer, people. It is read from the envelope's history."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from signoff.processors.gate.lifecycle import GATE, GRANT, POLICY, REVIEWER
from signoff.schemas.envelope import Entry, Envelope, Status
from signoff.schemas.verdict import Level

_VOTES = {"approved": "approve", "voted": "approve", "quorum_met": "approve", "rejected": "reject", "edited": "edit"}


class Ruling(Struct, array_like=True):
    at: int
    kind: str  # rule, ai or human
    who: str
    decision: str  # approve, reject or escalate; a person may also edit
    waited_ms: int = 0  # for a person


class Rulings(Struct, array_like=True):
    each: list[Ruling]
    rule: str  # the one that set the level
    reached_people: bool


def rulings_of(envelope: Envelope) -> Rulings | None:
    """None for the usual action, which the rules passed and nobody else saw."""
    if envelope.status is Status.OBSERVED:  # nobody ruled on it
        return Rulings([], "", reached_people=False)
    if envelope.risk_level < Level.L2 and envelope.status is not Status.BLOCKED and not envelope.earlier_digests:
        return None
    history = envelope.history
    starts = [number for number, entry in enumerate(history) if number == 0 or entry.event == "revised"]
    revisions = [history[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
    # The history has no levels, and no wait for the reviewer: a replaced revision passed only if it was cleared.
    each = [_by_rules(entries, not any(map(_is_a_pass, entries))) for entries in revisions[:-1]]
    each.append(_by_rules(revisions[-1], envelope.risk_level >= Level.L2))
    reached_people = any(entry.event.startswith("waiting_for_") for entry in history)
    return Rulings([*each, *_by_judges(history)], next(iter(envelope.rules), ""), reached_people)


def _is_a_pass(entry: Entry) -> bool:
    return (entry.event, entry.actor) == ("approved", POLICY)


def _by_rules(revision: Sequence[Entry], is_judged: bool) -> Ruling:
    decision = "escalate" if is_judged else "approve"
    for entry in revision:
        if entry.event.startswith(("waiting_for_", "reviewer_")):
            decision = "escalate"
            break
        if entry.event == "blocked" and entry.actor in (POLICY, GATE):
            decision = "reject"
    return Ruling(revision[0].at, "rule", POLICY, decision)


def _by_judges(history: Sequence[Entry]) -> Iterator[Ruling]:
    asked_at = None
    for entry in history:
        if entry.event.startswith("waiting_for_"):
            asked_at = entry.at
        elif entry.event.startswith("reviewer_"):
            asked_at = None
            yield Ruling(entry.at, "ai", entry.actor.removeprefix(REVIEWER), entry.event.removeprefix("reviewer_"))
        elif entry.actor.startswith(GRANT):  # whoever gave the grant never saw this action
            asked_at = None
        elif entry.event in _VOTES and asked_at is not None and entry.actor != POLICY:
            yield Ruling(entry.at, "human", entry.actor, _VOTES[entry.event], entry.at - asked_at)
            if entry.event != "voted":  # an editor's vote, or a later rejection under a halt, is no second decision
                asked_at = None
        elif entry.event == "veto_elapsed":
            asked_at = None
