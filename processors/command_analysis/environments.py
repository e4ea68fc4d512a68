"""The words by which a command says where it deploys."""

import posixpath
import re

_PLACE_OPTIONS = re.compile(
    r"-[nea]|--(?:namespace|(?:kube-)?context|cluster|env|environment|stage|target|profile|app)"
)
_PLACE_SETTINGS = re.compile(r"(?<!node_)env|stage|namespace|context|cluster|target|profile|workspace|config|file|dir")
_NEGATED = re.compile(r"(?<![a-z])(?:non|not|no|pre)[-_.][a-z]+")
_DRY_RUN = re.compile(r"--dry-?run(?:=(?:client|server|true))?")
_REHEARSALS = frozenset({"staging", "stage", "dev", "development", "test", "qa", "preview", "sandbox"})


def is_dry_run(call: list[str]) -> bool:
    asked = [word for word in call if word.startswith("--dry")]
    return bool(asked) and all(map(_DRY_RUN.fullmatch, asked))


def speaks_of_deploying(call: list[str]) -> bool:
    """Folders do not count: `docs/deploy/notes.md` deploys nothing."""
    return any("deploy" in _terms(posixpath.basename(word)) for word in call[1:]) or "deploy" in _terms(call[0])


def chooses_environment(call: list[str]) -> bool:
    return call[0] in ("kubectx", "kubens") or not {"use-context", "set-context", "select"}.isdisjoint(call[1:3])


def environments_in(call: list[str]) -> set[str]:
    """Where an option such as `-n staging` names a rehearsal, the other words are only names of things."""
    chosen, others = set[str](), set[str]()
    for before, word in zip(["", *call], call, strict=False):
        name, equals, value = word.lower().partition("=")
        if _PLACE_OPTIONS.fullmatch(name if equals else before) or name in ("--prod", "--production"):
            chosen |= _terms(value or word)
        elif not equals or name.startswith("-") or _PLACE_SETTINGS.search(name):
            others |= _terms(value or word)
    return chosen if chosen & _REHEARSALS else chosen | others


def _terms(word: str) -> set[str]:
    """A word with spaces in it is a message."""
    return set() if " " in word else set(re.findall(r"[^\W_]+", _NEGATED.sub("", word.lower())))
