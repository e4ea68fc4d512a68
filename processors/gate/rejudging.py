"""Judging an action again, after the policy, the agents or the people have changed. It only ever tightens."""

from msgspec.structs import replace

from signoff.processors.gate import grants, limits, memory, notes, stages
from signoff.processors.gate.batch import Batch
from signoff.processors.gate.lifecycle import GATE, MAX_REASON, POLICY, Event
from signoff.processors.gate.quorum import still_valid
from signoff.processors.gate.shares import state_of
from signoff.processors.policy.terms import Demand, stricter_terms
from signoff.schemas.envelope import Envelope, Status, Wait
from signoff.schemas.messages import Execution
from signoff.schemas.verdict import Charge, Level, Terms, Verdict

VETO_LOST = "a veto may have been lost with a topic"


def judge_again(batch: Batch, envelope: Envelope) -> None:
    """Call this only for an action that waits, or that is cleared and has certainly not started."""
    settings = batch.settings
    policy = settings.policy_for(envelope.team)
    is_new_policy = envelope.policy_version != policy.version
    if settings.policy_problem or (not is_new_policy and envelope.settings_version == settings.settings_version):
        return
    if cancel_if_revoked(batch, envelope):
        return
    if settings.team_policies.problem(envelope.team):  # a halt holds it meanwhile
        return
    is_lost = settings.directory.standing("agent", envelope.agent, batch.now) == "lost"  # a halt holds it meanwhile
    if not is_lost and not settings.admits(envelope.agent, envelope.verified):
        batch.move(envelope, Event.BLOCKED, GATE, f"agent {envelope.agent} may no longer propose")
        return
    if closed := settings.teams.why_closed(envelope.team, envelope.connector):
        batch.move(envelope, Event.BLOCKED, GATE, closed)
        return

    if not envelope.settings_version:  # version 1 of the envelope does not say which limits have counted it
        envelope.charged = tuple(limit.spec.id for limit in settings.policy.limits)
    if envelope.memory and envelope.memory.is_provisional:  # memory's answer has it judged under the settings of then
        return
    verdict = None
    if is_new_policy and not (envelope.memory and envelope.memory.asked_under == policy.version):
        verdict = batch.classify_again(envelope)
        if verdict.needs_memory:
            memory.ask_again(batch, envelope, verdict, policy.version)
            verdict = None
    judge_by(batch, envelope, verdict)
    if envelope.status is Status.APPROVED and envelope.memory and envelope.memory.asked_under:
        stages.clear_again(batch, envelope, f"policy {policy.version} has yet to read its task's memory")


def judge_by(batch: Batch, envelope: Envelope, verdict: Verdict | None) -> None:
    """By today's people, and by the verdict of a new policy if there is one."""
    settings, before = batch.settings, replace(envelope)
    with_people = envelope.waiting_for is Wait.HUMAN or stages.has_quorum(envelope)
    if verdict:
        envelope.policy_version = settings.policy_for(envelope.team).version
        if verdict.level is Level.FORBIDDEN:
            envelope.risk_level, envelope.rules = verdict.level, verdict.rules
            envelope.safe_alternative, envelope.caused_by = verdict.safe_alternative, verdict.caused_by
            reason = f"policy {envelope.policy_version} now forbids it: {verdict.reason}"
            batch.move(envelope, Event.BLOCKED, POLICY, reason)
            return
        if envelope.memory or verdict.marks or verdict.is_remembered:
            memory.tighten(batch, envelope, verdict)
        _tighten(envelope, verdict, with_people)
    if envelope.terms.veto_ms and envelope.history[0].at < settings.vetoes_lost_at and envelope.waiting_for:
        stages.insist_on_a_person(envelope, VETO_LOST)
    envelope.approvals = still_valid(envelope, settings.people, settings.directory, batch.now)
    envelope.settings_version = settings.settings_version

    if (use := before.grant) and not grants.could_approve(batch, envelope, use):
        _withdraw_grant(batch, envelope, f"the grant of {use.given_by} no longer covers it")
    elif news := _differences(before, envelope):
        batch.record(envelope, "judged_again", POLICY, f"under policy {envelope.policy_version}: {news}")
        _redirect(batch, before, envelope, with_people, news)
    if verdict:
        stages.count_against_new_ceilings(batch, envelope)
        if envelope.memory and envelope.status is Status.APPROVED:  # it may have gained a mark
            notes.send(batch.changes, envelope, envelope.memory, batch.now)


def _withdraw_grant(batch: Batch, envelope: Envelope, why: str) -> None:
    batch.record(envelope, "judged_again", POLICY, f"under policy {envelope.policy_version}: {why}")
    stages.insist_on_a_person(envelope, why)
    if envelope.status is Status.APPROVED:
        batch.move(envelope, Event.RETURNED, GATE, why)
    batch.wait(envelope, Wait.HUMAN, envelope.terms.timeout_ms)


def cancel_if_revoked(batch: Batch, envelope: Envelope) -> bool:
    """Ends an action that has not started, if its agent was revoked or has expired."""
    directory = batch.settings.directory
    if is_over := directory.standing("agent", envelope.agent, batch.now) in ("revoked", "expired"):
        batch.move(envelope, Event.REVOKED, GATE, directory.why_refused("agent", envelope.agent, batch.now) or "")
    return is_over


def on_returned(batch: Batch, envelope: Envelope, returned: Execution) -> None:
    """The executor has not started a clearance that is older than the settings, and never will."""
    # Its version is above the envelope's if an old envelope was copied back.
    is_latest = returned.digest == envelope.digest and returned.settings_version >= envelope.settings_version
    if envelope.status is not Status.APPROVED or not is_latest:
        return
    judge_again(batch, envelope)
    # The executor skips a clearance with the version that it handed back. So send a higher one, even if this gate has
    # not read the change yet. The executor hands that back too, until the gate has caught up.
    envelope.settings_version = max(envelope.settings_version, returned.settings_version + 1)
    batch.keep(envelope)
    if envelope.status is Status.APPROVED:
        batch.changes.clearances.append(stages.clearance(envelope))


def _tighten(envelope: Envelope, verdict: Verdict, with_people: bool) -> None:
    terms = _strictest(envelope, verdict)
    if with_people:
        terms = replace(terms, veto_ms=None)
    if verdict.level > envelope.risk_level or terms != envelope.terms:
        envelope.rules = list(dict.fromkeys([*verdict.rules, *envelope.rules]))
    if verdict.level > envelope.risk_level:
        envelope.risk_level, envelope.reason = verdict.level, verdict.reason[:MAX_REASON]
    envelope.terms = terms
    if verdict.ceilings != _ceilings(envelope):  # those in force are the ones that hold, higher or lower
        envelope.limits = replace(state_of(envelope), ceilings=verdict.ceilings)
    if with_people or (envelope.risk_level >= Level.L3 and not terms.veto_ms and not memory.is_granted(envelope)):
        is_ahead = envelope.waiting_for not in (None, Wait.HUMAN)
        envelope.charges = limits.binding(_charges(envelope, verdict)) if is_ahead else ()
    else:
        envelope.charges = _charges(envelope, verdict)


def _charges(envelope: Envelope, verdict: Verdict) -> tuple[Charge, ...]:
    """Each limit counts it once. One that has yet to be asked is asked with the lower of its two budgets."""
    asked = envelope.charges[:1] if envelope.waiting_for is Wait.LIMIT else ()
    unasked = {charge.limit: charge for charge in envelope.charges[len(asked) :]}
    for charge in limits.with_a_grant(verdict) if memory.is_granted(envelope) else verdict.charges:
        if charge.limit not in (*envelope.charged, *(each.limit for each in asked)):
            old = unasked.get(charge.limit, charge)
            unasked[charge.limit] = replace(charge, max=min(old.max, charge.max), level=max(old.level, charge.level))
    return (*asked, *sorted(unasked.values(), key=lambda charge: not charge.binds))


def _ceilings(envelope: Envelope) -> tuple[Charge, ...]:
    return envelope.limits.ceilings if envelope.limits else ()


def _strictest(envelope: Envelope, verdict: Verdict) -> Terms:
    """Terms that satisfy the old policy and the new one.

    A lone `approver` gives way to named roles, and a policy that asks nobody adds no seat.
    """
    old, new, default = envelope.terms, verdict.terms, Terms().approvers
    adds_seats = old.approvers == default or new.approvers != default or verdict.level >= Level.L2
    return stricter_terms(
        Demand(envelope.risk_level, old, keeps_seats=old.approvers != default),
        Demand(verdict.level, new, adds_seats),
        old.timeout_ms if envelope.risk_level >= Level.L2 else new.timeout_ms,
    )


def _differences(before: Envelope, after: Envelope) -> str:
    void = {each.approver for each in before.approvals} - {each.approver for each in after.approvals}
    counted = [charge.limit for charge in after.charges if charge not in before.charges]
    news = {
        f"it is {after.risk_level}": after.risk_level != before.risk_level,
        "its terms are stricter": after.terms != before.terms and stages.needs_judging(after),
        f"it counts against {', '.join(counted)}": counted,
        "it is no longer grantable": before.like and not after.like,
        "its ceilings have changed": _ceilings(after) != _ceilings(before),
        f"the approval of {', '.join(sorted(void))} no longer counts": void,
    }
    return "; ".join(text for text, holds in news.items() if holds)


def _redirect(batch: Batch, before: Envelope, envelope: Envelope, with_people: bool, news: str) -> None:
    """Start whatever wait the action now lacks. One that only ceilings have yet to count is as good as cleared."""
    is_cleared = (envelope.limits and envelope.limits.clearing) or (envelope.memory and envelope.memory.clearing)
    waiting_for = None if is_cleared else envelope.waiting_for
    if with_people:
        if envelope.waiting_for is Wait.PREFLIGHT and not stages.has_quorum(envelope):
            stages.insist_on_a_person(envelope, "its editor can no longer approve it alone")
        is_in_place = waiting_for is not None or stages.has_quorum(envelope)
    elif waiting_for in (Wait.MEMORY, Wait.PREFLIGHT, Wait.CEILING) or (waiting_for is Wait.LIMIT and envelope.charges):
        is_in_place = True  # the answer moves it on
    else:
        is_in_place = (
            (envelope.risk_level == before.risk_level or not stages.needs_judging(envelope))
            and envelope.terms.veto_ms == before.terms.veto_ms
            and (envelope.waiting_for is Wait.REVIEWER or envelope.charges == before.charges)
        )
    if is_in_place:
        return
    if envelope.status is Status.APPROVED:
        batch.move(envelope, Event.RETURNED, GATE, envelope.reason if envelope.reason != before.reason else news)
    if with_people:
        batch.wait(envelope, Wait.HUMAN, envelope.terms.timeout_ms)
    elif envelope.waiting_for is Wait.CEILING:
        state_of(envelope).clearing = None  # the answer moves it on
    else:
        stages.advance(batch, envelope)
