"""Which envelopes a search of the audit log wants."""

import json
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from signoff.schemas.envelope import Envelope


@dataclass(frozen=True)
class Query:
    """Values of one list are alternatives, except that every label must be there."""

    status: Sequence[str] = ()
    agent: Sequence[str] = ()
    label: Sequence[str] = ()  # NAME=VALUE
    type: str | None = None
    rule: str | None = None
    target: str | None = None
    actor: str | None = None
    text: str | None = None
    since: int | None = None
    until: int | None = None

    def matches(self, envelope: Envelope) -> bool:
        proposed_at = envelope.history[0].at
        return (
            (not self.status or envelope.status in self.status)
            and (not self.agent or envelope.agent in self.agent)
            and (not self.label or {f"{name}={text}" for name, text in envelope.labels.items()} >= set(self.label))
            and (self.type is None or fnmatchcase(envelope.type, self.type))
            and (self.rule is None or self.rule in envelope.rules)
            and (self.target is None or _target_of(envelope) == self.target)
            and (self.actor is None or any(entry.actor == self.actor for entry in envelope.history))
            and (self.text is None or _mentions(envelope, self.text))
            and (self.since is None or proposed_at >= self.since)
            and (self.until is None or proposed_at < self.until)
        )


def _target_of(envelope: Envelope) -> str:
    target = json.loads(envelope.proposal).get("target", "")
    return str(target.get("id", "") if isinstance(target, dict) else target)


def _mentions(envelope: Envelope, text: str) -> bool:
    """In anything that an erasure would remove, as it is or as JSON spells it."""
    review, undo = envelope.review, envelope.undo
    places = (
        *(envelope.proposal, envelope.result, envelope.observed, envelope.inverse and envelope.inverse.change),
        *(envelope.idempotency_key, envelope.reason, envelope.safe_alternative, undo and undo.reason),
        *(review and review.reason, review and review.safe_alternative),
        *(*envelope.labels, *envelope.labels.values(), *(envelope.trace or {}).values()),
        *(entry.reason for entry in envelope.history),
        *(side for edit in envelope.edits for side in (edit.field, edit.before, edit.after)),
    )
    forms = {_folded(form) for form in (text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1])}
    held = (_folded(place) for place in places if isinstance(place, str))
    return any(form in place for place in held for form in forms)


def _folded(text: str) -> str:
    """An accent may be part of its letter, or follow it."""
    return unicodedata.normalize("NFC", text.casefold())
