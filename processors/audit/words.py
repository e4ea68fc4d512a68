"""What a search takes for a whole value and for a whole word."""

import json
import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from signoff.schemas.numbers import plain_number

_REACH = 8  # how many characters on each side of a match are looked at
_POSSESSIVE = re.compile(r"^['\u2019]s\b")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,29})(\.[0-9]{1,30})?([eE][+-]?[0-9]{1,3})?")
_POSITION = re.compile(r"\[([0-9]{0,9})\]")
_IN_A_PART = r"[^-_/.:\s]"  # of an idempotency key
_FOREIGN_MARK = re.compile(r"[^\w\x00-\x7f]")
_DOTS_AND_SPACES = bytes(
    byte if byte > 127 or chr(byte).isalnum() else ord("." if chr(byte) in "._@+/-" else " ") for byte in range(256)
)


def folded(text: str) -> str:
    """Folds case, and joins each accent to its letter, so that both spellings compare equal."""
    return composed(text.casefold())


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def spelt(value: Any) -> str:
    """A JSON value that is no list or object, as text. Equal numbers are spelt alike."""
    if isinstance(value, str):
        return value
    return str(value) if type(value) is int else json.dumps(plain_number(value))


def as_number(text: str) -> str | None:
    """How the number that this text is would be spelt: `12.5` for `12.50`. None if it is none, or too exact."""
    if not _NUMBER.fullmatch(text):
        return None
    number = json.loads(text)
    return spelt(number) if isinstance(number, int) or Decimal(repr(number)) == Decimal(text) else None


def holds_words(document: Any, text: str) -> bool:
    """Whether a name or a value anywhere in the JSON document is this text, or has it as whole words, in any case."""
    word, number, level = folded(text), as_number(text), [document]
    for node in level:
        if isinstance(node, dict):
            level += (*node, *node.values())
        elif isinstance(node, list):
            level += node
        elif is_or_holds(node, word, number):
            return True
    return False


def key_holds(key: str, text: str) -> bool:
    """Whether an idempotency key has this text as whole parts, in any case, as `refund-2288` has `2288`."""
    return re.search(rf"(?<!{_IN_A_PART}){re.escape(folded(text))}(?!{_IN_A_PART})", folded(key)) is not None


def is_or_holds(value: Any, word: str, number: str | None) -> bool:
    """`word` is a text that was folded, and `number` is `as_number` of it."""
    return _holds_word(folded(value), word) if isinstance(value, str) else spelt(value) in (word, number)


def holds_at(document: Any, path: str, text: str) -> bool:
    """Whether the value at this path is exactly this text, or the number that it spells."""
    text, number = composed(text), as_number(text)
    return any(
        composed(value) == text if isinstance(value, str) else spelt(value) in (text, number)
        for value in _values_at(document, f".{composed(path)}")
    )


def _values_at(node: Any, path: str) -> Iterator[Any]:
    """A name may have dots in it. A list stands for each of its items, unless `[0]` picks one."""
    if isinstance(node, dict):
        for name, child in node.items():
            if path.startswith(step := f".{composed(name)}"):
                yield from _values_at(child, path[len(step) :])
    elif isinstance(node, list):
        if position := _POSITION.match(path):
            node, path = node[int(position[1]) :][:1] if position[1] else node, path[position.end() :]
        for child in node:
            yield from _values_at(child, path)
    elif not path:
        yield node


def rough_words(text: str) -> list[bytes]:
    """The text cut up quickly, for an index. A text that has another as whole words has all of its pieces too."""
    text = text.lower() if text.isascii() else _FOREIGN_MARK.sub(" ", folded(text))
    dotted = f" {text} ".encode().translate(_DOTS_AND_SPACES)
    return dotted.replace(b"..", b" ").replace(b" .", b" ").replace(b". ", b" ").split()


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
