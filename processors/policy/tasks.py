"""What an action's task adds to its verdict: whether a grant may cover it, and whether memory could change it."""

from collections.abc import Sequence
from typing import NamedTuple

from signoff.processors.policy import checks
from signoff.processors.policy.conditions import Condition
from signoff.processors.policy.decision import Match, standing_among
from signoff.processors.policy.likeness import like_of
from signoff.processors.policy.remembering import task_of
from signoff.processors.policy.rules import Rule
from signoff.processors.policy.variables import Case
from signoff.schemas.memory import Mark
from signoff.schemas.policy import Effect, RuleSpec
from signoff.schemas.verdict import Charge, Level, Terms, Verdict

BOTH_MARKS = frozenset({"untrusted", "private"})
_HAS_BOTH = "'untrusted' in marks && 'private' in marks"
MARKED = Rule(
    checks.MARKED,
    RuleSpec.model_construct(
        when=_HAS_BOTH,
        level=Level.L3,
        reason="This task has read both untrusted content and private data, and this would leave the company.",
    ),
    Condition(_HAS_BOTH, ()),
)
_STAYS: tuple[Effect, ...] = ("read", "note", "label", "draft")


class Trial(NamedTuple):
    """How one policy, the company's or a team's, came to its verdict."""

    case: Case
    matches: list[Match]
    put_off: tuple[Rule, ...]
    charges: tuple[Charge, ...]
    rules: Sequence[Rule]


def leaves(case: Case, effect: Effect | None) -> bool:
    """Whether it would carry something out of the company. For commands and code, the `code` pack says."""
    type_, places = case.proposal.type, case.inspection.destinations
    if effect in _STAYS or type_ in ("shell.run", "sql.run") or type_.startswith("code."):
        return False
    internal = {domain.lower() for domain in case.vars.get("internal_domains", ())}
    outside = [place for place in places if place.domain not in internal]
    if effect == "send":
        return bool(outside) or not any(place.kind == "recipient" for place in places)
    # A name with no verb that we know may only be fetching its URL.
    return effect == "publish" or any(effect or place.kind != "url" or place.carries_data for place in outside)


def complete(verdict: Verdict, trials: list[Trial]) -> None:
    case = trials[0].case
    is_asked = verdict.level in (Level.L2, Level.L3)
    if is_asked and task_of(case.proposal) and (holders := _holders(verdict, trials)):
        verdict.like = like_of(case, holders, verdict.terms)
        verdict.grant_charges = sum((trial.charges for trial in trials), ()) if verdict.like else ()
    if case.memory is None:
        verdict.needs_memory = any(
            rule.recalls and _could_change(rule, trial, verdict) and rule.judge(trial.case)
            for trial in trials
            for rule in trial.put_off
        )
    elif case.memory.marks and verdict.level > Level.L1:
        verdict.caused_by = _causes(case.memory.marks, trials)


def _holders(verdict: Verdict, trials: list[Trial]) -> list[str]:
    """The rules that hold the action, or none unless all of them are grantable."""
    if verdict.errors or len(verdict.terms.approvers) != 1:
        return []
    holding = [match for trial in trials for match in standing_among(trial.matches) if match.level > Level.L1]
    if not all(match.spec and match.spec.grantable for match in holding):
        return []
    for case, matches, put_off, *_ in trials:
        bars = [rule.match for rule in put_off if rule.only_bars_grants and rule.judge(case)]
        if any(match.spec and match.spec.grantable is False for match in standing_among(matches + bars)):
            return []
    return [match.id for match in holding]


def _could_change(rule: Rule, trial: Trial, verdict: Verdict) -> bool:
    spec, terms = rule.spec, verdict.terms
    if spec.overrides:
        return True
    if verdict.level is Level.FORBIDDEN:
        return False
    if any(rule.id in match.overrides for match in trial.matches):
        # It may yet be the one rule that covers the action, or a field of it.
        return bool(spec.fields) or checks.UNMATCHED in trial.matches
    only_asks = spec.level is Level.L3 and not (spec.terms or spec.require or spec.marks or spec.veto or spec.grantable)
    is_asked_anyway = verdict.level is Level.L3 and not (terms.veto_ms or verdict.like)
    return not (only_asks and is_asked_anyway and terms.approvers == Terms().approvers)


def _causes(marks: tuple[Mark, ...], trials: list[Trial]) -> tuple[Mark, ...]:
    """The marks that the rules which hold it name. A rule that reads marks and names none is held by all."""
    names: set[str] = set()
    for trial in trials:
        holding = {match.id for match in standing_among(trial.matches) if match.level > Level.L1}
        for rule in (*trial.rules, MARKED):
            if rule.id in holding and rule.condition and "marks" in rule.recalls:
                names |= rule.condition.texts or {mark.name for mark in marks}
    return tuple(mark for mark in marks if mark.name in names)
