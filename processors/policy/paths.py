"""The file paths that a proposal names, with `..`, backslashes and escapes resolved."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from signoff.processors.command_analysis.paths import (
    configures_agent,
    globs_in,
    holds_credentials,
    is_system_or_startup,
)
from signoff.processors.command_analysis.syntax import Word
from signoff.processors.command_analysis.workspace import NOWHERE, Workspace, is_inside
from signoff.processors.policy.names import words_in
from signoff.processors.work_limit import spend
from signoff.schemas.strict_json import Json

_PLACES = frozenset(
    {"dest", "destination", "dir", "directory", "dst", "file", "filename", "filepath", "folder", "from", "glob"}
    | {"name", "output", "parent", "path", "source", "src", "target", "to"}
)
_NOT_PLACES = frozenset({"body", "content", "text"})
_TELLING = _PLACES | _NOT_PLACES | {"pattern"}
_LONGEST_CACHED = 64
_file_url = re.compile(r"\s*(?:view-source:|jar:)?file:(?://[^/]*(?=/)|(?=[/\\]))", re.I)


def paths_in(content: Json, workspace: Workspace = NOWHERE) -> list[Json]:
    named = {"target": content.get("target"), "args": content.get("args"), "diff": content.get("diff")}
    return list(_paths(named, frozenset(), workspace))


def _paths(value: Any, keys: frozenset[str], workspace: Workspace) -> Iterator[Json]:
    if isinstance(value, dict):
        spend(3 * len(value) + sum(map(len, value)) / 3)
        for key, item in value.items():
            if item is not None and key not in ("new_source", "old_source"):  # a notebook cell's code
                words = _short_key_words(key) if len(key) <= _LONGEST_CACHED else _key_words(key)
                yield from _paths(item, (keys & _PLACES) | words, workspace)
    elif isinstance(value, list):
        spend(len(value) / 2)
        for item in value:
            yield from _paths(item, keys, workspace)
    elif isinstance(value, str) and _NOT_PLACES.isdisjoint(keys) and (keys & _PLACES or _file_url.match(value)):
        if keys.isdisjoint(("glob", "pattern")):
            yield _parsed(value, workspace)
        else:
            yield from (_parsed(glob, workspace) | {"credentials": picks} for glob, picks in globs_in(value))


def _key_words(key: str) -> frozenset[str]:
    return _TELLING.intersection(word.removesuffix("s") for word in words_in(key))


_short_key_words = lru_cache(maxsize=4096)(_key_words)


def _parsed(text: str, workspace: Workspace) -> Json:
    spend(25 + len(text))
    if url := _file_url.match(text):
        text = re.split(r"[?#]", text[url.end() :])[0]
    text = unquote(text).replace("\\", "/")
    path = workspace.place(text)
    return {
        "path": path,
        "name": posixpath.basename(path),
        "words": [term for word in words_in(path) for term in _terms(word)],
        "escapes": not is_inside(path) and ".." in text and posixpath.normpath(text).partition("/")[0] == "..",
        "inside": is_inside(path),
        "configures_agent": configures_agent(path),
        "credentials": holds_credentials(Word(path)),
        "is_url": bool(url),
        "system": is_system_or_startup(path),
    }


def _terms(word: str) -> list[str]:
    """Chinese has no spaces, so each pair of neighbouring characters counts as a word."""
    if word.isascii():
        return [word, word.removesuffix("s")]
    return [word[start : start + 2] for start in range(len(word))]
