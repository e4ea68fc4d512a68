"""Who may see an action's secrets unmasked, and the record that they did."""

from signoff.processors.gate import votes
from signoff.processors.gate.batch import Batch, NotAccepted
from signoff.processors.gate.quorum import Barred, require_eligible
from signoff.schemas.envelope import Envelope
from signoff.schemas.messages import Refusal, Reveal


def on_reveal(batch: Batch, envelope: Envelope, reveal: Reveal) -> None:
    person = reveal.person
    if reveal.digest != envelope.digest or envelope.erased:
        raise NotAccepted(Refusal.CONFLICT, "the action has changed, so read it again")
    try:
        require_eligible(envelope, person, votes.roles_behind(batch, reveal), batch.settings.directory)
    except Barred as barred:
        batch.record_ignored_event(envelope, "refused", person, f"reveal: {barred.detail}")
        raise NotAccepted(barred.refusal, barred.detail) from None
    # A person's first look at a revision is always listed. Repeats must not push the votes out of the history.
    record = batch.record_ignored_event if _has_seen(envelope, person) else batch.record
    record(envelope, "revealed", person, reveal.reason)


def _has_seen(envelope: Envelope, person: str) -> bool:
    for entry in reversed(envelope.history):
        if entry.event == "revised":
            break
        if entry.event == "revealed" and entry.actor == person:
            return True
    return False
