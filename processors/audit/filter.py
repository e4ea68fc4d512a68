"""Which envelopes a search of the audit log wants."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from signoff.schemas.envelope import Envelope

_JSON_PLACES = ("proposal", "result", "observed", "inverse")
_POSSESSIVE = re.compile(r"^['\u2019]s\b")
_REACH = 8  # how many characters on each side of a match are looked at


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


def places_of_word(envelope: Envelope, text: str) -> list[str]:
    """Where the envelope holds the text as a whole value or as whole words, such as `proposal.args.customer`."""
    forms = _forms(text)
    found = (
        path
        for place, held in _erasable(envelope)
        for path, value in (_values(place, json.loads(held)) if place in _JSON_PLACES else [(place, held)])
        if any(_holds_word(_folded(value), form) for form in forms)
    )
    return list(dict.fromkeys(found))


def _mentions(envelope: Envelope, text: str) -> bool:
    forms, held = _forms(text), (_folded(held) for _, held in _erasable(envelope))
    return any(form in place for place in held for form in forms)


def _erasable(envelope: Envelope) -> Iterator[tuple[str, str]]:
    """Each text that an erasure would remove, with the name of its place."""
    review, undo = envelope.review, envelope.undo
    places = (
        ("proposal", envelope.proposal),
        ("result", envelope.result),
        ("observed", envelope.observed),
        ("inverse", envelope.inverse and envelope.inverse.change),
        ("idempotency_key", envelope.idempotency_key),
        ("reason", envelope.reason),
        ("safe_alternative", envelope.safe_alternative),
        ("undo.reason", undo and undo.reason),
        ("review.reason", review and review.reason),
        ("review.safe_alternative", review and review.safe_alternative),
        *_values("labels", envelope.labels),
        *(("trace", header) for header in (envelope.trace or {}).values()),
        *(("history", entry.reason) for entry in envelope.history),
        *(("edits", side) for edit in envelope.edits for side in (edit.field, edit.before, edit.after)),
    )
    return ((place, held) for place, held in places if isinstance(held, str))


def _values(path: str, node: Any) -> Iterator[tuple[str, str]]:
    """Each name and each value in a JSON document, as text, with its path."""
    if isinstance(node, dict):
        for name, child in node.items():
            yield f"{path}.{name}", name
            yield from _values(f"{path}.{name}", child)
    elif isinstance(node, list):
        for child in node:
            yield from _values(f"{path}[]", child)
    else:
        yield path, node if isinstance(node, str) else json.dumps(node)


def _holds_word(text: str, word: str) -> bool:
    start = text.find(word)
    while start >= 0:
        end = start + len(word)
        before, after = text[max(0, start - _REACH) : start], _POSSESSIVE.sub("", text[end : end + _REACH])
        is_negated = word[0].isdigit() and before.endswith("-")
        if not (is_negated or _goes_on(word[0], before[::-1]) or _goes_on(word[-1], after)):
            return True
        start = text.find(word, start + 1)
    return False


def _goes_on(edge: str, beyond: str) -> bool:
    """Whether a word that ends in `edge` continues into `beyond`, as in 47110, 4711-A, 4711,50 or ann@example.org."""
    if edge.isdigit() and beyond[:1] in (",", ":") and beyond[1:2].isdigit():
        return True
    following = next((character for character in beyond if not _joins(character)), " ")
    return unicodedata.category(following)[0] in "LMN"  # a letter, an accent or a digit


def _joins(character: str) -> bool:
    """Dashes, underscores and invisible characters, and the marks that occur inside names, addresses and paths."""
    return character in ".@+/'\u2019" or unicodedata.category(character) in ("Pd", "Pc", "Cf")


def _forms(text: str) -> set[str]:
    """As it is, and as JSON spells it."""
    return {_folded(form) for form in (text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1])}


def _folded(text: str) -> str:
    """An accent may be part of its letter, or follow it."""
    return unicodedata.normalize("NFC", text.casefold())
