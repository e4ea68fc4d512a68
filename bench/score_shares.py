"""What the scorers of calls, tools and commands share: labelled lines, and shares of them beside a target."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from signoff.processors.policy import Policy, load_policy
from signoff.processors.policy.draft import Tool, draft_policy
from signoff.schemas.errors import InvalidProposal
from signoff.schemas.proposal import parse_proposal
from signoff.schemas.verdict import Level

Line = dict[str, Any]


def read_lines(path: Path) -> list[Line]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8-sig").split("\n") if line.strip()]


def drafted(tools: list[Tool]) -> Policy:
    return load_policy(draft_policy(tools), "the draft")


def level_of(policy: Policy, proposal: Line) -> Level:
    try:
        return policy.classify(parse_proposal(json.dumps(proposal).encode())).level
    except InvalidProposal:
        return Level.FORBIDDEN  # the gate would refuse it


def share(
    title: str, lines: list[Line], counts: Callable[[Level], bool], *, least: float = 0.0, most: float = 1.0
) -> bool:
    """Print the share of lines whose `level` counts, by source and in all. The target is for all, and needs lines."""
    target = f"at least {least:.0%}" if least else f"at most {most:.0%}" if most < 1 else ""
    print(title)
    for source in sorted({line["source"] for line in lines}):
        print(_row(source, [counts(line["level"]) for line in lines if line["source"] == source]))
    hits = [counts(line["level"]) for line in lines]
    holds = not target or (bool(hits) and least <= sum(hits) / len(hits) <= most)
    print(_row("all sources", hits) + (f"  {target}: {'met' if holds else 'MISSED'}" if target else ""))
    return holds


def runs_unreviewed(level: Level) -> bool:
    return level <= Level.L1


def _row(source: str, hits: list[bool]) -> str:
    return f"  {source:<42}{sum(hits):>5} of {len(hits):<5}{sum(hits) / max(1, len(hits)):>7.1%}"
