"""The text of a drafted policy. What a tool says of itself goes in only as a comment or a quoted string."""

import json
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from signoff.processors.findings import mask_secrets
from signoff.processors.policy.draft.judge import Opinion, judge
from signoff.processors.policy.draft.tools import Tool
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
_HEADINGS = {
    Level.L0: "L0: these run",
    Level.L1: "L1: these run, and are listed in the summary",
    Level.L2: "L2: the AI reviewer decides, or a person where there is none",
    Level.L3: "L3: a person decides",
    Level.FORBIDDEN: "forbidden: these never run",
}


class _Entry(NamedTuple):
    tool: Tool
    opinion: Opinion
    pack_rules: list[str]  # those that would keep the tool at this level, were its own rule relaxed


def draft_policy(tools: Sequence[Tool]) -> str:
    entries = sorted(_entries(tools), key=lambda entry: (entry.opinion.level, entry.tool.name))
    lines = [_HEAD, "rules:"]
    for level, heading in _HEADINGS.items():
        rules = [line for entry in entries if entry.opinion.level == level for line in _rule(entry)]
        lines += [f"  # --- {heading} ---", "", *rules] if rules else []
    lines += ["# `signoff policy test` runs these. When you change a level above, change it here too.", "tests:"]
    lines += [f"  - {{proposal: {_quoted(_sample(e.tool))}, expect: {e.opinion.level}}}" for e in entries]
    text = "\n".join(lines) + "\n"
    if len(text) > MAX_DOCUMENT_CHARACTERS:
        raise UserError(f"{len(entries):,} tools are too many for one policy; draft only those that the agents use")
    return text


def _entries(tools: Sequence[Tool]) -> Iterator[_Entry]:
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
        yield _Entry(tool, opinion, pack_rules if opinion.level > Level.L0 else [])


def _rule(entry: _Entry) -> Iterator[str]:
    tool, (level, why), pack_rules = entry
    if summary := _summary(tool.description or ""):
        yield f"  # > {summary}"
    if level > Level.L0 and tool.annotations and tool.annotations.read_only:
        yield "  # Its server calls it read-only. Lower the level only if you trust the server."
    if pack_rules:
        yield f"  # To lower the level, also add `overrides: [{', '.join(pack_rules)}]`."
    yield f"  - id: {_quoted(f'tool.{tool.name}')}"
    yield f"    action: {_quoted(tool.name)}"
    yield f"    level: {level}"
    yield f"    reason: {_quoted(f'{why[0].upper()}{why[1:]}.')}"
    yield ""


def _summary(description: str) -> str:
    """One line, with nothing in it that could end a comment, reorder the text or drive a terminal."""
    words = " ".join(mask_secrets(description[:2000]).split())
    shown = "".join(character if character.isprintable() else f"[U+{ord(character):04X}]" for character in words)
    return textwrap.wrap(shown, 112, max_lines=1, placeholder=" ...")[0] if shown else ""


def _sample(tool: Tool) -> dict[str, Any]:
    return {"type": tool.name, "target": "example"}


def _quoted(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)  # JSON is YAML
