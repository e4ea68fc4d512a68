"""The level that a tool deserves, from its name, description, schema and hints.

A tool is a read only if something says so and nothing says otherwise. Every other sign can only raise its level.
"""

import re
import tomllib
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import Any, NamedTuple

from signoff.processors.policy.draft.tools import Tool
from signoff.processors.policy.names import ALWAYS_VERBS, VERBS
from signoff.schemas.verdict import Level

MAX_DESCRIPTION = 2000

_VOCABULARY = tomllib.loads(files(__package__).joinpath("vocabulary.toml").read_text(encoding="utf-8"))


class Opinion(NamedTuple):
    level: Level
    why: str


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _verbs_of(effects: str) -> frozenset[str]:
    return frozenset(verb for effect, verbs in VERBS.items() if effect in effects.split() for verb in verbs.split())


_LIKELY_READS = _set(_VOCABULARY["reads"]["likely"])
_SURE_READS = (_verbs_of("read note") - _LIKELY_READS) | _set(_VOCABULARY["reads"]["sure"])
_READS = _SURE_READS | _LIKELY_READS
_PROGRAMS, _PRODUCING = _set(_VOCABULARY["reads"]["programs"]), _set(_VOCABULARY["reads"]["producing"])
_KINDS_OF_CHANGE = _VOCABULARY["changes"].items()
_MEANINGS = {verb: meaning for meaning, kind in _KINDS_OF_CHANGE for verb in _verbs_of(kind["effects"])}
_MEANINGS |= {verb: meaning for meaning, kind in _KINDS_OF_CHANGE for verb in _set(kind["verbs"])}
_CHANGES = {
    verb: Opinion(Level(_VOCABULARY["changes"][meaning]["level"]), f"`{verb}` {meaning}")
    for verb, meaning in _MEANINGS.items()
    if verb not in _READS
}
_PLAIN_VERBS = (ALWAYS_VERBS - {"update"}) | _set(_VOCABULARY["plain_verbs"])  # in prose, "updates" are often things
_CONJUNCTIONS, _FILLERS, _DERIVED, _KEEPSAKES, _MAKING = (
    _set(_VOCABULARY[name]) for name in ("conjunctions", "fillers", "derived", "keepsakes", "making")
)
_SUBJECTS, _SHOWS, _PARAMETERS = (
    {kind: _set(text) for kind, text in _VOCABULARY[name].items()} for name in ("subjects", "shows", "parameters")
)
_PHRASAL_CHANGES = _set(_VOCABULARY["phrasal_changes"])
_KNOWN = _READS.union(_CHANGES, _DERIVED, _KEEPSAKES, *_SUBJECTS.values(), *_SHOWS.values())


def judge(tool: Tool) -> Opinion:
    name, said = _words(tool.name), _said_verbs(tool.description or "")
    why = _why_a_read(name, said)
    opinion = _as_read(name, why) if why else _as_change(name, said)
    return max([opinion, *_from_schema(tool, opinion), *_from_hints(tool)], key=lambda each: each.level)


def _why_a_read(name: list[str], said: list[str]) -> str | None:
    first = next((word for word in name if word in _READS or word in _CHANGES), "")
    reads = [word for word in name if word in _READS]
    opening = said[0] if said else ""
    if name == ["cd"] or (len(name) == 1 and name[0] in _PROGRAMS and not _CHANGES.keys() & said):
        return f"`{name[0]}` is the name of a program that only reads"
    if first in _SURE_READS or _DERIVED.intersection(name[-2:]):
        said = [verb for verb in said if verb not in _PRODUCING]
    if _CHANGES.keys() & {*said, *_second_verbs(name)} or _PHRASAL_CHANGES.intersection(map("-".join, pairwise(name))):
        return None
    if first in _CHANGES and first not in _PRODUCING:
        # `mark_as_read` is no read, but `pull_request_read` and `git_branch` are if their descriptions say so.
        is_a_noun = bool(reads) or first != name[0]
        return f"its description starts with `{opening}`" if is_a_noun and opening in _SURE_READS else None
    if opening in _PRODUCING and _DERIVED.intersection(name[-2:]):
        return "it works something out"
    # A verb that ends a long name may be a noun, as in `groom_mailing_list`.
    if _SURE_READS.intersection(name[:-1] if len(name) > 2 or said else name) and first not in _PRODUCING:
        return f"`{first}` only looks"
    if opening in _SURE_READS or (opening in _READS and (reads or opening == "return")):
        return f"its description starts with `{opening}`"
    return None


def _as_read(name: list[str], why: str) -> Opinion:
    if shown := _SHOWS["credentials"].intersection(name):
        return Opinion(Level.L3, f"it may show credentials (`{min(shown)}`)")
    if shown := _SHOWS["personal"].intersection(name):
        return Opinion(Level.L2, f"it may show personal data (`{min(shown)}`)")
    return Opinion(Level.L0, why)


def _as_change(name: list[str], said: list[str]) -> Opinion:
    named = [word for word in name if word in _CHANGES]
    verbs = [verb for verb in [*named[:1], *_second_verbs(name), *said] if verb in _CHANGES]
    if not verbs:
        return Opinion(Level.L3, "nothing in its name or description shows what it does")
    # Later words of the name count too: to `add_comment` is to comment.
    opinion = max((_CHANGES[verb] for verb in verbs + named), key=lambda each: each.level)
    if opinion.level == Level.L3:
        return opinion
    for subject, nouns in _SUBJECTS.items():
        if about := nouns.intersection(name):
            return Opinion(Level.L3, f"it makes a change to do with {subject} (`{min(about)}`)")
    if _MAKING.issuperset(verbs) and name[-1] in _KEEPSAKES:
        return Opinion(Level.L1, f"to add a {name[-1]} commits nobody to anything")
    return opinion


def _from_schema(tool: Tool, opinion: Opinion) -> Iterator[Opinion]:
    properties = (tool.input_schema or {}).get("properties")
    for parameter, schema in properties.items() if isinstance(properties, dict) else ():
        last = "".join(_split(parameter)[-1:])
        choices = schema.get("enum") if isinstance(schema, dict) else None
        if last in _PARAMETERS["code"] and not choices:
            yield Opinion(Level.L3, f"its `{last}` parameter can do anything")
        elif last in _PARAMETERS["operation"] and isinstance(choices, list):
            yield from _from_choices(choices)
        elif opinion.level > Level.L0 and last in _PARAMETERS["recipients"] | _PARAMETERS["money"]:
            yield Opinion(Level.L3, f"it makes a change and takes `{last}`")


def _from_choices(choices: list[Any]) -> Iterator[Opinion]:
    for choice in choices:
        for verb in _words(str(choice))[:1]:
            if verb in _CHANGES:
                yield Opinion(_CHANGES[verb].level, f"one of its operations is `{verb}`")


def _from_hints(tool: Tool) -> Iterator[Opinion]:
    """A server can say anything of its tools, so a hint is believed only when it warns."""
    if tool.annotations and tool.annotations.destructive:
        yield Opinion(Level.L3, "its server marks it as destructive")
    if tool.annotations and tool.annotations.read_only is False:
        yield Opinion(Level.L2, "its server says that it is not read-only")


def _second_verbs(name: list[str]) -> list[str]:
    joined = [word for previous, word in pairwise(name) if previous in _CONJUNCTIONS]
    return joined + [word for word in name if word in _PLAIN_VERBS]


def _said_verbs(description: str) -> list[str]:
    """The verbs that open the description ("List, add or delete"), and plain ones that open a later clause."""
    paragraph = description.strip()[:MAX_DESCRIPTION].split("\n\n")[0]
    first, *later = re.split(r"[.;:!。；]\s*|\b(?=(?:and|then|also)\b)", paragraph)
    opening, *joined = (_opening(clause) for clause in re.split(r"[,/，、并]|\bor\b", first, maxsplit=6))
    is_a_list_of_verbs = bool(re.match(r"\W*\w+\s*(?:[,/]|or\b|$)", first))
    others = [*joined, *(_opening(clause) for clause in later)]
    verbs = [verb for verb in others if verb in _PLAIN_VERBS or (verb in _CHANGES and is_a_list_of_verbs)]
    return [opening, *verbs] if opening or verbs else []


def _opening(clause: str) -> str:
    words = (word for word in _words(clause) if word not in _FILLERS | _CONJUNCTIONS)
    return next((word for word in words if word in _KNOWN or not word.endswith("ly")), "")


def _words(text: str) -> list[str]:
    return [next((form for form in _plain_forms(word) if form in _KNOWN), word) for word in _split(text)]


def _split(text: str) -> list[str]:
    return [word.lower() for word in _word_pattern().findall(text)]


def _plain_forms(word: str) -> Iterable[str]:
    return word, word.removesuffix("s"), word.removesuffix("es"), re.sub("ies$", "y", word)


@cache
def _word_pattern() -> re.Pattern[str]:
    chinese = sorted((word for word in _KNOWN if not word.isascii()), key=len, reverse=True)
    return re.compile("|".join([r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", *chinese]))
