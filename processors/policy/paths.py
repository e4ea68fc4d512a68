"""The file paths that a proposal names, with `..`, backslashes and escapes resolved."""

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import unquote

from signoff.processors.commands.paths import MAX_NAME, holds_credentials, is_system_or_startup
from signoff.processors.commands.syntax import Word
from signoff.processors.commands.tables import table, words
from signoff.processors.policy.names import words_in
from signoff.schemas.strict_json import Json

_PLACES = frozenset(
    {"dest", "destination", "dir", "directory", "dst", "file", "filename", "filepath", "folder", "from", "glob"}
    | {"name", "output", "parent", "path", "source", "src", "target", "to"}
)
_NOT_PLACES = frozenset({"body", "content", "text"})
_MAX_ALTERNATIVES = 64
_braces = re.compile(r"\{([^{}]*)\}")
_file_url = re.compile(r"\s*(?:view-source:|jar:)?file:(?://[^/]*(?=/)|(?=[/\\]))", re.I)


def paths_in(content: Json) -> list[Json]:
    named = {"target": content.get("target"), "args": content.get("args"), "diff": content.get("diff")}
    return list(_paths(named, frozenset()))


def _paths(value: Any, keys: frozenset[str]) -> Iterator[Json]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _paths(item, (keys & _PLACES) | {word.removesuffix("s") for word in words_in(key)})
    elif isinstance(value, list):
        for item in value:
            yield from _paths(item, keys)
    elif isinstance(value, str) and _NOT_PLACES.isdisjoint(keys) and (keys & _PLACES or _file_url.match(value)):
        yield from [_parsed(value)] if keys.isdisjoint(("glob", "pattern")) else _globs(value)


def _globs(text: str) -> list[Json]:
    """Each pattern in `*.{ts,env} !dist`. What is too much to read through may pick anything."""
    unread, globs = [text], list[str]()
    while unread:
        if len(text) > MAX_NAME or len(unread) + len(globs) > _MAX_ALTERNATIVES:
            return [_parsed(text) | {"credentials": True}]
        if braces := _braces.search(glob := unread.pop()):
            unread += [glob[: braces.start()] + choice + glob[braces.end() :] for choice in braces[1].split(",")]
        else:
            globs += re.findall(r"[^\s,]+", glob)
    return [_parsed(glob) | {"credentials": _picks_credentials(glob)} for glob in globs if not glob.startswith("!")]


def _picks_credentials(glob: str) -> bool:
    """Unlike a shell's, a search's wildcard matches a leading dot. One with no letter beside it singles out nothing."""
    names = words(table("names.toml")["credential_names"])
    wild = [part for part in glob.lower().split("/") if re.search(r"[*?\[]", part) and re.search(r"\w", part)]
    spelt = any(holds_credentials(Word(text)) for text in (glob, glob.replace("*", ""), glob.rstrip("*")))
    return spelt or any(fnmatchcase(name, part) for part in wild for name in names)


def _parsed(text: str) -> Json:
    if url := _file_url.match(text):
        text = re.split(r"[?#]", text[url.end() :])[0]
    path = posixpath.normpath(unquote(text).replace("\\", "/"))
    return {
        "path": path,
        "name": posixpath.basename(path),
        "words": [term for word in words_in(path) for term in _terms(word)],
        "escapes": path.partition("/")[0] == "..",
        "credentials": holds_credentials(Word(path)),
        "is_url": bool(url),
        "system": is_system_or_startup(path),
    }


def _terms(word: str) -> list[str]:
    """Chinese has no spaces, so each pair of neighbouring characters counts as a word."""
    if word.isascii():
        return [word, word.removesuffix("s")]
    return [word[start : start + 2] for start in range(len(word))]
