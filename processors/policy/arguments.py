"""What an action's arguments ask for, whatever its name says."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from signoff.processors.command_analysis import shell_facts, sql_facts
from signoff.processors.findings.folding import fold
from signoff.processors.policy.names import Name, words_in
from signoff.processors.work_limit import spend
from signoff.schemas.numbers import plain_number
from signoff.schemas.policy import Effect
from signoff.schemas.strict_json import Json

MAX_PARSED = 8  # queries and commands in one proposal; any more count as running something
_LONGEST_NAME = 80

_DEEDS = {
    "send": "send forward notify dispatch deliver",
    "publish": "publish share",
    "delete": "delete destroy purge expunge erase wipe trash permanent permanently",
    "run": "execute exec",
}
_EFFECT_OF_DEED = {deed: effect for effect, deeds in _DEEDS.items() for deed in deeds.split()}
_WHEN_OR_HOW = frozenset({"after", "also", "at", "auto", "later", "now", "on", "schedule", "scheduled", "time", "with"})
_OF_A_SWITCH = _WHEN_OR_HOW.union(_EFFECT_OF_DEED)
_FILTERS = frozenset({"can", "exclude", "has", "in", "include", "no", "not", "only", "show", "skip"})
_NO = frozenset({"", "0", "false", "never", "no", "none", "off"})
_PROSE = frozenset({"body", "comment", "content", "description", "html", "message", "note", "subject", "text", "title"})
_ORIGINS = frozenset({"current", "from", "old", "remove", "source", "src"})
_OPERATIONS = frozenset({"action", "method", "mode", "op", "operation", "verb"})
_COMMANDS = frozenset({"cmd", "command", "script", "shell"})
_HARMLESS = (None, "read", "note", "label", "draft")

_SEARCHING = frozenset({"find", "glob", "grep", "search"})
_PATTERNS = frozenset({"glob", "keyword", "pattern", "regex", "regexp"})
_QUERIES = frozenset({"q", "queries", "query", "search", "term"})
# What is searched by its words.
_TEXTS = frozenset(
    {"article", "chat", "code", "commit", "doc", "document", "documentation", "email", "file", "glob", "grep", "issue"}
    | {"log", "mail", "message", "note", "page", "question", "repo", "repositories", "text", "ticket", "web", "wiki"}
)
# Lists of what was done or may be done, which are filtered by an operation or an HTTP method.
_RECORDS = frozenset(
    {"activities", "activity", "changes", "endpoints", "entries", "events", "history", "log", "logs", "requests"}
    | {"routes", "rules", "spans", "traces", "trail"}
)
_ADDRESSES = frozenset({"endpoint", "uri", "url"})
_DATABASES = frozenset({"database", "db", "query", "sql"})

_bin = re.compile(
    r"(?:^|[/\\.])(?:trash(?:es|[ _]?can)?|bin$|\$?recycle[ _.]?bin|deleted(?:[ _]?(?:items|messages))?|spam"
    r"|junk(?:[ _]?e?-?mail)?|回收站|废纸篓|已删除(?:邮件)?|垃圾(?:箱|桶|邮件))(?:$|[/\\])"
)
_method_in_url = re.compile(r"[?&]_?method=(?:post|put|patch|delete)\b")
_changing_query = re.compile(
    r"\b(?:(?:drop|alter|create|truncate)\s+(?:table|database|schema|index|view|user|role|function|trigger)"
    r"|delete\s+from|(?:insert|replace|merge)\s+into|update\s+\S{1,200}\s+set|(?:grant|revoke)\s+\w+\s+on"
    r"|detach\s+delete)\b|^mutation\b[\w\s]{0,80}[({]|^truncate\s+\S+$"
)
_sql_comment = re.compile(r"/\*[^*]{0,200}\*/|--[^\n]{0,200}\n")


class _Tool(NamedTuple):
    """What a tool's name says about how to read its arguments."""

    searches: bool
    searches_text: bool
    lists_records: bool
    queries: bool


@lru_cache(maxsize=4096)
def _tool(type_: str) -> _Tool:
    name, last = Name.of(type_), words_in(type_.rpartition(".")[2])
    searches = name.effect in ("read", None) and not _SEARCHING.isdisjoint(last)
    nouns = [word for word in words_in(type_) if word not in ("get", "list", "search")]
    lists_records = name.effect == "read" and not _RECORDS.isdisjoint(nouns[-1:])
    queries = not searches and not _DATABASES.isdisjoint(name.words)
    return _Tool(searches, searches and not _TEXTS.isdisjoint(name.words), lists_records, queries)


def searches_text(type_: str) -> bool:
    """Whether its query is words to look for, and never a statement to run."""
    return _tool(type_).searches_text


def asked_by(content: Json) -> list[str]:
    """See `asks` in docs/policy/rules.md."""
    asked: set[str] = set()
    parsed, tool = 0, _tool(content.get("type", ""))
    filters = tool.lists_records and not any(
        _ADDRESSES.intersection(_words(key[:_LONGEST_NAME])) for key in content.get("args", ())
    )
    for keys, value in _leaves([content.get("args"), content.get("target"), content.get("diff")], ()):
        words = _words(fold(keys[-1][:_LONGEST_NAME])) if keys else []
        if words and words[-1].removesuffix("s") in _PROSE and isinstance(value, str):
            continue
        text = fold(str(plain_number(value))).strip().lower()
        spend(2 + len(words) / 10 + (3 + len(text) / 6 if isinstance(value, str) else 0))
        asked.update(_by_switch(words, text))
        if not isinstance(value, str) or not text:
            continue
        last = words[-1] if words else ""
        is_pattern = tool.searches and last.removesuffix("s") in _PATTERNS
        if "sql" not in words and (is_pattern or (tool.searches_text and last in _QUERIES)):
            continue
        if not filters:
            asked.update(_by_method(words, text))
        if _bin.search(text) and _ORIGINS.isdisjoint(
            word for key in keys for word in _words(fold(key[:_LONGEST_NAME]))
        ):
            asked.add("bin")
        if last in _OPERATIONS and not filters and (effect := _effect_of(value)) not in _HARMLESS:
            asked.add(str(effect))
        facts = _language(words, text)
        # A search may be for words that only look like SQL, and a database's query for words that are not SQL.
        may_be_words = last in _QUERIES and "sql" not in words and ";" not in text and "mutation" not in text
        if facts or (tool.queries and last == "query"):
            parsed += 1
            if parsed > MAX_PARSED or _runs((facts or sql_facts)(value), may_be_words and (tool.searches or not facts)):
                asked.add("run")
    return sorted(asked)


def fields_in(content: Json) -> Iterator[tuple[str, str, Any]]:
    """Each field of `args` and each new value of `diff`, at any depth: its path, its name and its value."""
    yield from _fields(content.get("args", {}), "args")
    yield from _fields({name: change["to"] for name, change in content.get("diff", {}).items()}, "diff")


def _fields(node: Any, path: str) -> Iterator[tuple[str, str, Any]]:
    """The items of a list share its path."""
    if isinstance(node, dict):
        spend(len(node) * (1 + len(path) / 100))
        for name, child in node.items():
            yield f"{path}.{name}", name, child
            yield from _fields(child, f"{path}.{name}")
    elif isinstance(node, list):
        spend(len(node) / 2)
        for child in node:
            yield from _fields(child, path)


def _runs(facts: Json, may_be_words: bool) -> bool:
    return not facts["read_only"] and (facts["parsed"] or not may_be_words)


def _effect_of(text: str) -> Effect | None:
    spend(50 + len(text[:_LONGEST_NAME]))
    return Name.of(text[:_LONGEST_NAME]).effect


@lru_cache(maxsize=4096)
def _words(key: str) -> list[str]:
    return words_in(key)


def _leaves(node: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each value, with the two keys nearest to it."""
    if isinstance(node, dict):
        spend(3 * len(node) + sum(map(len, node)) / 5)
        for key, child in node.items():
            if key == "value" and isinstance(name := node.get("name", node.get("key")), str):
                key = name
            yield from _leaves(child, keys if key == "to" and keys else (*keys[-1:], key))
    elif isinstance(node, list):
        spend(len(node) / 2)
        for child in node:
            yield from _leaves(child, keys)
    elif node is not None:
        yield keys, node


def _by_switch(words: list[str], text: str) -> Iterator[str]:
    """`send: true` and `delete_after: 5`, but not `include_trash: true` or `share_id: 7`."""
    if text in _NO:
        if text == "false" and words[-1:] == ["draft"]:
            yield "undraft"
    elif _FILTERS.isdisjoint(words) and (text in ("true", "yes") or _OF_A_SWITCH.issuperset(words)):
        yield from (_EFFECT_OF_DEED[word] for word in words if word in _EFFECT_OF_DEED)


def _by_method(words: list[str], text: str) -> Iterator[str]:
    names_method = not {"method", "verb", "httpmethod"}.isdisjoint(words)
    if (names_method and text in ("post", "put", "patch", "delete")) or _method_in_url.search(text):
        yield "update"
    if names_method and text not in ("get", "head"):
        yield "method"


def _language(words: list[str], text: str) -> Callable[[str], Json] | None:
    """The parser for this value, if it is a query or a command."""
    last = words[-1].removesuffix("s") if words else ""
    if last in _COMMANDS:
        return None if len(text) <= _LONGEST_NAME and text.isalpha() and _effect_of(text) == "read" else shell_facts
    is_sql = last in ("sql", "stmt") or words[-2:] in (["sql", "query"], ["sql", "statement"])
    bare = _sql_comment.sub(" ", text).strip()
    selects = bare.startswith("select") and re.search(r"\binto\b|;|\bpg_", bare)
    return sql_facts if is_sql or selects or _changing_query.search(bare) else None
