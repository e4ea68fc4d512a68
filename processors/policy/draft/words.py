"""The vocabulary by which tools are judged, and the plain forms of the words in a name or a description."""

import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from signoff.processors.policy.names import ALWAYS_VERBS, VERBS
from signoff.schemas.verdict import Level

VOCABULARY = tomllib.loads(files(__package__).joinpath("vocabulary.toml").read_text(encoding="utf-8"))


class Opinion(NamedTuple):
    level: Level
    why: str


def listed(*keys: str) -> frozenset[str]:
    """The words at this place in vocabulary.toml."""
    node = VOCABULARY
    for key in keys:
        node = node[key]
    return frozenset(str(node).split())


def _verbs_of(effects: str) -> frozenset[str]:
    return frozenset(verb for effect, verbs in VERBS.items() if effect in effects.split() for verb in verbs.split())


LIKELY_READS = listed("reads", "likely")
SURE_READS = (_verbs_of("read note") - LIKELY_READS) | listed("reads", "sure")
READS = SURE_READS | LIKELY_READS
_KINDS_OF_CHANGE = VOCABULARY["changes"].items()
_MEANINGS = {verb: meaning for meaning, kind in _KINDS_OF_CHANGE for verb in _verbs_of(kind["effects"])}
_MEANINGS |= {verb: meaning for meaning, kind in _KINDS_OF_CHANGE for verb in kind["verbs"].split()}
CHANGES = {
    verb: Opinion(Level(VOCABULARY["changes"][meaning]["level"]), f"`{verb}` {meaning}")
    for verb, meaning in _MEANINGS.items()
    if verb not in READS
}
PLAIN_VERBS = (ALWAYS_VERBS - {"update"}) | listed("plain_verbs")  # in prose, "updates" are often things
CONJUNCTIONS, DERIVED, KEEPSAKES, NOUNS = map(listed, ("conjunctions", "derived", "keepsakes", "nouns"))
SUBJECTS, SHOWS, PARAMETERS = (
    {kind: listed(table, kind) for kind in VOCABULARY[table]} for table in ("subjects", "shows", "parameters")
)
KNOWN = READS.union(CHANGES, DERIVED, KEEPSAKES, *SUBJECTS.values(), *SHOWS.values())


def plain_words(text: str) -> list[str]:
    return [plain(word) for word in split(text)]


def plain(word: str) -> str:
    forms = word, word.removesuffix("s"), word.removesuffix("es"), re.sub("ies$", "y", word)
    return next((form for form in forms if form in KNOWN), word)


def split(text: str) -> list[str]:
    return [word.lower() for word in _word_pattern().findall(text)]


@cache
def _word_pattern() -> re.Pattern[str]:
    chinese = sorted((word for word in KNOWN if not word.isascii()), key=len, reverse=True)
    return re.compile("|".join([r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+", *chinese]))
