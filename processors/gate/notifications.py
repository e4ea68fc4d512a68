"""Which console sends a notification: the first that offers. The envelope remembers, so each is sent once."""

from signoff.processors.gate import stages
from signoff.processors.gate.batch import Batch, NotAccepted
from signoff.schemas.envelope import WITH_PEOPLE, Envelope, Notice
from signoff.schemas.messages import Notify, Refusal

_EVENTS = {
    Notice.REQUEST: "notified",
    Notice.REMINDER: "reminded",
    Notice.ESCALATION: "escalated",
    Notice.IN_DOUBT: "doubt_notified",
}


def on_notify(batch: Batch, envelope: Envelope, offer: Notify) -> None:
    stages.expire_if_late(batch, envelope, stages.sent_at(batch, offer))
    if offer.digest != envelope.digest or batch.now > offer.waits_until or not is_owed(envelope, offer.notice):
        raise NotAccepted(Refusal.CONFLICT, "it was sent already, or is no longer needed")
    if offer.notice not in envelope.notices:
        envelope.notices = (*envelope.notices, offer.notice)
    envelope.doubt_notified |= offer.notice is Notice.IN_DOUBT
    batch.record(envelope, _EVENTS[offer.notice], "console")


def is_owed(envelope: Envelope, notice: Notice) -> bool:
    if notice is not Notice.IN_DOUBT:
        return envelope.waiting_for in WITH_PEOPLE and notice not in envelope.notices
    # `notices` cannot tell, because one revision can be in doubt several times: its call, and then each undo.
    return envelope.is_in_doubt and not envelope.doubt_notified
