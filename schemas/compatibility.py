"""Whether a new version of a schema still reads what the old ones wrote, as Apache's own library judges it."""

import json
import warnings

import avro.schema
from avro.compatibility import ReaderWriterCompatibilityChecker
from avro.errors import IgnoredLogicalType

from signoff.schemas.strict_json import Json


def incompatibilities(reader: Json, writer: Json) -> list[str]:
    with warnings.catch_warnings(action="ignore", category=IgnoredLogicalType):  # our `json`
        new, old = (avro.schema.parse(json.dumps(schema)) for schema in (reader, writer))
    result = ReaderWriterCompatibilityChecker().get_compatibility(new, old)  # type: ignore[no-untyped-call]
    return sorted({kind.value for kind in result.incompatibilities})
