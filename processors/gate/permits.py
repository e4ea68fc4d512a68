"""Tools that run in the agent's own process: the gate hands the claim to the caller once, and hears the result."""

from signoff.processors import halts
from signoff.processors.gate.batch import Batch, NotAccepted
from signoff.processors.gate.lifecycle import Event, last_moved_at
from signoff.processors.gate.rejudging import judge_again
from signoff.processors.gate.stages import GATE
from signoff.schemas.control_records import Halt
from signoff.schemas.envelope import Envelope, Status
from signoff.schemas.messages import PermitClaim, PermitResult, Refusal

_CLAIMED = "claimed"


def on_claim(batch: Batch, envelope: Envelope, claim: PermitClaim) -> None:
    report_within_ms = _check(batch, envelope, claim)
    if envelope.status is not Status.APPROVED:
        raise NotAccepted(
            Refusal.CONFLICT, f"only an approved action can be claimed, and this one is {envelope.status}"
        )
    if is_claimed(envelope):
        raise NotAccepted(Refusal.CONFLICT, "it is already claimed: do not run the tool")
    blocker = halts.blocking_halt(
        batch.setup.halts, envelope.agent, envelope.type, envelope.connector, last_moved_at(envelope)
    )
    if batch.now >= (envelope.expires_at or 0) or _claim_may_be_lost(batch, envelope):
        on_overdue(batch, envelope)
    elif isinstance(blocker, Halt):
        raise NotAccepted(Refusal.HALTED, f"{blocker.scope} is halted; claim it again later")
    elif blocker:
        batch.move(envelope, Event.REJECTED, blocker.by, blocker.reason)
    else:
        judge_again(batch, envelope)
        if envelope.status is Status.APPROVED:
            envelope.expires_at = batch.now + report_within_ms
            batch.record(envelope, _CLAIMED, claim.agent)
            return
    raise NotAccepted(Refusal.CONFLICT, f"the action is {envelope.status}: {envelope.reason}")


def on_result(batch: Batch, envelope: Envelope, report: PermitResult) -> None:
    _check(batch, envelope, report)
    if not is_claimed(envelope):
        raise NotAccepted(Refusal.CONFLICT, "the action was not claimed")
    if envelope.status == report.status:
        return  # the same report again
    if envelope.status not in (Status.APPROVED, Status.IN_DOUBT):
        raise batch.too_late(envelope, "result", report.agent)
    late = envelope.status is Status.IN_DOUBT
    envelope.result = report.result
    event = Event(f"resolved_{report.status}" if late else report.status)
    batch.move(envelope, event, report.agent, report.reason or f"{report.status}, as the agent reports")


def on_overdue(batch: Batch, envelope: Envelope) -> None:
    if is_claimed(envelope):
        batch.move(envelope, Event.IN_DOUBT, GATE, "the agent claimed it and never reported a result")
    elif _claim_may_be_lost(batch, envelope):
        batch.move(envelope, Event.IN_DOUBT, GATE, "the audit log lost records, and its claim may be among them")
    else:
        batch.move(envelope, Event.EXPIRED, GATE, "the agent did not claim it in time")


def is_claimed(envelope: Envelope) -> bool:
    # Noise stops well short of the history's bound, and its newest half is always kept.
    marks = (entry.event for entry in reversed(envelope.history) if entry.event in (_CLAIMED, "revised"))
    return next(marks, None) == _CLAIMED


def _claim_may_be_lost(batch: Batch, envelope: Envelope) -> bool:
    return last_moved_at(envelope) <= batch.setup.damaged_at


def _check(batch: Batch, envelope: Envelope, message: PermitClaim | PermitResult) -> int:
    route = batch.setup.route(envelope.type)
    if message.agent != envelope.agent:
        raise NotAccepted(Refusal.NOT_FOUND, "no action has this id")
    if route is None or route.report_within_ms is None or route.connector != envelope.connector:
        raise NotAccepted(Refusal.CONFLICT, "this action is not a permit: the executor runs it")
    if message.digest != envelope.digest:
        raise NotAccepted(Refusal.CONFLICT, "this is not the action's digest: it has changed, so read it again")
    return route.report_within_ms
