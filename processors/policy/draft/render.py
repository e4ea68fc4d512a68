"""The text of a drafted policy. What a tool says of itself goes in only as a comment or a quoted string."""

import json
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from signoff.processors.findings import mask_secrets
from signoff.processors.policy.draft import delegation
from signoff.processors.policy.draft.judge import judge, judge_reading_query
from signoff.processors.policy.draft.tools import Tool
from signoff.processors.policy.draft.words import PARAMETERS, Opinion, split
from signoff.processors.policy.loading import load_policy
from signoff.schemas.errors import UserError
from signoff.schemas.proposal import proposal_from
from signoff.schemas.verdict import Level
from signoff.schemas.yaml_loader import MAX_DOCUMENT_CHARACTERS

_HEAD = """\
# A draft, made from what the tools say of themselves. Read it before you rely on it, the L0 and L1 rules above all.
# The strictest matching rule wins, and an action that no rule matches goes to a person.
packs: [general]

vars:
  internal_domains: []  # your own, such as [example.com]
"""
_DELEGATION_VARS = """\
  delegated_amount: {}  # the most that the AI reviewer may clear in one action
  delegated_currencies: [USD, EUR, GBP]  # where a payment or a purchase names one
"""
_HEADINGS = {
    Level.L0: "L0: these run",
    Level.L1: "L1: these run, and are listed in the summary",
    Level.L2: "L2: the AI reviewer decides, or a person where there is none",
    Level.L3: "L3: a person decides",
    Level.FORBIDDEN: "forbidden: these never run",
}


class _Reading(NamedTuple):
    """The rule for the calls of a tool whose SQL only reads."""

    when: str
    opinion: Opinion
    args: dict[str, str]  # of such a call


class _Entry(NamedTuple):
    tool: Tool
    opinion: Opinion
    pack_rules: list[str]  # those that would keep the tool at this level, were its own rule relaxed
    reading: _Reading | None
    kind: delegation.Kind | None  # if it is left to the AI reviewer


def draft_policy(tools: Sequence[Tool], delegated_amount: int | None = None) -> str:
    """With `delegated_amount`, the AI reviewer may clear some of what a person would decide, up to that much money."""
    entries = sorted(
        _entries(tools, delegated_amount is not None), key=lambda entry: (entry.opinion.level, entry.tool.name)
    )
    delegated = [entry for entry in entries if entry.kind]
    lines = [_HEAD + (_DELEGATION_VARS.format(delegated_amount) if delegated else ""), "rules:"]
    for level, heading in _HEADINGS.items():
        rules = [line for entry in entries if entry.opinion.level == level for line in _rule(entry)]
        lines += [f"  # --- {heading} ---", "", *rules] if rules else []
    if delegated and delegated_amount:
        lines += _delegation(delegated, delegated_amount)
    lines += ["# `signoff policy test` runs these. When you change a level above, change it here too.", "tests:"]
    lines += [f"  - {{proposal: {_quoted(sample)}, expect: {level}}}" for e in entries for sample, level in _tests(e)]
    text = "\n".join(lines) + "\n"
    if len(text) > MAX_DOCUMENT_CHARACTERS:
        raise UserError(f"{len(entries):,} tools are too many for one policy; draft only those that the agents use")
    return text


def _entries(tools: Sequence[Tool], delegates: bool) -> Iterator[_Entry]:
    pack = load_policy(_HEAD, "the draft")
    by_name: dict[str, list[Tool]] = {}
    for tool in tools:
        by_name.setdefault(tool.name, []).append(tool)
    for namesakes in by_name.values():
        tool = max(namesakes, key=lambda each: judge(each).level)  # a policy cannot tell them apart
        opinion, verdict = judge(tool), pack.classify(proposal_from(_sample(tool)))
        pack_rules = [rule.id for rule in pack.rules if rule.id in verdict.rules and rule.match.level >= opinion.level]
        if pack_rules and verdict.level > opinion.level:
            opinion = Opinion(verdict.level, f"its name matches {pack_rules[0]}")
        is_held_by_name = bool(verdict.rules) and verdict.level > Level.L2
        reading = _reading(tool) if len(namesakes) == 1 and not is_held_by_name else None
        if reading and verdict.rules and verdict.level > reading.opinion.level:
            reading = reading._replace(opinion=reading.opinion._replace(level=verdict.level))
        may_delegate = delegates and opinion.level == Level.L3 and delegation.PACK_RULES.issuperset(pack_rules)
        kinds = {delegation.kind_of(each) for each in namesakes} if may_delegate else set()
        kind = kinds.pop() if len(kinds) == 1 else None
        yield _Entry(tool, opinion, pack_rules if opinion.level > Level.L0 else [], reading, kind)


def _reading(tool: Tool) -> _Reading | None:
    """The call may have no other argument than those that say where and how much to read."""
    if not (judged := judge_reading_query(tool)):
        return None
    query, opinion = judged
    harmless = [name for name in tool.parameters if name.isidentifier() and _is_harmless(name)]
    if len(query.arguments) == 1:
        allowed = _quoted(sorted({*query.arguments, *harmless})).replace('"', "'")
        when = f"has(args.{query.arguments[0]}) && args.all(name, name in {allowed})"
    else:
        when = f"size(args) == 1 && ({' || '.join(f'has(args.{name})' for name in query.arguments)})"
    return _Reading(f"{when} && sql.read_only", opinion, {query.arguments[0]: "SELECT 1"})


def _is_harmless(parameter: str) -> bool:
    return parameter.isascii() and PARAMETERS["of_queries"].issuperset(split(parameter))


def _tests(entry: _Entry) -> Iterator[tuple[dict[str, Any], Level]]:
    yield _sample(entry.tool), entry.opinion.level
    if entry.reading:
        yield {"type": entry.tool.name, "args": entry.reading.args}, entry.reading.opinion.level
    if entry.kind:
        yield entry.kind.example(entry.tool.name), Level.L2


def _rule(entry: _Entry) -> Iterator[str]:
    tool, (level, why), pack_rules, reading, _ = entry
    if summary := _summary(tool.description or ""):
        yield f"  # > {summary}"
    if level > Level.L0 and tool.annotations and tool.annotations.read_only:
        yield "  # Its server calls it read-only. Lower the level only if you trust the server."
    if pack_rules:
        yield f"  # To lower the level, also add `overrides: [{', '.join(pack_rules)}]`."
    yield f"  - id: {_quoted(f'tool.{tool.name}')}"
    yield f"    action: {_quoted(tool.name)}"
    yield f"    level: {level}"
    yield f"    reason: {_sentence(why)}"
    if reading:
        yield f"  - id: {_quoted(f'sql.{tool.name}')}"
        yield f"    action: {_quoted(tool.name)}"
        yield f"    when: {_quoted(reading.when)}"
        yield f"    level: {reading.opinion.level}"
        yield f"    overrides: [{_quoted(f'tool.{tool.name}')}]"
        yield f"    reason: {_sentence(reading.opinion.why)}"
    yield ""


def _delegation(entries: Sequence[_Entry], amount: int) -> Iterator[str]:
    """The last rules, and the limit and the checklist that go with them."""
    yield "  # --- Delegated: the AI reviewer decides in place of a person ---"
    yield from (f"  # {line}" for line in textwrap.wrap(delegation.TRADE.format(amount=amount), 114))
    yield ""
    for kind in delegation.KINDS:
        if alike := [entry for entry in entries if entry.kind is kind]:
            overridden = [f"tool.{entry.tool.name}" for entry in alike]
            overridden += sorted({rule for entry in alike for rule in entry.pack_rules})
            yield f"  - id: delegated.{kind.name}"
            yield f"    action: {_names(alike)}"
            yield "    when: >-\n      " + "\n      && ".join(kind.conditions)
            yield "    level: L2"
            yield f"    overrides: {_quoted(overridden)}"
            yield f"    reason: {kind.about} may run if the person asked for it.\n"
    if spending := [entry for entry in entries if entry.kind and entry.kind.spends]:
        yield "limits:\n  # Small payments add up, so past this many a person decides."
        yield f"  - id: delegated-payments\n    action: {_names(spending)}\n    per: agent"
        yield f"    max: {delegation.PAYMENTS_A_DAY}\n    window: 24h\n"
    yield f"checklists:\n  - action: {_names(entries)}\n    ask: [{_quoted(delegation.QUESTION)}]\n"


def _names(entries: Sequence[_Entry]) -> str:
    return _quoted([entry.tool.name for entry in entries])


def _sentence(why: str) -> str:
    return _quoted(f"{why[0].upper()}{why[1:]}.")


def _summary(description: str) -> str:
    """One line, with nothing in it that could end a comment, reorder the text or drive a terminal."""
    words = " ".join(mask_secrets(description[:2000]).split())
    shown = "".join(character if character.isprintable() else f"[U+{ord(character):04X}]" for character in words)
    return textwrap.wrap(shown, 112, max_lines=1, placeholder=" ...")[0] if shown else ""


def _sample(tool: Tool) -> dict[str, Any]:
    return {"type": tool.name, "target": "example"}


def _quoted(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)  # JSON is YAML
