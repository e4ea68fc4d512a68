"""A proposal as the value of a Kafka record: JSON, or Avro in single-object encoding."""

from typing import Any

from signoff.schemas import strict_json
from signoff.schemas.codec import AVRO_MARKER, Avro, UnknownSchema
from signoff.schemas.errors import InvalidProposal, ProposalTooLarge
from signoff.schemas.proposal import Proposal, parse_proposal, proposal_from
from signoff.schemas.strict_json import Json

_AVRO = Avro("proposal")
_JSON_FIELDS = frozenset(field["name"] for field in _AVRO.versions[-1]["fields"] if field.get("doc") == "JSON text.")


def decode_proposal(value: bytes | None, max_bytes: int) -> Proposal:
    if not value:
        raise InvalidProposal("the record has no value")
    if len(value) > max_bytes:
        raise ProposalTooLarge(max_bytes)
    if value.startswith(b"\0"):
        raise InvalidProposal("not JSON, nor Avro in single-object encoding: Confluent framing needs a schema registry")
    if not value.startswith(AVRO_MARKER):
        return parse_proposal(value, max_bytes)
    try:
        fields = _AVRO.decode(value)
    except UnknownSchema as error:
        raise InvalidProposal(str(error)) from None
    except (ValueError, EOFError, IndexError, OverflowError, TypeError, MemoryError):
        raise InvalidProposal("not valid Avro for the proposal schema") from None
    document = {name: _read(name, field) for name, field in fields.items() if field is not None}
    strict_json.check_depth(document)
    return proposal_from(document)


def encode_proposal(document: Json) -> bytes:
    """The Avro form of a proposal that is given under its first names."""
    return _AVRO.encode(
        {name: strict_json.canonical(v).decode() if name in _JSON_FIELDS else v for name, v in document.items()}
    )


def _read(name: str, field: Any) -> Any:
    try:
        return strict_json.loads(field.encode()) if name in _JSON_FIELDS else field
    except InvalidProposal as error:
        raise InvalidProposal(error.reason, f"{name}.{error.field}" if error.field else name) from None
