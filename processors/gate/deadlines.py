"""What happens when an action's present wait runs out."""

from msgspec import Struct

from signoff.processors.gate import permits, stages, veto
from signoff.processors.gate.batch import Batch
from signoff.schemas.envelope import Envelope, Wait


class Due(Struct):
    """Every decision made up to `at` has been read, so a deadline before it may fire."""

    id: str
    at: int


class Changed(Struct):
    """The settings have changed since this action may last have been judged."""

    id: str


def on_due(batch: Batch, envelope: Envelope, due: Due) -> None:
    if envelope.expires_at is None or envelope.expires_at > due.at:
        return
    match envelope.waiting_for:
        case Wait.HUMAN:
            stages.expire_if_late(batch, envelope, batch.now)
        case Wait.REVIEWER:
            stages.hand_to_people(batch, envelope, "the AI reviewer did not answer in time")
        case Wait.VETO:
            veto.on_due(batch, envelope)
        case None if stages.is_permit(batch, envelope) or permits.is_claimed(envelope):
            permits.on_overdue(batch, envelope)
        case None:  # the executor may have lost it; the ledger makes a repeat harmless
            batch.changes.clearances.append(stages.clearance(envelope))
        case check:
            envelope.approvals = []  # an editor's, given on the footing that the check would run
            stages.insist_on_a_person(envelope, f"the {check} check did not answer in time")
            stages.wait(batch, envelope, Wait.HUMAN, envelope.terms.timeout_ms)
