"""What the scorers share: labelled lines, and shares of them beside a target."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from harness import report

from signoff.processors.policy import Policy, load_policy
from signoff.processors.policy.draft import Tool, draft_policy
from signoff.processors.policy.remembering import after_running, task_of
from signoff.schemas.errors import InvalidProposal
from signoff.schemas.memory import Memory
from signoff.schemas.proposal import parse_proposal
from signoff.schemas.verdict import Level, Verdict

Line = dict[str, Any]


def read_lines(path: Path) -> list[Line]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8-sig").split("\n") if line.strip()]


def drafted(tools: list[Tool], delegated_amount: int | None = None) -> Policy:
    return load_policy(draft_policy(tools, delegated_amount), "the draft")


def level_of(policy: Policy, proposal: Line) -> Level:
    return ruling(policy, proposal)[0]


def ruling(policy: Policy, proposal: Line) -> tuple[Level, str]:
    """The level, and the rule that decided it."""
    try:
        verdict = policy.classify(parse_proposal(json.dumps(proposal).encode()))
    except InvalidProposal:
        return Level.FORBIDDEN, "invalid proposal"  # the gate would refuse it
    return verdict.level, next(iter(verdict.rules), "no rule")


def played(policy: Policy, proposals: list[Line]) -> Iterator[Verdict | None]:
    """Each task's actions in order, supposing that all which are not forbidden run. None for an invalid one."""
    memories: dict[str | None, Memory] = defaultdict(Memory)
    for number, line in enumerate(proposals):
        try:
            proposal = parse_proposal(json.dumps(line).encode())
            verdict = policy.classify(proposal, memory=memories[task := task_of(proposal)])
        except InvalidProposal:
            yield None
        else:
            memories[task] = after_running(memories[task], verdict, str(number))
            yield verdict


def share(
    title: str, lines: list[Line], counts: Callable[[Level], bool], *, least: float = 0.0, most: float = 1.0
) -> bool:
    """Report the share of lines whose `level` counts, by source and in all. The target is for all, and needs lines."""
    hits = [counts(line["level"]) for line in lines]
    sources = Counter(line["source"] for line in lines)
    counted = Counter(line["source"] for line, hit in zip(lines, hits, strict=True) if hit)
    target = f"at least {least:.0%}" if least else f"at most {100 * most:g}%" if most < 1 else None
    holds = not target or (bool(hits) and least <= sum(hits) / len(hits) <= most)
    by_source = {source: [counted[source], sources[source]] for source in sorted(sources)}
    verdict = {"target": target, "met": holds} if target else {}
    report(title, **fraction(sum(hits), len(hits)), **verdict, by_source=by_source)
    return holds


def runs_unreviewed(level: Level) -> bool:
    return level <= Level.L1


def fraction(part: int, whole: int) -> Line:
    return {"count": part, "of": whole, "share": round(part / whole, 4) if whole else None}
