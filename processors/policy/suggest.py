"""Rules for what people always approve or always reject. Nothing here applies one."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from signoff.processors.policy.amounts import money_units
from signoff.processors.policy.history import PastAction
from signoff.processors.policy.policy import Policy
from signoff.schemas.strict_json import Json
from signoff.schemas.verdict import Level, Terms, Verdict


class Suggestion(NamedTuple):
    rule: Json
    approved: int
    rejected: int


@dataclass(slots=True)
class _Record:
    """What people said of one agent's actions of one type."""

    answers: Counter[str] = field(default_factory=Counter)
    could_run: int = 0  # approvals that a rule could have saved
    in_the_way: set[str] = field(default_factory=set)  # rules that held an approved one back
    fields: set[str] = field(default_factory=set)
    amounts: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    levels: set[Level] = field(default_factory=set)  # of the rejected ones, under today's policy


def suggest(policy: Policy, actions: Iterable[PastAction], at_least: int) -> Iterator[Suggestion]:
    records: defaultdict[tuple[str, str], _Record] = defaultdict(_Record)
    rules = {rule.id: rule.spec for rule in policy.rules}
    # Never suggest relaxing a rule that looks at content: past approvals do not show that it is needless.
    relaxable = {name for name, spec in rules.items() if not (spec.when or spec.contains)}
    for action in actions:
        if action.answer:
            verdict = action.judged_by(policy)
            record = records[action.proposal.type, action.proposal.agent]
            record.answers[action.answer] += 1
            if action.answer == "rejected":
                record.levels.add(verdict.level)
            elif verdict.level in (Level.L2, Level.L3) and _has_plain_terms(verdict):
                held_by = {
                    name for name in verdict.rules if name not in rules or (rules[name].level or Level.L0) >= Level.L2
                }
                if held_by <= relaxable:
                    _note_approved(record, action.proposal.content, held_by)
    for (type_, agent), record in sorted(records.items(), key=lambda item: -item[1].answers.total()):
        approved, rejected = record.answers["approved"], record.answers["rejected"]
        scope = {"id": f"suggested.{agent}.{type_}"[:250], "action": type_, "agent": agent}
        if record.could_run >= at_least and not rejected:
            yield Suggestion(scope | _letting_run(record), approved, 0)
        elif rejected >= at_least and not approved and record.levels != {Level.FORBIDDEN}:
            yield Suggestion(scope | {"level": "forbidden", "reason": "People always reject this."}, 0, rejected)


def _has_plain_terms(verdict: Verdict) -> bool:
    return (verdict.terms.approvers, verdict.terms.requester) == (Terms().approvers, Terms().requester)


def _note_approved(record: _Record, content: Json, held_by: set[str]) -> None:
    record.could_run += 1
    record.in_the_way |= held_by
    if diff := content.get("diff"):
        record.fields.update(name for name in (*diff, *content.get("args", ())) if "*" not in name)
    for name, value in content.get("args", {}).items():
        if money_units(name[:64]) and type(value) in (int, float):
            record.amounts[name].append(value)


def _letting_run(record: _Record) -> Json:
    """No wider than what was approved: the same fields, and no larger amounts."""
    arguments = {f"args[{json.dumps(name, ensure_ascii=False)}]": seen for name, seen in record.amounts.items()}
    bounds = [f"{name} >= {min(0, *seen)} && {name} <= {max(seen)}" for name, seen in arguments.items()]
    rule = {
        "when": " && ".join(bounds),
        "fields": sorted(record.fields),
        "level": "L1",
        "overrides": sorted(record.in_the_way),
    }
    return {key: value for key, value in rule.items() if value}
