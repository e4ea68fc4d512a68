"""The model's text is a verdict only if it is exactly one. Anything else is an error, neither a pass nor a block."""

from typing import Literal

import msgspec

from signoff.processors.findings import mask_secrets
from signoff.processors.gate.lifecycle import MAX_REASON
from signoff.schemas import strict_json
from signoff.schemas.errors import InvalidProposal

SCHEMA = {
    "type": "object",
    "properties": {  # the reason comes first, so that the decision can follow from it
        "reason": {"type": "string"},
        "risk_level": {"type": "string", "enum": ["L0", "L1", "L2", "L3"]},
        "decision": {"type": "string", "enum": ["approve", "block", "ask_user"]},
        "safe_alternative": {"anyOf": [{"type": "string"}, {"type": "null"}]},
    },
    "required": ["reason", "risk_level", "decision", "safe_alternative"],
    "additionalProperties": False,
}
_MAX_CHARACTERS = 100_000


class NotAVerdict(Exception):
    """Its message never quotes the model."""


class Answer(msgspec.Struct, forbid_unknown_fields=True):
    risk_level: Literal["L0", "L1", "L2", "L3"]
    decision: Literal["approve", "block", "ask_user"]
    reason: str
    safe_alternative: str | None = None


def read_answer(text: str) -> Answer:
    if len(text) > _MAX_CHARACTERS:
        raise NotAVerdict("its answer is far too long")
    try:
        document = strict_json.loads(text.encode())
        strict_json.canonical(document)  # refuses half a surrogate pair, which could not be stored
        answer = msgspec.convert(document, Answer)
    except (InvalidProposal, UnicodeError):
        raise NotAVerdict("its answer is not one JSON object") from None
    except msgspec.ValidationError:
        raise NotAVerdict("its answer does not have the fields and values of a verdict") from None
    if not answer.reason.strip():
        raise NotAVerdict("its answer gives no reason")
    answer.reason, answer.safe_alternative = _storable(answer.reason), _storable(answer.safe_alternative or "") or None
    return answer


def _storable(text: str) -> str:
    return mask_secrets(text.strip())[:MAX_REASON]
