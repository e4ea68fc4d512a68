"""What the gate asks of the lane that counts limits: one question at a time, each with its own number."""

from collections.abc import Iterable

from signoff.processors.gate.batch import Batch
from signoff.processors.gate.lifecycle import POLICY, Event, awaits
from signoff.processors.gate.shares import state_of
from signoff.processors.limits import budget_id
from signoff.schemas.envelope import Envelope, Wait
from signoff.schemas.messages import Charged, ChargeRequest, Purpose
from signoff.schemas.times import iso_time
from signoff.schemas.verdict import Charge, Level, LimitState, Share, Verdict


def ask(batch: Batch, envelope: Envelope, charge: Charge, purpose: Purpose) -> None:
    """Nobody can stand in for a ceiling, so an action waits as long for that as it would for an executor."""
    settings, state = batch.settings, state_of(envelope)
    state.question += 1
    duration_ms = settings.start_within_ms if purpose == "ceiling" else settings.check_timeout_ms
    batch.wait(envelope, Wait.LIMIT if purpose == "max" else Wait.CEILING, duration_ms)
    batch.changes.charges.append(ChargeRequest(envelope.id, envelope.digest, charge, purpose, state.question))


def look_at(batch: Batch, envelope: Envelope, ceiling: Charge) -> None:
    """Ask whether there is room, and take none, so that nobody is asked in vain."""
    state = state_of(envelope)
    state.looked_at, state.clearing = (*state.looked_at, ceiling.limit), None
    ask(batch, envelope, ceiling, "look")


def take_from(batch: Batch, envelope: Envelope, ceiling: Charge) -> None:
    """A share that it holds of this ceiling no longer covers it, and must not count against it."""
    budget = budget_id(ceiling.limit, ceiling.bucket)
    batch.shares.give_back(state_of(envelope), lambda share: share.is_ceiling and share.budget == budget)
    ask(batch, envelope, ceiling, "ceiling")


def accept(batch: Batch, envelope: Envelope, answer: Charged) -> bool:
    """Whether it answers the present question. If so the action holds its share, which otherwise goes back."""
    share, state = answer.share, envelope.limits
    if answer.question:
        is_awaited = state is not None and state.question == answer.question
    else:  # release 0.1.0 numbered none
        is_awaited = envelope.waiting_for is Wait.LIMIT and answer.limit == envelope.charges[0].limit
    if not (is_awaited and awaits(envelope, answer)):
        if share:
            batch.shares.granted_late(state, share)
        return False
    if share and not batch.shares.is_accounted_for(share):
        return False
    if share:
        state_of(envelope).held += (share,)
    return True


def in_order(charges: Iterable[Charge]) -> tuple[Charge, ...]:
    """The strictest limit is asked first."""
    return tuple(sorted(charges, key=lambda charge: (charge.binds, charge.level), reverse=True))


def binding(charges: Iterable[Charge]) -> tuple[Charge, ...]:
    """Those that count an action even if a person decides it."""
    return tuple(charge for charge in charges if charge.binds)


def with_a_grant(verdict: Verdict) -> tuple[Charge, ...]:
    """A use of a grant counts as running with no person."""
    return tuple({charge.limit: charge for charge in (*verdict.grant_charges, *verdict.charges)}.values())


def unlooked(state: LimitState) -> Charge | None:
    return next((ceiling for ceiling in state.ceilings if ceiling.limit not in state.looked_at), None)


def uncovered(state: LimitState, now: int) -> Charge | None:
    """The first ceiling that has yet to count the action."""
    return next((ceiling for ceiling in state.ceilings if _covered_until(state, ceiling) <= now), None)


def covered_until(state: LimitState, latest: int) -> int:
    """A call must start while every ceiling still counts it, or a halt could gather several windows' worth."""
    return min([latest, *(_covered_until(state, ceiling) for ceiling in state.ceilings)])


def block(batch: Batch, envelope: Envelope, ceiling: Charge, fits_at: int | None) -> None:
    when = f"There is room for this from {iso_time(fits_at)}." if fits_at else "This action alone is more than that."
    envelope.risk_level, envelope.safe_alternative = Level.FORBIDDEN, None
    name_first(envelope, ceiling)
    batch.move(envelope, Event.BLOCKED, POLICY, f"{ceiling.reason[:400]} {when}")


def name_first(envelope: Envelope, spent: Charge) -> None:
    """The card, the notification and the dashboard take the first rule for the one that decided."""
    envelope.rules = list(dict.fromkeys([spent.limit, *envelope.rules]))


def _covered_until(state: LimitState, ceiling: Charge) -> int:
    return max((share.counts_until for share in state.held if _covers(share, ceiling)), default=0)


def _covers(share: Share, ceiling: Charge) -> bool:
    """Whether it was granted under this ceiling, or under a stricter one that an earlier policy had."""
    is_as_strict = share.max <= ceiling.max and share.window_ms >= ceiling.window_ms and share.amount >= ceiling.amount
    return share.is_ceiling and is_as_strict and share.budget == budget_id(ceiling.limit, ceiling.bucket)
