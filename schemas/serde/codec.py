"""Public records as Avro or JSON. Both forms come from the `.avsc` files, and a reader takes either."""

import io
import json
from collections.abc import Callable
from importlib.resources import files
from typing import Any, Generic, Literal, TypeVar

import fastavro
import msgspec
from fastavro.schema import fingerprint, to_parsing_canonical_form

from signoff.schemas import strict_json
from signoff.schemas.envelope import Clearance, Context, DeadLetter, Envelope, Outcome
from signoff.schemas.serde.avro_writer import compile_writer
from signoff.schemas.strict_json import Json
from signoff.schemas.times import iso_time, time_from_iso

Format = Literal["avro", "json"]
AVRO_MARKER = b"\xc3\x01"  # single-object encoding: then 8 bytes of the schema's fingerprint
HEADER_BYTES = 10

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
        fastavro.schemaless_writer(out := io.BytesIO(), self._newest, fields)
        return self.header + out.getvalue()

    def decode(self, data: bytes) -> Any:
        schema = self._by_header.get(data[:HEADER_BYTES])
        if schema is None:
            raise UnknownSchema(f"no known Avro schema has the fingerprint {data[2:HEADER_BYTES].hex()}")
        fields = fastavro.schemaless_reader(source := io.BytesIO(data[HEADER_BYTES:]), schema)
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


class Codec(Generic[T]):
    def __init__(self, name: str, kind: type[T]) -> None:
        self.avro, self._kind = Avro(name), kind
        self._to_json = _converter(self.avro.versions[-1], _TO_JSON) or dict
        self._from_json = _converter(self.avro.versions[-1], _FROM_JSON) or dict
        self._write = compile_writer(self.avro.header, json.loads(to_parsing_canonical_form(self.avro.versions[-1])))

    def as_json(self, value: T) -> Json:
        """For `msgspec.json.encode`: times in ISO 8601, and JSON text in place."""
        document: Json = self._to_json(msgspec.to_builtins(value))
        return document

    def encode(self, value: T, form: Format) -> bytes:
        if form == "avro":
            return self._write(value)
        return msgspec.json.encode(self.as_json(value) | {"format_version": len(self.avro.versions)})

    def decode(self, data: bytes) -> T:
        if data.startswith(b"\0"):  # a registry's id
            data = data[5:]
        fields = self.avro.decode(data) if data.startswith(AVRO_MARKER) else self._from_json(json.loads(data))
        return msgspec.convert(fields, self._kind)


ENVELOPE = Codec("envelope", Envelope)
OUTCOME = Codec("outcome", Outcome)
CLEARANCE = Codec("clearance", Clearance)
CONTEXT = Codec("context", Context)
DEAD_LETTER = Codec("dead-letter", DeadLetter)
