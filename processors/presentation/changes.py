"""A diff, field by field, with the words that differ marked."""

import json
import re
from contextlib import suppress
from difflib import Match, SequenceMatcher
from typing import Any

from signoff.processors.gate.field_edits import json_text
from signoff.processors.work_limit import Allowance, Exhausted, spend
from signoff.schemas.strict_json import Json

Piece = tuple[str, bool]  # some text, and whether it differs

_TOKEN = re.compile(r"[^\W\u2e80-\u9fff]+|\s+|.", re.DOTALL)  # Chinese has no spaces, so each character is a word
# Past either of these, all between the first and the last change is marked.
_MAX_TOKENS_COMPARED = 300
_STEPS_PER_CARD = 100_000


class _Matcher(SequenceMatcher[str]):
    """Repeated words make the comparison cubic, so each of its rounds is paid for."""

    def find_longest_match(self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None) -> Match:
        spend(5 + ((ahi or 0) - alo) * ((bhi or 0) - blo) / 10)
        return super().find_longest_match(alo, ahi, blo, bhi)


def changes_in(diff: Json, observed: Json) -> list[Json]:
    with Allowance(_STEPS_PER_CARD):
        return [_change(name, change, observed) for name, change in diff.items()]


def as_text(value: Any) -> str:
    """Plain text as it is. Anything that could be taken for another value, such as "5000" or "", as JSON."""
    if isinstance(value, str) and value and value == value.strip():
        try:
            json.loads(value)
        except (ValueError, RecursionError):
            return value
    return json_text(value)


def marked_words(old: str, new: str) -> tuple[list[Piece], list[Piece]]:
    before, after = _TOKEN.findall(old), _TOKEN.findall(new)
    head = _in_common(before, after)
    tail = _in_common(before[head:][::-1], after[head:][::-1])
    left, right = before[head : len(before) - tail], after[head : len(after) - tail]
    steps: list[Any] = [("replace", 0, len(left), 0, len(right))]
    if max(len(left), len(right)) <= _MAX_TOKENS_COMPARED:
        with suppress(Exhausted):
            steps = _Matcher(None, left, right, autojunk=False).get_opcodes()

    def pieces(tokens: list[str], middle: list[str], side: int) -> list[Piece]:
        spans = [(middle[step[side] : step[side + 1]], step[0] != "equal") for step in steps]
        spans = [(tokens[:head], False), *spans, (tokens[len(tokens) - tail :], False)]
        return [("".join(words), differs) for words, differs in spans if words]

    return pieces(before, left, 1), pieces(after, right, 3)


def _in_common(left: list[str], right: list[str]) -> int:
    pairs = enumerate(zip(left, right, strict=False))
    return next((position for position, (one, other) in pairs if one != other), min(len(left), len(right)))


def _change(name: str, change: Json, observed: Json) -> Json:
    is_known, old = name in observed or "from" in change, observed.get(name, change.get("from"))
    before, after = marked_words(as_text(old) if is_known else "", as_text(change["to"]))
    mark = "-" if change["to"] is None else "+" if is_known and old is None else "~"
    return {
        "field": name,
        "mark": mark,
        "old": before if is_known else None,
        "new": after,
        "verified": name in observed,
    }
