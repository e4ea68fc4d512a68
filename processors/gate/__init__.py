"""The gate as one function: (the envelopes concerned, a batch of events, the time) → what to commit."""

from collections.abc import Callable, Iterable
from typing import Any

from signoff.processors.gate import (
    deadlines,
    edits,
    erasure,
    intake,
    notices,
    operations,
    permits,
    results,
    reviews,
    stages,
    veto,
    votes,
)
from signoff.processors.gate.batch import Batch, Changes, Lookup, Refused
from signoff.processors.gate.deadlines import Due
from signoff.processors.gate.intake import Arrival
from signoff.processors.gate.operations import Operation
from signoff.processors.gate.setup import Route, Setup
from signoff.schemas import messages
from signoff.schemas.errors import InvalidProposal
from signoff.schemas.messages import Decision, Execution, Refusal, Reply

__all__ = ["Arrival", "Changes", "Due", "GateEvent", "Operation", "Route", "Setup", "step"]

GateEvent = Arrival | Decision | Execution | Due | Operation

_HANDLERS: dict[type, Callable[..., None]] = {
    Execution: results.on_execution,
    Due: deadlines.on_due,
    messages.Vote: votes.on_vote,
    messages.Amend: edits.on_amend,
    messages.Shown: veto.on_shown,
    messages.Notify: notices.on_notify,
    messages.Cancel: stages.on_cancel,
    messages.Preflighted: stages.on_preflighted,
    messages.Reviewed: reviews.on_reviewed,
    messages.Charged: stages.on_charged,
    messages.Retry: intake.on_retry,
    messages.Erase: erasure.on_erase,
    messages.Resolve: results.on_resolve,
    messages.UndoRequest: results.on_undo_request,
    messages.PermitClaim: permits.on_claim,
    messages.PermitResult: permits.on_result,
}


def step(setup: Setup, partition: int, known: Lookup, events: Iterable[GateEvent], now: int) -> Changes:
    """The envelopes that `known` returns are changed in place: drop them if the changes are not committed."""
    batch = Batch(setup, partition, known, now)
    for event in events:
        if isinstance(event, Arrival):
            intake.on_arrival(batch, event)
        elif isinstance(event, messages.Ping):
            batch.changes.replies.append(Reply(event.request or ""))
        elif isinstance(event, Operation):
            operations.on_operation(batch, event)
        else:
            _apply(batch, event)
    return batch.finish()


def _apply(batch: Batch, event: Any) -> None:
    request = getattr(event, "request", None)
    envelope = batch.find(event.id)
    if envelope is None:
        batch.refuse(request, Refused(Refusal.NOT_FOUND, "no action has this id"))
        return
    try:
        _HANDLERS[type(event)](batch, envelope, event)
    except Refused as refused:
        batch.refuse(request, refused)
    except InvalidProposal as error:  # a revision that the gate made from a stored proposal
        batch.refuse(request, Refused(Refusal.INVALID, str(error)))
    else:
        batch.answer(request, batch.changes.envelopes.get(event.id, envelope))  # it may be a new revision
