"""What can be told from the name of an action alone."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import get_args

from signoff.schemas.policy import Effect, Selector

# The packs go by these alone. A drafted policy knows more: see draft/vocabulary.toml.
VERBS: dict[Effect, str] = {
    "read": "browse calculate check compare compute count describe diff display estimate explain fetch find get "
    "inspect list look lookup peek preview read retrieve search show view",
    "note": "summarise summarize translate",
    "label": "categorize classify label tag",
    "draft": "compose draft",
    "create": "add attach clone copy create duplicate fork generate import insert make mkdir new register save "
    "schedule",
    "move": "archive move rename",
    "update": "adjust append assign change close configure convert disable edit enable fill mark merge modify patch "
    "put refresh reopen reorder replace reset resolve restore revert set switch sync toggle update upsert write",
    "run": "accept activate apply approve block bypass call complete confirm deactivate dismiss download eval exec "
    "execute follow install invoke join kill launch leave lock manage pause query reboot rebuild reindex reject "
    "restart resume run skip start stop submit suspend trigger uninstall unlock unsubscribe",
    "send": "comment email forward invite mail message notify reply send",
    "publish": "broadcast export post publish push retweet share tweet upload",
    "delete": "cancel clear delete destroy discard drop empty erase flush overwrite prune purge remove rm rmdir "
    "terminate trash truncate wipe",
    "deploy": "deploy migrate promote release rollback rollout",
    "grant": "authorize chmod chown grant revoke",
    "pay": "book buy cash charge checkout deposit donate order pay purchase refund reserve sell sign subscribe trade "
    "transfer wire withdraw",
}
_EFFECT_OF_VERB = {verb: effect for effect, verbs in VERBS.items() for verb in verbs.split()}

# These are more often nouns, so another verb in the name takes precedence: `order_cancel`, `email_list`.
_MOSTLY_NOUNS = frozenset({"call", "comment", "email", "label", "mail", "message", "new", "order", "tag"})
# These are never nouns, so they count wherever they stand: `list_delete`.
ALWAYS_VERBS = frozenset(
    {"add", "append", "clear", "create", "delete", "destroy", "erase", "execute", "insert", "modify", "publish"}
    | {"purge", "remove", "rename", "replace", "revoke", "send", "subscribe", "update", "wipe", "withdraw", "write"}
)
_JOINERS = frozenset({"and", "or", "then"})

_MAIL = "email gmail mail message"
_BINS = "junk spam trash"
_CHANGES = "label create move update run"
# What is acted on can change the effect: (the verb's effects, the things, the effect instead). The first that fits.
_SUBJECTS: tuple[tuple[str, str, Effect], ...] = (
    (
        f"{_CHANGES} send publish",
        "bill booking charge contract fund invoice money order payee payment payout payroll refund subscription "
        "transaction transfer",
        "pay",
    ),
    (_CHANGES, "access acl admin collaborator credential member password permission privilege role sharing", "grant"),
    (_CHANGES, "key secret token", "grant"),
    (_CHANGES, "deployment prod production release", "deploy"),
    (_CHANGES, "trash", "delete"),
    ("label move", _BINS, "delete"),
    ("create", "draft", "draft"),
    (_CHANGES, "public", "publish"),
    ("create", "post tweet", "publish"),
    ("create", "label tag", "label"),
    ("create", f"{_MAIL} comment invitation invite notification reply sms", "send"),
    ("create", "basket cart todo", "note"),
)
_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+")


@dataclass(frozen=True, slots=True)
class Name:
    type: str
    words: frozenset[str]
    effect: Effect | None

    @classmethod
    def of(cls, type_: str) -> "Name":
        words = frozenset(form for word in words_in(type_) for form in (word, word.removesuffix("s")))
        return cls(type_, words, _effect(type_, words))

    def is_in(self, scope: Selector, agent: str) -> bool:
        return (
            matches_any(scope.action, self.type)
            and (not scope.effect or self.effect in scope.effect)
            and (not scope.about or any(word.lower() in self.words for word in scope.about))
            and matches_any(scope.agent, agent)
            and not matches_any(scope.except_, self.type)
        )


def words_in(name: str) -> list[str]:
    """`crm.sendHTMLMail_v2` as crm, send, html, mail, v."""
    return [word.lower() for word in _WORD.findall(name)]


def matches_any(patterns: Iterable[str], text: str) -> bool:
    return any(_matches(pattern, text) for pattern in patterns)


def _matches(pattern: str, text: str) -> bool:
    """`*` is any run of characters. No regular expression is built, since agents send patterns too."""
    if "*" not in pattern:
        return pattern == text
    first, *middle, last = pattern.split("*")
    position = len(first)
    for part in middle:
        if (found := text.find(part, position)) < 0:
            return False
        position = found + len(part)
    return text.startswith(first) and text.endswith(last, position)


def _effect(type_: str, words: frozenset[str]) -> Effect | None:
    """The riskiest effect that the name states. None if it has no verb, or one that we do not know."""
    verbs = _verbs(type_)
    if not verbs or any(verb not in _EFFECT_OF_VERB for verb in verbs):
        return None
    if set(verbs) == {"mark"} and not words.isdisjoint(_MAIL.split()):
        return "label" if words.isdisjoint(_BINS.split()) else "delete"
    effect = max((_EFFECT_OF_VERB[verb] for verb in verbs), key=get_args(Effect).index)
    fitting = (
        instead for before, things, instead in _SUBJECTS if effect in before.split() and words & set(things.split())
    )
    return next(fitting, effect)


def _verbs(type_: str) -> list[str]:
    """The main verb, which the last part of a dotted name holds, and every word that is surely a verb too."""
    words = words_in(re.split(r"[.:/]|__", type_)[-1])
    verbs = [word for word in words if word in _EFFECT_OF_VERB]
    pairs = list(pairwise(words))
    if not verbs or ("check", "in") in pairs or ("check", "out") in pairs:
        return []
    main = next((verb for verb in verbs if verb not in _MOSTLY_NOUNS), verbs[0])
    if _EFFECT_OF_VERB[main] == "read" and main != words[-1]:
        main = verbs[0]  # `email_search_results` sends
    joined = [second for first, second in pairs if first in _JOINERS]
    return [main, *joined, *(word for word in words_in(type_) if word in ALWAYS_VERBS)]
