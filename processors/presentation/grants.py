"""What a card says of grants and marks."""

import json

from msgspec import to_builtins

from signoff.schemas.envelope import WITH_PEOPLE, Envelope
from signoff.schemas.grant_bounds import DEFAULT_USES, MAX_USES
from signoff.schemas.strict_json import Json


def grants_and_marks(envelope: Envelope) -> Json:
    like = envelope.like if envelope.waiting_for in WITH_PEOPLE else None
    return {
        "like": like and {"words": like.words, "uses": DEFAULT_USES, "most_uses": MAX_USES},
        "grant": to_builtins(envelope.grant),
        "marks": envelope.marks,
        "caused_by": to_builtins(envelope.caused_by),
    }


def why_not_grantable(envelope: Envelope) -> str:
    """The envelope says only that there is no offer, so the causes that it does not show are named together."""
    if json.loads(envelope.proposal).get("task", {}).get("id") in (None, ""):
        return "it has no task.id"
    if envelope.caused_by:
        return f"its task is marked {' and '.join(mark.name for mark in envelope.caused_by)}"
    if len(envelope.terms.approvers) > 1:
        return "it needs several people"
    return "every rule that holds it must be `grantable`, and it may have no inline code, masked secret or error"
