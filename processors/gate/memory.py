"""What the gate asks of a task's memory, on the lane that counts limits. Each question has its own number."""

from signoff.processors.gate import notes
from signoff.processors.gate.batch import Batch
from signoff.processors.secret_proposals import may_hold_secret
from signoff.schemas.envelope import Envelope, MemoryState, Wait
from signoff.schemas.memory import covers
from signoff.schemas.messages import TASKLESS, Recall, TakeUse
from signoff.schemas.proposal import digest_of
from signoff.schemas.verdict import Clearing, Level, Verdict


def is_concerned(verdict: Verdict) -> bool:
    return bool(verdict.needs_memory or verdict.marks or verdict.is_remembered or verdict.like)


def opened(batch: Batch, envelope: Envelope, verdict: Verdict, earlier: Envelope | None) -> None:
    """For a new revision. One that is blocked with its secret masked cannot be judged again, so that verdict stands."""
    state = envelope.memory = MemoryState(notes.memory_id(envelope.team, verdict.proposal))
    if earlier and earlier.memory:
        state.question = earlier.memory.question
        if earlier.memory.id == state.id:
            state.is_listed = earlier.memory.is_listed
        else:  # an erasure would no longer find it there
            notes.forget(batch.changes, earlier)
    is_masked = verdict.level is Level.FORBIDDEN and digest_of(verdict.proposal.canonical) != envelope.digest
    state.is_provisional = verdict.needs_memory and not is_masked
    if not state.is_provisional:
        adopt(batch, envelope, state, verdict)


def adopt(batch: Batch, envelope: Envelope, state: MemoryState, verdict: Verdict) -> None:
    """Take over what a revision's first real verdict says of marks and grants."""
    envelope.marks, envelope.caused_by, state.is_remembered = verdict.marks, verdict.caused_by, verdict.is_remembered
    route = batch.settings.route_of(envelope.type, envelope.team)
    if route and route.least_level < Level.L2 and not envelope.edits and not may_hold_secret(envelope):
        envelope.like = verdict.like


def tighten(batch: Batch, envelope: Envelope, verdict: Verdict) -> None:
    """Under a new policy an action gains marks and loses none, and it may cease to be grantable."""
    state = envelope.memory = envelope.memory or MemoryState(notes.memory_id(envelope.team, verdict.proposal))
    if old := envelope.like:
        is_kept = verdict.like and (not is_granted(envelope) or covers(old, verdict.like))
        envelope.like, state.offers = (verdict.like, state.offers) if is_kept else (None, ())
    envelope.marks = tuple(dict.fromkeys((*envelope.marks, *verdict.marks)))
    envelope.caused_by = verdict.caused_by or envelope.caused_by
    state.is_remembered, state.asked_under = state.is_remembered or verdict.is_remembered, None
    batch.keep(envelope)


def is_granted(envelope: Envelope) -> bool:
    """Whether a grant stands in for a person, or is about to."""
    return envelope.memory is not None and bool(envelope.grant or envelope.memory.offers)


def ask(batch: Batch, envelope: Envelope, state: MemoryState) -> None:
    batch.wait(envelope, Wait.MEMORY, batch.settings.check_timeout_ms)
    _put(batch, envelope, state)


def ask_again(batch: Batch, envelope: Envelope, verdict: Verdict, policy_version: str) -> None:
    """For a new policy. The action keeps its wait meanwhile, so that no vote or review is lost."""
    state = envelope.memory = envelope.memory or MemoryState(notes.memory_id(envelope.team, verdict.proposal))
    state.asked_under = policy_version
    if envelope.waiting_for:
        _put(batch, envelope, state)
    batch.keep(envelope)


def hold(batch: Batch, envelope: Envelope, state: MemoryState, clearing: Clearing) -> None:
    """It is cleared, but the policy in force has yet to judge it."""
    state.clearing = clearing
    ask(batch, envelope, state)


def take_use(batch: Batch, envelope: Envelope, state: MemoryState) -> None:
    state.question, state.clearing = state.question + 1, None
    batch.wait(envelope, Wait.MEMORY, batch.settings.check_timeout_ms)
    batch.changes.charges.append(TakeUse(state.id, envelope.id, envelope.digest, state.question, state.offers[0].id))


def _put(batch: Batch, envelope: Envelope, state: MemoryState) -> None:
    may_wait = bool(state.is_provisional or envelope.like) and not state.id.startswith(TASKLESS)
    state.question, state.is_listed = state.question + 1, state.is_listed or may_wait
    reads = state.is_provisional or state.asked_under is not None
    question = Recall(state.id, envelope.id, envelope.digest, state.question, envelope.type, reads, may_wait)
    batch.changes.charges.append(question)
