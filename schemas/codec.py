"""Public records as Avro or JSON. Both forms come from the `.avsc` files, and a reader takes either."""

import io
import json
from collections.abc import Callable
from importlib.resources import files
from itertools import pairwise
from operator import attrgetter
from typing import Any, Generic, Literal, TypeVar

import fastavro
import msgspec
from fastavro.schema import fingerprint, to_parsing_canonical_form

from signoff.schemas import strict_json
from signoff.schemas.envelope import Clearance, Context, DeadLetter, Envelope, Outcome
from signoff.schemas.strict_json import Json
from signoff.schemas.times import iso_time, time_from_iso

Format = Literal["avro", "json"]
AVRO_MARKER = b"\xc3\x01"  # single-object encoding: then 8 bytes of the schema's fingerprint
HEADER_BYTES = 10
_MAX_REMEMBERED, _MAX_REMEMBERED_BYTES = 1024, 2048
_as_key = msgspec.msgpack.Encoder().encode

T = TypeVar("T", bound=msgspec.Struct)
_Convert = Callable[[Any], Any]


class UnknownSchema(ValueError):
    pass


def schema_versions(name: str) -> list[Json]:
    """Every version of a schema, oldest first."""
    found = {
        int(file.name.split(".")[1].removeprefix("v")): json.loads(file.read_bytes())
        for file in (files("signoff.schemas") / "avro").iterdir()
        if file.name.startswith(f"{name}.v")
    }
    return [found[version] for version in sorted(found)]


class Avro:
    """Writes the newest version of a schema, and reads them all."""

    def __init__(self, name: str) -> None:
        self.versions = schema_versions(name)
        # The canonical form has no logical types, so times stay integers.
        forms = [to_parsing_canonical_form(schema) for schema in self.versions]
        self._by_header = {
            AVRO_MARKER + bytes.fromhex(fingerprint(form, "CRC-64-AVRO")): fastavro.parse_schema(json.loads(form))
            for form in forms
        }
        self.header, self._newest = list(self._by_header.items())[-1]

    @property
    def for_registry(self) -> Json:
        """It starts with the single-object header, so we read our own records without asking any registry."""
        header = {"type": "fixed", "name": "Encoding", "size": HEADER_BYTES}
        first = {"name": "signoff_encoding", "type": header, "doc": "signoff's own name for this schema. Ignore it."}
        return self.versions[-1] | {"fields": [first, *self.versions[-1]["fields"]]}

    def encode(self, fields: Json) -> bytes:
        out = io.BytesIO()
        out.write(self.header)
        fastavro.schemaless_writer(out, self._newest, fields)
        return out.getvalue()

    def decode(self, data: bytes) -> Any:
        source = io.BytesIO(data)
        schema = self._by_header.get(source.read(HEADER_BYTES))
        if schema is None:
            raise UnknownSchema(f"no known Avro schema has the fingerprint {data[2:HEADER_BYTES].hex()}")
        fields = fastavro.schemaless_reader(source, schema)
        if source.read(1):
            raise ValueError("bytes follow the end of the Avro record")
        return fields


_TO_JSON: dict[str, _Convert] = {"timestamp-millis": iso_time, "json": msgspec.Raw}
_FROM_JSON: dict[str, _Convert] = {
    "timestamp-millis": time_from_iso,
    "json": lambda value: strict_json.canonical(value).decode(),
}


def _converter(schema: Any, by_logical_type: dict[str, _Convert]) -> _Convert | None:
    """A function that converts the logical types within a value of `schema`, if it has any."""
    if isinstance(schema, str):
        return None
    if isinstance(schema, list):  # our only unions are ["null", something]
        return _converter(schema[-1], by_logical_type)
    if "logicalType" in schema:
        return by_logical_type[schema["logicalType"]]
    if "items" in schema and (item := _converter(schema["items"], by_logical_type)):
        return lambda values: [item(value) for value in values]
    fields = [(f["name"], c) for f in schema.get("fields", ()) if (c := _converter(f["type"], by_logical_type))]

    def convert(record: Json) -> Json:
        for name, field in fields:
            if record.get(name) is not None:
                record[name] = field(record[name])
        return record

    return convert if fields else None


def _fields_writer(record: Json, names: list[str]) -> Callable[[Any], bytes]:
    """Encodes the values of some neighbouring fields. An Avro record is its fields' bytes, one after the other."""
    schema = fastavro.parse_schema(record | {"fields": [field for field in record["fields"] if field["name"] in names]})

    def write(values: Any) -> bytes:
        out = io.BytesIO()
        fastavro.schemaless_writer(out, schema, dict(zip(names, msgspec.to_builtins(values), strict=True)))
        return out.getvalue()

    return write


def _remembering(write: Callable[[Any], bytes]) -> Callable[[Any], bytes]:
    known: dict[bytes, bytes] = {}

    def remembered(values: Any) -> bytes:
        if (encoded := known.get(key := _as_key(values))) is None:
            encoded = write(values)
            if len(known) >= _MAX_REMEMBERED:
                known.clear()
            if len(key) <= _MAX_REMEMBERED_BYTES:
                known[key] = encoded
        return encoded

    return remembered


class Codec(Generic[T]):
    """Avro is the dearest part of an action, and the records of a batch agree in most fields.

    `shared_from` names the first field of each run of such fields; a run is encoded once for all that share it.
    """

    def __init__(self, name: str, kind: type[T], shared_from: tuple[str, ...] = ()) -> None:
        self.avro, self._kind = Avro(name), kind
        self._to_json = _converter(self.avro.versions[-1], _TO_JSON) or dict
        self._from_json = _converter(self.avro.versions[-1], _FROM_JSON) or dict
        record = json.loads(to_parsing_canonical_form(self.avro.versions[-1]))
        names = [field["name"] for field in record["fields"]]
        own, *shared = (names[start:end] for start, end in pairwise([0, *map(names.index, shared_from), None]))
        self._runs = [(attrgetter(*own), _fields_writer(record, own))]
        self._runs += [(attrgetter(*run), _remembering(_fields_writer(record, run))) for run in shared]

    def as_json(self, value: T) -> Json:
        """For `msgspec.json.encode`: times in ISO 8601, and JSON text in place."""
        document: Json = self._to_json(msgspec.to_builtins(value))
        return document

    def encode(self, value: T, form: Format) -> bytes:
        if form == "avro":
            return b"".join([self.avro.header, *[write(fields_of(value)) for fields_of, write in self._runs]])
        return msgspec.json.encode(self.as_json(value) | {"format_version": len(self.avro.versions)})

    def decode(self, data: bytes) -> T:
        if data.startswith(b"\0"):  # a registry's id
            data = data[5:]
        fields = self.avro.decode(data) if data.startswith(AVRO_MARKER) else self._from_json(json.loads(data))
        return msgspec.convert(fields, self._kind)


ENVELOPE = Codec("envelope", Envelope, shared_from=("agent", "result", "status"))
OUTCOME = Codec("outcome", Outcome, shared_from=("agent",))
CLEARANCE = Codec("clearance", Clearance, shared_from=("agent",))
CONTEXT = Codec("context", Context)
DEAD_LETTER = Codec("dead-letter", DeadLetter)
