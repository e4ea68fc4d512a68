"""A proposal in Avro, as an agent's producer would write it."""

from signoff.schemas.serde.codec import Avro
from signoff.schemas.serde.proposal import JSON_FIELDS
from signoff.schemas.strict_json import canonical

_AVRO = Avro("proposal")


def encode_proposal(document):
    return _AVRO.encode({name: canonical(v).decode() if name in JSON_FIELDS else v for name, v in document.items()})
