"""Whether there is good evidence that a tool only reads."""

import re
from collections.abc import Iterator
from itertools import pairwise

from signoff.processors.policy.draft.description import MAX_DESCRIPTION, Description
from signoff.processors.policy.draft.tools import Tool
from signoff.processors.policy.draft.words import (
    CHANGES,
    CONJUNCTIONS,
    DERIVED,
    NOUNS,
    PARAMETERS,
    PLAIN_VERBS,
    READS,
    SURE_READS,
    listed,
    plain_words,
    split,
)

_PROGRAMS, _PRODUCING, _NEVER_NOUNS, _GIVING, _CONFIRMING, _CONFIRMED = (
    listed("reads", kind) for kind in ("programs", "producing", "never_nouns", "giving", "confirming", "confirmed")
)
_PHRASAL_CHANGES, _INFORMATION = listed("phrasal_changes"), listed("reads", "information")
_LAST_PART = re.compile(r"[.:/]|__")


def why_a_read(tool: Tool, description: Description) -> str | None:
    """Its name and its description must agree. Where one is silent, the other must leave no doubt."""
    name, said = plain_words(tool.name), description.verbs
    last_part = plain_words(_LAST_PART.split(tool.name)[-1])
    if SURE_READS.intersection(last_part[:1]) and NOUNS.issuperset(CHANGES.keys() & name):
        name = last_part  # in `orders.list`, all before the dot says where
    first = next((word for word in name if word in READS or word in CHANGES), "")
    opening = said[0] if said else ""
    if name == ["cd"] or (len(name) == 1 and name[0] in _PROGRAMS and not CHANGES.keys() & said):
        return f"`{name[0]}` is the name of a program that only reads"
    is_derived = not DERIVED.isdisjoint(name[-2:])
    if first in SURE_READS or is_derived:
        said = [verb for verb in said if verb not in _PRODUCING]
    if CHANGES.keys() & {*said, *second_verbs(name)} or _PHRASAL_CHANGES.intersection(map("-".join, pairwise(name))):
        return None
    if opening in _PRODUCING and is_derived and (first in _PRODUCING or first not in CHANGES):
        return "it works something out"
    if first in _CONFIRMING and _CONFIRMED.intersection(name):  # to verify an address is to record that it is real
        return None
    if first in _GIVING and first == name[0]:  # `return_order`, `give_feedback`
        return None
    if first in CHANGES and first not in _PRODUCING:
        # `mark_as_read` and `sync_issues` are no reads, but `label_list` and `git_branch` may be.
        is_a_noun = first in NOUNS and (first != name[0] or not READS.isdisjoint(name))
        is_a_noun = is_a_noun and all(word in NOUNS for word in name if word in CHANGES)
        return f"its description starts with `{opening}`" if is_a_noun and opening in SURE_READS else None
    if first not in READS and not is_derived and not _names_what_is_read(name, tool):
        return None
    if opening in SURE_READS or (opening in READS and (first in READS or _says_returns(tool))):
        return f"`{first}` only looks" if first in SURE_READS else f"its description starts with `{opening}`"
    if first in SURE_READS and not description.opens_with_unknown_verb:
        # It may be a noun after a verb that we do not know, as in `groom_mailing_list` and `warm_search_index`.
        return f"`{first}` only looks" if first in _NEVER_NOUNS or [first] == last_part[:1] else None
    return None


def second_verbs(name: list[str]) -> list[str]:
    joined = [word for previous, word in pairwise(name) if previous in CONJUNCTIONS]
    return joined + [word for word in name if word in PLAIN_VERBS]


def _says_returns(tool: Tool) -> bool:
    """As in "Returns the time", but not "Return an item"."""
    return bool(re.match(r"(?i)\W*(?:returns|provides)\b(?! an? new\b)", tool.description or ""))


def _names_what_is_read(name: list[str], tool: Tool) -> bool:
    """Any other word may be a verb that we do not know, as in `mirror_repo`: "Fetches a repo into ours"."""
    described = plain_words((tool.description or "")[:MAX_DESCRIPTION])
    return bool(_INFORMATION.intersection(name)) or set(name) <= set(described)


def doubts(tool: Tool, description: Description) -> Iterator[str]:
    """Signs that a tool which seems to read changes something too."""
    yield from (f"its description says `{said}`" for said in description.side_effects)
    for parameter, schema in tool.parameters.items():
        words = split(parameter)
        is_switch = schema.get("type") == "boolean" and PARAMETERS["switches"].intersection(words[:2])
        is_filter = PARAMETERS["filters"].intersection(words[:1])
        is_free_operation = words in (["action"], ["operation"], ["op"]) and "enum" not in schema
        if (is_switch and not is_filter) or is_free_operation or "_".join(words) in PARAMETERS["of_writers"]:
            yield f"it takes `{'_'.join(words)[:50]}`"
