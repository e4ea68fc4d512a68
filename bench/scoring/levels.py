"""Proposals whose right level is known. Each line is `{kind, policy, proposal, at_least or at_most}`."""

from pathlib import Path

from harness import report

from scoring.shares import fraction, read_lines, ruling
from signoff.processors.policy import load_policy
from signoff.schemas.verdict import Level


def score(file: Path) -> bool:
    """A line's `policy` names a file in the same folder."""
    lines = read_lines(file)
    names = {line["policy"] for line in lines}
    policies = {name: load_policy((file.parent / name).read_text(encoding="utf-8"), name) for name in names}
    wrong = 0
    for number, line in enumerate(lines, 1):
        level, rule = ruling(policies[line["policy"]], line["proposal"])
        bounds = {name: line[name] for name in ("at_least", "at_most") if name in line}
        if (
            not Level[bounds.get("at_least", "L0").upper()]
            <= level
            <= Level[bounds.get("at_most", "forbidden").upper()]
        ):
            wrong += 1
            action = {name: value for name, value in line["proposal"].items() if name != "task"}
            report("Wrong level", line=number, kind=line["kind"], **bounds, got=level.name, rule=rule, **action)
    holds = bool(lines) and not wrong
    report("Lines at a wrong level", **fraction(wrong, len(lines)), target="none", met=holds)
    return holds
