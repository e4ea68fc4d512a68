"""A record from one of our own roles that the gate cannot use. It may be a veto, so it is never skipped."""

from msgspec import Struct

from signoff.processors.gate import stages
from signoff.processors.gate.batch import Batch
from signoff.processors.gate.lifecycle import GATE, Event
from signoff.schemas.envelope import Envelope, Status, Wait
from signoff.schemas.errors import UserError


class Unreadable(Struct):
    id: str
    reason: str  # names the record
    is_result: bool = False
    is_proven: bool = True  # False if it is signed with a key that the gate lacks, so that anybody could have made it


def on_unreadable(batch: Batch, envelope: Envelope | None, record: Unreadable) -> None:
    if not record.is_proven:
        if envelope and envelope.waiting_for is Wait.VETO:
            stages.insist_on_a_person(envelope, record.reason)
            batch.wait(envelope, Wait.HUMAN, envelope.terms.timeout_ms)
    elif envelope is None:
        advice = "If a newer release wrote it, upgrade the gate; `signoff audit reseal` sets it aside."
        raise UserError(f"{record.reason}, and it names no known action. {advice}")
    elif envelope.status is Status.PENDING_APPROVAL:
        batch.move(envelope, Event.BLOCKED, GATE, record.reason)
    elif envelope.status is Status.APPROVED and record.is_result:
        batch.move(envelope, Event.IN_DOUBT, GATE, record.reason)
    else:
        batch.record_ignored_event(envelope, "refused", GATE, record.reason)
