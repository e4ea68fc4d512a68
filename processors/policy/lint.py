"""Likely mistakes in a policy that loads. They are warnings, and change no verdict."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from signoff.processors.policy.names import Name, matches_any
from signoff.processors.policy.policy import Policy
from signoff.processors.policy.rules import Rule
from signoff.schemas.policy import Effect, RuleSpec
from signoff.schemas.verdict import Level
from signoff.schemas.yaml_loader import Document

_RAW_TEXT = re.compile(
    r"""\bargs\W{1,3}(?P<name>command|cmd|script|query|sql)\b["'\]]*(?:\.\w+\([^()]*\))*?"""
    r"""\.(?:startsWith|endsWith|contains|indexOf|split|substring|matches)\((?!r?["']\^[\w ()|:=-]*\$["'])"""
)
_ALTERNATIVES = re.compile(r"""matches\(r?["']\^[^()"']*\|""")  # in `^a|b$`, each anchor holds only one side
_PARSED = re.compile(r"(?<!!)\b(?:shell\.(?:argv|read_only|effects)|sql\.(?:read_only|effects))\b")
_ANYONE = {"agent": ["*"]}
_SQL = re.compile(r"(?i)sql|\b(?:select|insert|update|delete|drop|show|explain)\b")


def likely_mistakes(policy: Policy, text: str, file_name: str) -> list[str]:
    """`text` is what `policy` was loaded from. Each warning gives its place, its cause and what to do."""
    document, file = Document(text, file_name), policy.file
    if not policy.rules and not (file.limits or file.checklists or file.known.model_fields_set):
        cause = "the policy has no rules and no packs, so every action goes to a person"
        return [str(document.error(("rules",), cause, "Start with `packs: [general]`."))]
    places = [("rules", index) for index in range(len(file.rules))]
    places += [("approval_rules", index) for index in range(len(file.approval_rules))]
    rules, warnings = _Rules(policy.rules), []
    for place, rule in zip(places, policy.rules, strict=False):  # the operator's rules come first
        if rule.spec.level:
            for key, cause, advice in (*_never_decides(rule, rules), *_trusts_raw_text(rule, rules)):
                warnings.append(str(document.error((*place, key), f"{rule.id} {cause}", advice)))
    return warnings


class _Rules:
    """The rules that have a level, indexed so that thousands are compared quickly."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._by_action: dict[str, list[Rule]] = defaultdict(list)  # by exact type, or under "*"
        self._overriding: dict[str, list[Rule]] = defaultdict(list)
        for rule in rules:
            if rule.spec.level:
                for key in {"*" if "*" in pattern else pattern for pattern in rule.spec.action}:
                    self._by_action[key].append(rule)
                for other in rule.match.overrides:
                    self._overriding[other].append(rule)

    def always_beside(self, rule: Rule, name: Name) -> list[Rule]:
        """The others that match whenever this one matches an action of this name."""
        others = dict.fromkeys([*self._by_action[name.type], *self._by_action["*"]])
        return [other for other in others if other is not rule and _covers(other.spec, rule.spec, name)]

    def can_be_relaxed(self, strict: Rule, level: Level, name: Name) -> bool:
        """Whether a rule at this level or below can set it aside, by itself or through others."""
        waiting, seen = [strict], set()
        while waiting:
            for other in self._overriding[waiting.pop().id]:
                if other not in seen and ("*" in name.type or name.is_in(other.spec.model_copy(update=_ANYONE), "")):
                    if other.match.level <= level:
                        return True
                    seen.add(other)
                    waiting.append(other)
        return False


def _covers(wide: RuleSpec, narrow: RuleSpec, name: Name) -> bool:
    return (
        wide.when in (None, narrow.when)
        and (not wide.fields or wide.fields == narrow.fields)
        and (not wide.contains or wide.contains == narrow.contains)
        and all(name.is_in(wide, agent) for agent in narrow.agent)
        and ("*" not in name.type or all(matches_any(narrow.except_, pattern) for pattern in wide.except_))
    )


def _names(spec: RuleSpec, pattern: str) -> list[Name]:
    """Names that stand for all that this pattern of the rule's can match."""
    name = Name.of(pattern)
    if "*" not in pattern:
        return [name] if name.is_in(spec.model_copy(update=_ANYONE), "") else []
    # `send_*` sends whatever follows, but `email_*` may be `email_get`.
    stated = name.effect if name.effect == Name.of(pattern.replace("*", "_get")).effect else None
    effects: Sequence[Effect | None] = spec.effect if spec.effect else (stated,)
    return [
        replace(name, effect=effect, words=name.words | {word.lower()})
        for effect, word in product(effects, spec.about or [""])
    ]


def _never_decides(rule: Rule, rules: _Rules) -> Iterator[tuple[str, str, str]]:
    level, spec = rule.match.level, rule.spec
    if spec.fields or any(other.startswith("builtin.") for other in spec.overrides):
        return  # it has a use that does not depend on its level
    beaten: dict[str, list[Rule]] = {}
    for pattern in spec.action:
        stricter = [
            [
                other
                for other in rules.always_beside(rule, name)
                if other.match.level > level and not rules.can_be_relaxed(other, level, name)
            ]
            for name in _names(spec, pattern)
        ]
        if stricter and all(stricter):
            beaten[pattern] = [other for others in stricter for other in others]
    if winners := list(dict.fromkeys(other for others in beaten.values() for other in others)):
        winners = [one for one in winners if not any(one.id in other.match.overrides for other in winners)]
        scope = "" if len(beaten) == len(set(spec.action)) else f" for {', '.join(beaten)}"
        names = " and ".join(f"{winner.id} ({winner.match.level})" for winner in winners)
        verb = "matches too, and is" if len(winners) == 1 else "match too, and are"
        advice = f"Add `overrides: [{', '.join([*spec.overrides, *(winner.id for winner in winners)])}]` to relax it."
        if rule.id.startswith("approval_rules["):
            advice = f"Write it under `rules`. {advice}"
        elif any(winner.id.startswith(("rules[", "approval_rules[")) for winner in winners):
            advice = "Narrow the stricter rule, or give it an `id` and name that in `overrides`."
        yield "level", f"never gives {level}{scope}: {names} always {verb} stricter", advice


def _trusts_raw_text(rule: Rule, rules: _Rules) -> Iterator[tuple[str, str, str]]:
    spec, when = rule.spec, rule.spec.when or ""
    found = _RAW_TEXT.search(when) or (_ALTERNATIVES.search(when) and re.search(r"args\.(?P<name>command)\b", when))
    if not found or (_PARSED.search(when) and "||" not in when) or not _relaxes(rule, rules):
        return
    if found["name"] not in ("query", "sql"):
        cause = "relaxes by a command's raw text, which also fits that command followed by `; rm -r ~`"
        yield "when", cause, "Compare the parsed words, as in `shell.argv == ['npm', 'test']`."
    elif _SQL.search(" ".join([when, *spec.action])):
        cause = "relaxes by a query's raw text, which also fits that query followed by `; DROP TABLE users`"
        yield "when", cause, "Ask the parser, as in `sql.read_only`."


def _relaxes(rule: Rule, rules: _Rules) -> bool:
    if rule.match.level >= Level.L3:
        return False
    if rule.spec.overrides or rule.match.level <= Level.L1:
        return True
    # A review is a relaxation where no other rule matches, since a person would decide.
    names = [name for pattern in rule.spec.action for name in _names(rule.spec, pattern)]
    return not all(rules.always_beside(rule, name) for name in names)
