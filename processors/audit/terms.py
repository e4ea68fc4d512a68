"""The terms by which an action is found, as short hashes. They only rule actions out: `Filter.matches` decides."""

import struct
from collections.abc import Collection, Iterable
from typing import Any
from zlib import crc32

from signoff.processors.audit.filter import Filter, as_proposed, target_id
from signoff.processors.audit.words import as_number, composed, rough_words, spelt
from signoff.schemas.envelope import Envelope

_MAX_NEEDED = 8  # each costs a pass over the index, and a few rule out nearly all
_MAX_ALTERNATIVES = 4


def terms_of(envelope: Envelope) -> bytes:
    """Four bytes for each word, for each path with its value, and for each name that a filter can ask for."""
    texts, hashes = [envelope.id], set[int]()
    _collect(as_proposed(envelope), 0, texts, hashes)
    hashes.update(map(crc32, rough_words(" ".join(texts))))
    names = [f"team {envelope.team}", f"agent {envelope.agent}", f"target {target_id(envelope)}"]
    names += [f"label {name}={text}" for name, text in envelope.labels.items()]
    names += [f"rule {rule}" for rule in envelope.rules]
    names += [f"actor {entry.actor}" for entry in envelope.history]
    hashes.update(map(crc32, map(str.encode, names)))
    return _packed(hashes)


def needed_by(wanted: Filter) -> list[list[bytes]]:
    """An action that matches has at least one term of each list."""
    needed = []
    for path, _, text in (each.partition("=") for each in wanted.where):
        if "[" in path:  # positions in lists are not among the terms
            needed += _words_needed(text)
        else:
            needed.append(_terms(composed(f".{path}=") + composed(each) for each in {text, as_number(text) or text}))
    needed += [_terms([f"label {label}"]) for label in wanted.label]
    needed += [_terms([f"{name} {text}"]) for name in ("rule", "target", "actor") if (text := getattr(wanted, name))]
    teams = () if wanted.reach.everywhere else wanted.reach.teams
    for name, texts in (("agent", wanted.agent), ("team", wanted.team), ("team", teams)):
        if 0 < len(texts) <= _MAX_ALTERNATIVES:
            needed.append(_terms(f"{name} {text}" for text in texts))
    return _words_needed(wanted.q or "")[:_MAX_NEEDED] + needed[:_MAX_NEEDED]


def without_repeats(terms: bytes) -> bytes:
    distinct = set(memoryview(terms).cast("I"))
    return struct.pack(f"={len(distinct)}I", *distinct)


def _collect(node: Any, path: int, texts: list[str], hashes: set[int]) -> None:
    """`path` is the hash of the path so far, which a CRC can go on from. So a long name is read only once."""
    if type(node) is str:
        texts.append(node)
        hashes.add(crc32(b"=" + (node if node.isascii() else composed(node)).encode(), path))
    elif type(node) is dict:
        texts += node
        for name, child in node.items():
            _collect(child, crc32(b"." + (name if name.isascii() else composed(name)).encode(), path), texts, hashes)
    elif type(node) is list:
        for child in node:
            _collect(child, path, texts, hashes)
    else:
        _collect(spelt(node), path, texts, hashes)


def _words_needed(text: str) -> list[list[bytes]]:
    words = rough_words(text)
    if (number := as_number(text)) and number != text:
        return [[_packed([crc32(word)]) for word in (words[0], rough_words(number)[0])]]
    return [[_packed([crc32(word)])] for word in sorted(set(words), key=len, reverse=True)]


def _terms(texts: Iterable[str]) -> list[bytes]:
    return [_packed([crc32(text.encode(errors="replace"))]) for text in texts]


def _packed(hashes: Collection[int]) -> bytes:
    """With no NUL, since SQLite joins blobs as text."""
    return struct.pack(f"<{len(hashes)}I", *hashes).replace(b"\0", b"\1")
