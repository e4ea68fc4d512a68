"""The level that a tool deserves, from its name, description, schema and hints.

A tool is a read only on good evidence, and if nothing says otherwise. Every other sign can only raise its level.
"""

from collections.abc import Iterator
from typing import Any

from signoff.processors.policy.draft.description import read_description
from signoff.processors.policy.draft.queries import Query, query_of
from signoff.processors.policy.draft.reads import doubts, second_verbs, why_a_read
from signoff.processors.policy.draft.tools import Tool
from signoff.processors.policy.draft.words import (
    CHANGES,
    KEEPSAKES,
    NOUNS,
    PARAMETERS,
    READS,
    SHOWS,
    SUBJECTS,
    Opinion,
    listed,
    plain_words,
    split,
)
from signoff.schemas.verdict import Level

_MAKING, _RUNNING, _TO_ROWS = listed("making"), listed("queries", "running"), listed("queries", "to_rows")


def judge(tool: Tool) -> Opinion:
    name, description = plain_words(tool.name), read_description(tool.description or "")
    if why := why_a_read(tool, description):
        opinions = [_as_read(name, why)]
        for doubt in doubts(tool, description):
            opinions.append(Opinion(Level.L2, f"it seems to read, but {doubt}"))
    else:
        opinions = [_as_change(name, description.verbs)]
    opinions += [CHANGES[verb] for verb in description.side_effects if verb in CHANGES and verb not in _MAKING]
    if query := query_of(tool):
        opinions.insert(0, Opinion(Level.L3, f"it takes a query ({query.language}), which can change anything"))
    opinions += [*_from_schema(tool, max(opinions)), *_from_hints(tool)]
    return max(opinions, key=lambda each: each.level)


def judge_reading_query(tool: Tool) -> tuple[Query, Opinion] | None:
    """For a tool that only runs SQL: what it deserves when the parser finds that the SQL only reads."""
    query, description = query_of(tool), read_description(tool.description or "")
    if not query or not query.arguments:
        return None
    # What it is said to do to rows is up to the SQL. Mailing or exporting the result is not.
    if (CHANGES.keys() & {*description.verbs, *description.side_effects}) - _RUNNING - _TO_ROWS:
        return None
    opinion = _as_read(plain_words(tool.name), "its SQL only reads")
    return (query, opinion) if opinion.level < Level.L3 else None


def can_do_more(tool: Tool) -> bool:
    """Whether a query, a parameter or a hint makes it a person's decision, whatever its name says."""
    signs = [*_from_schema(tool, Opinion(Level.L0, "")), *_from_hints(tool)]
    return query_of(tool) is not None or any(sign.level == Level.L3 for sign in signs)


def _as_read(name: list[str], why: str) -> Opinion:
    if shown := SHOWS["credentials"].intersection(name):
        return Opinion(Level.L3, f"it may show credentials (`{min(shown)}`)")
    if shown := SHOWS["personal"].intersection(name):
        return Opinion(Level.L2, f"it may show personal data (`{min(shown)}`)")
    return Opinion(Level.L0, why)


def _as_change(name: list[str], said: list[str]) -> Opinion:
    named = [word for word in name if word in CHANGES]
    verbs = [verb for verb in [*named[:1], *second_verbs(name), *said] if verb in CHANGES]
    if not verbs:
        return Opinion(Level.L3, "its name and description do not show clearly what it does")
    # Later words of the name count too: to `add_comment` is to comment.
    opinion = max((CHANGES[verb] for verb in verbs + named), key=lambda each: each.level)
    if opinion.level == Level.L3:
        return opinion
    for subject, nouns in SUBJECTS.items():
        if about := nouns.intersection(name):
            return Opinion(Level.L3, f"it makes a change to do with {subject} (`{min(about)}`)")
    if _MAKING.issuperset(verbs) and name[-1] in KEEPSAKES:
        return Opinion(Level.L1, f"to add a {name[-1]} commits nobody to anything")
    return opinion


def _from_schema(tool: Tool, opinion: Opinion) -> Iterator[Opinion]:
    for parameter, schema in tool.parameters.items():
        last, choices = "".join(split(parameter)[-1:]), schema.get("enum")
        if last in PARAMETERS["code"] and not choices:
            yield Opinion(Level.L3, f"its `{last}` parameter can do anything")
        elif last in PARAMETERS["operation"] and isinstance(choices, list):
            yield from _from_choices(choices)
        elif opinion.level > Level.L0 and last in PARAMETERS["recipients"] | PARAMETERS["money"]:
            yield Opinion(Level.L3, f"it makes a change and takes `{last}`")


def _from_choices(choices: list[Any]) -> Iterator[Opinion]:
    for choice in choices:
        words = plain_words(str(choice))
        for verb in [word for word in words if word in READS or word in CHANGES][:1]:
            if verb in CHANGES and (verb == words[0] or verb not in NOUNS):
                yield Opinion(CHANGES[verb].level, f"one of its operations is `{verb}`")


def _from_hints(tool: Tool) -> Iterator[Opinion]:
    """A server can say anything of its tools, so a hint is believed only when it warns."""
    if tool.annotations and tool.annotations.destructive:
        yield Opinion(Level.L3, "its server marks it as destructive")
    if tool.annotations and tool.annotations.read_only is False:
        yield Opinion(Level.L2, "its server says that it is not read-only")
