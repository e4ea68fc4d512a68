"""The life of an action as one table, and the history that records it."""

from enum import StrEnum

from signoff.schemas.envelope import Entry, Envelope, Status

MAX_REASON = 500
MAX_HISTORY = 100
MAX_HISTORY_FOR_IGNORED = 80
MAX_REPEATS = 5  # of one kind of noise by one actor, so that nobody's repeats crowd out another's


class Event(StrEnum):
    APPROVED = "approved"
    VETO_ELAPSED = "veto_elapsed"
    BLOCKED = "blocked"
    REJECTED = "rejected"
    EXPIRED = "expired"
    CANCELLED = "cancelled"
    EXECUTED = "executed"
    FAILED = "failed"
    STALE = "stale"
    IN_DOUBT = "in_doubt"
    RESOLVED_EXECUTED = "resolved_executed"
    RESOLVED_FAILED = "resolved_failed"
    UNDONE = "undone"
    OBSERVED = "observed"
    RETURNED = "returned"


NEXT_STATUS = {
    (Status.PENDING_APPROVAL, Event.APPROVED): Status.APPROVED,
    (Status.PENDING_APPROVAL, Event.VETO_ELAPSED): Status.APPROVED,
    (Status.PENDING_APPROVAL, Event.BLOCKED): Status.BLOCKED,
    (Status.PENDING_APPROVAL, Event.REJECTED): Status.REJECTED,
    (Status.PENDING_APPROVAL, Event.EXPIRED): Status.EXPIRED,
    (Status.PENDING_APPROVAL, Event.CANCELLED): Status.CANCELLED,
    (Status.PENDING_APPROVAL, Event.OBSERVED): Status.OBSERVED,
    # Only whoever makes the call ends an approved action: anything else would race the call.
    (Status.APPROVED, Event.EXECUTED): Status.EXECUTED,
    (Status.APPROVED, Event.FAILED): Status.FAILED,
    (Status.APPROVED, Event.STALE): Status.STALE,
    (Status.APPROVED, Event.IN_DOUBT): Status.IN_DOUBT,
    (Status.APPROVED, Event.EXPIRED): Status.EXPIRED,
    (Status.APPROVED, Event.BLOCKED): Status.BLOCKED,
    (Status.APPROVED, Event.REJECTED): Status.REJECTED,
    (Status.APPROVED, Event.RETURNED): Status.PENDING_APPROVAL,
    (Status.IN_DOUBT, Event.RESOLVED_EXECUTED): Status.EXECUTED,
    (Status.IN_DOUBT, Event.RESOLVED_FAILED): Status.FAILED,
    (Status.EXECUTED, Event.UNDONE): Status.UNDONE,
}

# From this many strikes on, a revision goes to a person: after one rejection, or two blocks.
STRIKES_FOR_A_PERSON = 2
STRIKES = {Event.BLOCKED: 1, Event.REJECTED: STRIKES_FOR_A_PERSON}

_ENDINGS = frozenset(event.value for _, event in NEXT_STATUS)


def record(envelope: Envelope, at: int, event: str, actor: str, reason: str = "") -> None:
    """Add to the history. Past its bound the middle goes, so that an envelope always fits in a record."""
    envelope.history.append(Entry(at, event, actor, reason[:MAX_REASON]))
    if len(envelope.history) > MAX_HISTORY:
        del envelope.history[MAX_HISTORY // 2]
        envelope.unlisted_events += 1


def record_ignored_event(envelope: Envelope, at: int, event: str, actor: str, reason: str = "") -> None:
    """Add something that changed nothing, or only count it once it repeats or the history is long."""
    repeats = sum(entry.event == event and entry.actor == actor for entry in envelope.history)
    if repeats < MAX_REPEATS and len(envelope.history) < MAX_HISTORY_FOR_IGNORED:
        record(envelope, at, event, actor, reason)
    else:
        envelope.unlisted_events += 1


def asked_people_at(envelope: Envelope) -> int | None:
    """When this revision came to people."""
    for entry in reversed(envelope.history):
        if entry.event.startswith("waiting_for_"):
            return entry.at
        if entry.event == "revised":
            break
    return None


def last_moved_at(envelope: Envelope) -> int:
    return next((entry.at for entry in reversed(envelope.history) if entry.event in _ENDINGS), envelope.history[0].at)
