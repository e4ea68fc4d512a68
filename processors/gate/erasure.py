"""Erasing an action's content. The stub keeps its digest, its decisions and their times, so its key stays spent."""

from msgspec.structs import replace

from signoff.processors.gate import notes, stages
from signoff.processors.gate.batch import Batch, NotAccepted
from signoff.schemas.control_records import OPERATIONS
from signoff.schemas.envelope import Envelope, Phase
from signoff.schemas.messages import Erase, Refusal

ERASED = "its content was erased"


def on_erase(batch: Batch, envelope: Envelope, erase: Erase) -> None:
    if envelope.erased:
        return
    if envelope.agent == OPERATIONS:
        raise NotAccepted(Refusal.CONFLICT, "what operators did is not erased")
    if obstacle := why_not(envelope):
        raise NotAccepted(Refusal.CONFLICT, obstacle)
    if erase.digest != envelope.digest:
        raise NotAccepted(Refusal.CONFLICT, "the action was revised meanwhile")
    notes.forget(batch.changes, envelope)
    _blank(envelope)
    batch.record(envelope, "erased", erase.person, erase.reason)
    # The executor's ledger holds the result and the inverse too.
    batch.changes.clearances.append(replace(stages.clearance(envelope), phase=Phase.ERASE, attempt=envelope.revision))


def why_not(envelope: Envelope) -> str | None:
    if envelope.is_open:
        return "it has not ended; reject it, or wait"
    return "it is in doubt; resolve it first" if envelope.is_in_doubt else None


def _blank(envelope: Envelope) -> None:
    """Remove everything that an agent, a target, a model or a person wrote in their own words."""
    envelope.erased, envelope.proposal, envelope.reason = True, "{}", ERASED
    envelope.idempotency_key = envelope.safe_alternative = envelope.result = envelope.inverse = envelope.observed = None
    envelope.labels, envelope.charges, envelope.edits, envelope.trace = {}, (), (), None
    envelope.like = envelope.limits = envelope.memory = (
        None  # even the id of a budget or a task would tell whose action it was
    )
    envelope.findings = tuple(dict.fromkeys(replace(finding, path="") for finding in envelope.findings))
    envelope.risk = envelope.risk and replace(envelope.risk, amount=0.0)
    envelope.review = envelope.review and replace(envelope.review, reason="", safe_alternative=None)
    if envelope.undo:
        envelope.undo.reason = ""
    envelope.approvals = [replace(approval, task=None) for approval in envelope.approvals]
    envelope.history = [replace(entry, reason="") for entry in envelope.history]
