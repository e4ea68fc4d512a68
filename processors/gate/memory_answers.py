"""What the gate does when a task's memory answers, offers a grant, or stays silent."""

from collections.abc import Iterable

from msgspec.structs import replace

from signoff.processors.gate import grants, limits, memory, rejudging, stages
from signoff.processors.gate.batch import Batch
from signoff.processors.gate.quorum import still_valid
from signoff.processors.gate.shares import state_of
from signoff.processors.policy.teams import TeamPolicy
from signoff.processors.policy.terms import Demand, stricter_terms
from signoff.schemas.envelope import Envelope, MemoryState, Wait
from signoff.schemas.grants import Grant
from signoff.schemas.memory import Mark, Memory, covers
from signoff.schemas.messages import Offered, Recalled, UseTaken
from signoff.schemas.verdict import Level, Terms, Verdict

SILENT = "its task's memory did not answer in time"
LOST = "its task's memory may have lost a mark"
_MAX_OFFERS = 3
_JUDGES = (Wait.REVIEWER, Wait.HUMAN, Wait.VETO)


def on_recalled(batch: Batch, envelope: Envelope, answer: Recalled) -> None:
    state = _asker(envelope, answer)
    if not state or _has_no_policy(batch, envelope):
        return
    if answer.memory is None and (state.is_provisional or state.asked_under):
        _do_without(batch, envelope, state, LOST)
    elif state.is_provisional:
        _replace_verdict(batch, envelope, state, batch.classify_again(envelope, answer.memory))
        _consider(batch, envelope, state, answer.grants, answer.memory)
        stages.begin(batch, envelope, has_asked=True)
    else:
        if state.asked_under:
            rejudging.judge_by(batch, envelope, batch.classify_again(envelope, answer.memory))
        if _asker(envelope, answer) and envelope.waiting_for is Wait.MEMORY:
            _consider(batch, envelope, state, answer.grants, answer.memory)
            stages.go_on(batch, envelope, state)


def on_offered(batch: Batch, envelope: Envelope, offer: Offered) -> None:
    """A grant was given while the action waited."""
    stages.expire_if_late(batch, envelope, batch.now)
    state = envelope.memory
    is_current = state and envelope.waiting_for and offer.digest == envelope.digest
    if state and is_current and not _has_no_policy(batch, envelope):
        _consider(batch, envelope, state, [offer.grant], offer.memory)
        if state.offers and envelope.waiting_for in _JUDGES:
            stages.advance(batch, envelope)


def on_use_taken(batch: Batch, envelope: Envelope, answer: UseTaken) -> None:
    if (state := _asker(envelope, answer)) and envelope.waiting_for is Wait.MEMORY:
        if state.offers and answer.use and grants.could_approve(batch, envelope, answer.use):
            envelope.grant, state.offers = answer.use, ()
        state.offers = state.offers[1:]
        stages.advance(batch, envelope)


def on_silence(batch: Batch, envelope: Envelope, state: MemoryState) -> None:
    if _has_no_policy(batch, envelope):
        memory.ask(batch, envelope, state)
    else:
        _do_without(batch, envelope, state, SILENT)


def _asker(envelope: Envelope, answer: Recalled | UseTaken) -> MemoryState | None:
    """The action's state, if this answers its open question."""
    state = envelope.memory
    is_open = state and envelope.waiting_for and (envelope.waiting_for is Wait.MEMORY or state.asked_under)
    return (
        state if state and is_open and (answer.digest, answer.question) == (envelope.digest, state.question) else None
    )


def _has_no_policy(batch: Batch, envelope: Envelope) -> bool:
    """A halt holds the action meanwhile, and it asks again."""
    return bool(batch.settings.policy_problem or batch.settings.team_policies.problem(envelope.team))


def _do_without(batch: Batch, envelope: Envelope, state: MemoryState, why: str) -> None:
    """A person decides, under whatever the rules can say without knowing the task."""
    question = state.question
    if state.is_provisional:
        envelope.approvals = []  # an editor approved it on the assumption that memory would be read
        _replace_verdict(batch, envelope, state, _blind_verdict(batch, envelope))
        stages.insist_on_a_person(envelope, why)
        stages.begin(batch, envelope, has_asked=True)
        return
    if state.asked_under:
        verdict = _blind_verdict(batch, envelope)
        if verdict.level is not Level.FORBIDDEN:
            verdict = replace(
                verdict, level=Level.L3, reason=why, terms=replace(verdict.terms, veto_ms=None), like=None
            )
        rejudging.judge_by(batch, envelope, verdict)
    if envelope.waiting_for is Wait.MEMORY and state.question == question:
        if not stages.has_quorum(envelope):
            state.clearing = None
            stages.insist_on_a_person(envelope, why)
        stages.go_on(batch, envelope, state)


def _blind_verdict(batch: Batch, envelope: Envelope) -> Verdict:
    """That of the rules which read no memory, with the approvers that the others would name if every mark were set."""
    policy = batch.settings.policy_for(envelope.team)
    rules = [*policy.company.rules, *policy.own.rules] if isinstance(policy, TeamPolicy) else policy.rules
    marks = {name: Mark(name, "", "", 0) for rule in rules for name in rule.spec.marks}
    known = batch.classify_again(envelope)
    worst = batch.classify_again(envelope, Memory(tuple(marks.values()), is_partial=True))
    demands = (Demand(each.level, each.terms, each.terms.approvers != Terms().approvers) for each in (known, worst))
    terms = stricter_terms(*demands, min(known.terms.timeout_ms, worst.terms.timeout_ms))
    return replace(known, terms=terms, marks=tuple(dict.fromkeys((*known.marks, *worst.marks))))


def _replace_verdict(batch: Batch, envelope: Envelope, state: MemoryState, verdict: Verdict) -> None:
    """Nothing has rested on the provisional one, so the real one may be milder too."""
    settings = batch.settings
    insisted, state.is_provisional, state.insisted = state.insisted, False, ()
    envelope.risk_level, envelope.reason, envelope.rules = verdict.level, verdict.reason, verdict.rules
    envelope.safe_alternative, envelope.terms = verdict.safe_alternative, verdict.terms
    envelope.charges = limits.in_order(verdict.charges)
    envelope.policy_version = settings.policy_for(envelope.team).version
    envelope.settings_version = settings.settings_version
    if verdict.ceilings or envelope.limits:
        state_of(envelope).ceilings = verdict.ceilings
    memory.adopt(batch, envelope, state, verdict)
    for why in insisted:
        stages.insist_on_a_person(envelope, why)
    envelope.approvals = still_valid(envelope, settings.people, settings.directory, batch.now)
    if envelope.edits:
        stages.insist_unless_its_editor_suffices(envelope)
    if envelope.terms.veto_ms and envelope.history[0].at < settings.vetoes_lost_at:
        stages.insist_on_a_person(envelope, rejudging.VETO_LOST)


def _consider(
    batch: Batch, envelope: Envelope, state: MemoryState, offered: Iterable[Grant], known: Memory | None
) -> None:
    """Keep the grants that cover the action, as the policy sees it with the task's marks of this moment."""
    is_cleared = state.clearing or (envelope.limits and envelope.limits.clearing) or stages.reviewer_passed(envelope)
    if not (like := envelope.like) or envelope.grant or is_cleared:
        return
    fitting = [each for each in offered if covers(each.like, like)]
    fitting = [each for each in fitting if grants.could_approve(batch, envelope, each.next_use())]
    if not fitting or (verdict := batch.classify_again(envelope, known)).needs_memory or not verdict.like:
        return
    if not (new := [each.next_use() for each in fitting if covers(each.like, verdict.like)]):
        return
    if envelope.waiting_for is not Wait.LIMIT:  # its shares went back if it came to people
        held = envelope.limits.held if envelope.limits else ()
        envelope.charged = tuple(share.limit for share in held if not share.is_ceiling)
        due = limits.with_a_grant(verdict)
        envelope.charges = limits.in_order(each for each in due if each.limit not in envelope.charged)
    state.offers = tuple({each.id: each for each in (*state.offers, *new)}.values())[:_MAX_OFFERS]
    batch.keep(envelope)
