"""Tools that run in the agent's own process: the gate hands the claim to the caller once, and hears the result."""

from signoff.processors.gate.batch import Batch, NotAccepted
from signoff.processors.gate.lifecycle import GATE, PERMIT_EVENTS, Event
from signoff.processors.gate.rejudging import judge_again
from signoff.processors.halts import blocking_halt
from signoff.schemas.control_records import Halt
from signoff.schemas.envelope import Envelope, Status
from signoff.schemas.messages import PermitClaim, PermitResult, Refusal


def on_claim(batch: Batch, envelope: Envelope, claim: PermitClaim) -> None:
    report_within_ms = _check(batch, envelope, claim)
    if _event_on(envelope, "claim") is None:
        if envelope.status is Status.APPROVED:
            raise NotAccepted(Refusal.CONFLICT, "it is already claimed: do not run the tool")
        detail = f"only an approved action can be claimed, and this one is {envelope.status}"
        raise NotAccepted(Refusal.CONFLICT, detail)
    subject = envelope.agent, envelope.type, envelope.connector
    blocker = blocking_halt(batch.settings.halts, *subject, envelope.moved_at, envelope.team)
    if batch.now >= (envelope.expires_at or 0) or _claim_may_be_lost(batch, envelope):
        on_overdue(batch, envelope)
    elif isinstance(blocker, Halt):
        raise NotAccepted(Refusal.HALTED, f"{blocker.scope} is halted; claim it again later")
    elif blocker:
        batch.move(envelope, Event.REJECTED, blocker.by, blocker.reason)
    else:
        judge_again(batch, envelope)
        if envelope.status is Status.APPROVED:
            batch.claim(envelope, report_within_ms)
            return
    raise NotAccepted(Refusal.CONFLICT, f"the action is {envelope.status}: {envelope.reason}")


def on_result(batch: Batch, envelope: Envelope, report: PermitResult) -> None:
    _check(batch, envelope, report)
    if not envelope.claimed:
        raise NotAccepted(Refusal.CONFLICT, "the action was not claimed")
    if envelope.status == report.status:
        return  # the same report again
    if (event := _event_on(envelope, report.status)) is None:
        raise batch.too_late(envelope, "result", report.agent)
    envelope.result = report.result
    batch.move(envelope, event, report.agent, report.reason or f"{report.status}, as the agent reports")


def on_overdue(batch: Batch, envelope: Envelope) -> None:
    cause, reason = "deadline", "the agent did not claim it in time"
    if envelope.claimed:
        reason = "the agent claimed it and never reported a result"
    elif _claim_may_be_lost(batch, envelope):
        cause, reason = "lost records", "the audit log lost records, and its claim may be among them"
    batch.move(envelope, _event_on(envelope, cause) or Event.EXPIRED, GATE, reason)  # `move` refuses a settled action


def _event_on(envelope: Envelope, cause: str) -> Event | None:
    return PERMIT_EVENTS.get((envelope.status, envelope.claimed, cause))


def _claim_may_be_lost(batch: Batch, envelope: Envelope) -> bool:
    return envelope.moved_at <= batch.settings.damaged_at


def _check(batch: Batch, envelope: Envelope, message: PermitClaim | PermitResult) -> int:
    # If its team has lost the connector, a claim is blocked with that reason, and a report still counts.
    route = batch.settings.route(envelope.type, (envelope.connector or "",) if envelope.team else None)
    if message.agent != envelope.agent:
        raise NotAccepted(Refusal.NOT_FOUND, "no action has this id")
    if route is None or route.report_within_ms is None or route.connector != envelope.connector:
        raise NotAccepted(Refusal.CONFLICT, "this action is not a permit: the executor runs it")
    if message.digest != envelope.digest:
        raise NotAccepted(Refusal.CONFLICT, "this is not the action's digest: it has changed, so read it again")
    return route.report_within_ms
