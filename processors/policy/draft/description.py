"""What a tool's description says that it does."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from signoff.processors.policy.draft.words import (
    CHANGES,
    CONJUNCTIONS,
    KNOWN,
    NOUNS,
    PLAIN_VERBS,
    READS,
    listed,
    plain,
    plain_words,
    split,
)

MAX_DESCRIPTION = 2000

_FILLERS = listed("fillers") | CONJUNCTIONS
_OBJECTS, _NOT_OBJECTS, _LEADS = (listed("prose", kind) for kind in ("objects", "not_objects", "leads"))
_PREPOSITIONS, _OWN_DEEDS = listed("prose", "prepositions"), listed("prose", "own_deeds")
_SHAPING, _PRODUCING = listed("prose", "shaping"), listed("reads", "producing")
_ADVICE = re.compile(r"(?i)^\W*(?:to|for|if you|use|call|pass|you|see|prefer|example|e\.g|do not|don't|never)\b")
_ABOUT_OTHERS = re.compile(
    r"(?i)\b(that|which|who|whether|how|what|if|when|where|not|never|no|without|would|can(?! also))\b"
)
_PASSIVE = re.compile(
    r"(?i)\b(?:is|are|gets?|will be)(?: (?:also|then|now|\w+ly))? "
    r"(saved|written|marked|deleted|removed|cleared|consumed|created|charged|billed|acknowledged|reset|notified)\b"
)
_WARNING = re.compile(
    r"(?i)\b(side.effects?|irreversible|cannot be undone|newly created|to (?:the )?(?:local )?disk)\b"
)
# A list is of many things. To list one thing is to offer it.
_OFFER = re.compile(r"(?i)lists? an? [a-z]{1,30} (?:for sale|on|in|at)\b")
_DENIED = re.compile(r"(?i)\b(?:no|not|never|without|free)\b")


class Description(NamedTuple):
    verbs: list[str]  # those of its first paragraph, the opening word first
    opens_with_unknown_verb: bool
    side_effects: list[str]  # words, anywhere in it, which say that it changes something else too


def read_description(text: str) -> Description:
    text = re.sub(r"^\W*\[[^\]\n]{1,40}\]", "", text.strip()[:MAX_DESCRIPTION])  # a tag such as [Beta]
    verbs = _verbs(text.split("\n\n")[0])
    words = split(text[:200])
    after = words[words.index(verbs[0]) + 1 :][:1] if verbs and verbs[0] in words else []
    is_unknown_verb = bool(after) and verbs[0] not in READS and after[0] in {*_OBJECTS, "up", "down", "off"}
    side_effects = [said for said in _side_effects(text) if said not in {*verbs[:1], *_PRODUCING}]
    return Description(verbs, is_unknown_verb, side_effects)


def _verbs(paragraph: str) -> list[str]:
    """The verbs that open the description ("List, add or delete"), and plain ones that open a later clause."""
    first, *later = re.split(r"[.;:!。；]\s*|\b(?=(?:and|then|also)\b)", paragraph)
    opening, *joined = (_opening(clause) for clause in re.split(r"[,/，、并]|\bor\b", first, maxsplit=6))
    is_a_list_of_verbs = bool(re.match(r"\W*\w+\s*(?:[,/]|or\b|$)", first))
    if is_a_list_of_verbs and len(first.split()) == 1:  # "Get and set"
        joined += map(_opening, later[:1])
    others = [*joined, *(_opening(clause) for clause in later)]
    verbs = [verb for verb in others if verb in PLAIN_VERBS or (verb in CHANGES and is_a_list_of_verbs)]
    return [opening, *verbs] if opening or verbs else []


def _opening(clause: str) -> str:
    words = (word for word in plain_words(clause) if word not in _FILLERS)
    word = next((word for word in words if word in KNOWN or not word.endswith("ly")), "")
    is_a_purpose = f"for {word}" in clause  # "Tool for listing"
    return next((stem for stem in _stems(word) if stem in KNOWN and is_a_purpose), word)


def _side_effects(text: str) -> Iterator[str]:
    if offer := _OFFER.match(text):
        yield offer[0].lower()
    for sentence in re.split(r"[.!;](?:\s|$)|\n\s*[\n*-]", text):
        is_first = text.startswith(sentence)
        if _ADVICE.match(sentence) and not is_first:
            continue  # it tells the reader what to do next
        for clause in re.split(r"[,:(—]|\s-\s", sentence):
            if (warning := _WARNING.search(clause)) and not _DENIED.search(clause):
                yield warning[1].lower()
            clause = clause.removeprefix(" which ")  # after a comma, it speaks of the whole deed
            own = "".join(_ABOUT_OTHERS.split(clause, maxsplit=1)[:2])
            if passive := _PASSIVE.search(own):
                yield passive[1].lower()
            yield from _changing_verbs(split(own), is_first=is_first)


def _changing_verbs(words: list[str], *, is_first: bool) -> Iterator[str]:
    """As in "marks them", "and store the" and "creating one", but not "and comments" or the advice "Set a limit"."""
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        verb = next((form for form in (plain(word), *_stems(word)) if form in CHANGES), None)
        is_led = before in _LEADS or before.endswith("ly")
        is_shaping = word.removesuffix("s") in _SHAPING
        is_on_the_result = before in CONJUNCTIONS and after in ("it", "them") and word not in _PREPOSITIONS
        if is_on_the_result and (verb or not (is_shaping or plain(word) in READS)):
            yield verb or word[:30]
        if not verb or is_shaping or not (is_led or not before) or after in _NOT_OBJECTS:
            continue
        # After the first sentence, a bare verb is an instruction to the reader.
        if verb == word and not is_first and before not in _OWN_DEEDS and "will" not in words:
            continue
        states = word != verb and verb not in NOUNS and after and after not in _PREPOSITIONS
        is_plain = is_led and verb == word and verb in PLAIN_VERBS
        if after in _OBJECTS or states or is_plain or before in _OWN_DEEDS:
            yield verb


def _stems(word: str) -> tuple[str, ...]:
    stem = word.removesuffix("ing")
    return (stem, f"{stem}e", stem[:-1]) if stem != word else ()
