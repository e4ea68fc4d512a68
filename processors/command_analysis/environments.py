"""The words by which a command says where it deploys."""

import posixpath
import re

from signoff.processors.command_analysis.paths import MAX_NAME

_PLACE_OPTIONS = re.compile(
    r"-[ne]|--(?:namespace|(?:kube-)?context|cluster|env|environment|stage|target|profile|project|inventory)"
)
_KUBERNETES = ("kubectl", "oc", "helm", "helmfile", "skaffold", "flux")
_JOINED_NAMESPACE = re.compile(r"-n\w")  # other programs have options such as `-no-color`
_PLACE_SETTINGS = re.compile(r"(?<!node_)env|stage|namespace|context|cluster|target|profile|workspace")
_NEGATED = re.compile(r"(?<![a-z])(?:non|not|no|pre)[-_.][a-z]+")
_DRY_RUN = re.compile(r"--dry-?run(?:=(?:client|server|true))?")
_REHEARSALS = frozenset({"staging", "stage", "dev", "development", "test", "qa", "preview", "sandbox", "local"})
_SWITCHES = ("--", "-y", "--yes", "--force", "-v", "--verbose")  # the word after any other option may be its value
_REGION = re.compile(r"(?:[-_.](?:us|eu|uk|ap|asia|east|west|north|south|central|\d+))+$")
# `deploy.sh`, `deploy-web`, `site:deploy` and `release`, but neither `test_deploy.sh` nor `release_notes.py`.
_DEPLOYING = re.compile(
    r"(?:re)?deploy(?:[-_:.].*)?|(?!test|check|lint|verify|validate|debug)[\w:-]+[-_:]deploy(?:[-_:][\w:-]+)?(?:\.\w+)?"
    r"|(?:release|publish|ship|rollout|promote)(?:[-_:](?:to[-_])?(?:prod|production))?(?:\.\w+)?"
)


def is_dry_run(call: list[str]) -> bool:
    asked = [word for word in call if word.startswith("--dry")]
    return bool(asked) and all(map(_DRY_RUN.fullmatch, asked))


def speaks_of_deploying(call: list[str]) -> bool:
    """Folders do not count: `deploy/notes.txt` deploys nothing."""
    return any(map(_names_deploy, call))


def chooses_environment(call: list[str]) -> bool:
    return call[0] in ("kubectx", "kubens") or not {"use-context", "set-context", "select"}.isdisjoint(call[1:3])


def environments_in(call: list[str]) -> set[str]:
    """Only what an option or a whole operand says: the name of a file or a service would be a guess.

    Where an option such as `-n staging` names a rehearsal, the other words are only names of things.
    """
    chosen, others, chooses = set[str](), set[str](), chooses_environment(call)
    if posixpath.basename(call[0]) in _KUBERNETES:
        call = [part for word in call for part in (("-n", word[2:]) if _JOINED_NAMESPACE.match(word) else (word,))]
    for before, word in zip(["", *call], map(str.lower, call), strict=False):
        name, equals, value = word.partition("=")
        option = name if equals else before
        if _PLACE_OPTIONS.fullmatch(option) or name in ("--prod", "--production") or chooses:
            chosen |= _terms(value or word)
        elif equals and _PLACE_SETTINGS.search(name):
            others |= _terms(value)
        elif option in ("-a", "--app") or _names_deploy(word):
            stem = posixpath.splitext(posixpath.basename(value or word))[0]
            others |= _terms(word) & set(re.split("[-_:]", _REGION.sub("", stem[:MAX_NAME]))[-1:])
        elif not before.startswith("-") or before in _SWITCHES or "=" in before:
            others |= {place} if (place := _REGION.sub("", word[:MAX_NAME])).isalnum() else set()
    return chosen if chosen & _REHEARSALS else chosen | others


def _names_deploy(word: str) -> bool:
    return " " not in word and bool(_DEPLOYING.fullmatch(posixpath.basename(word)[:MAX_NAME].lower()))


def _terms(word: str) -> set[str]:
    """A word with spaces in it is a message."""
    return set() if " " in word else set(re.findall(r"[^\W_]+", _NEGATED.sub("", word.lower())))
