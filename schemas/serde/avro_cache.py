"""Avro is the dearest part of an action, and the records of a batch agree in most of their fields.

An Avro record is its fields' bytes, one after the other. Ours start with the texts that are each action's own. The
other fields come in runs, which fastavro writes or reads once for all the records that share them.
"""

import io
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from operator import attrgetter
from typing import Any

import fastavro
import msgspec

from signoff.schemas.strict_json import Json

_MAX_REMEMBERED, _MAX_REMEMBERED_BYTES = 1024, 2048
_NULL, _NOT_NULL = b"\0", b"\2"  # the branches of ["null", "string"]
_as_key = msgspec.msgpack.Encoder().encode


def written(schema: Any, value: Any) -> bytes:
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, value)
    return out.getvalue()


def read(schema: Any, data: bytes) -> Any:
    value = fastavro.schemaless_reader(source := io.BytesIO(data), schema)
    if source.read(1):
        raise ValueError("bytes follow the end of the Avro record")
    return value


@lru_cache(maxsize=8192)
def _length(size: int) -> bytes:
    return written("long", size)


class Runs:
    """One record type, in its canonical form. `starts` names the first field of each run."""

    def __init__(self, record: Json, starts: Sequence[str]) -> None:
        fields, names = record["fields"], [field["name"] for field in record["fields"]]
        own, *runs = (fields[start:end] for start, end in pairwise([0, *map(names.index, starts), None]))
        self._own = [(field["name"], _NOT_NULL if isinstance(field["type"], list) else b"") for field in own]
        self._runs = [_Run(record, run) for run in runs]
        self._rest = fastavro.parse_schema(record | {"fields": fields[len(own) :]})
        self._read_rests: dict[bytes, Json] = {}

    def write(self, header: bytes, value: object) -> bytes:
        parts = [header]
        for name, branch in self._own:
            if (text := getattr(value, name)) is None:
                parts.append(_NULL)
            else:
                data = text.encode()
                parts += branch, _length(len(data)), data
        for run in self._runs:
            values = run.values_of(value)
            parts.append(run.known.get(key := _as_key(values)) or _remember(run.known, key, run.write(values)))
        return b"".join(parts)

    def read(self, data: bytes, at: int) -> Json:
        """The fields share their lists and maps with other records, so copy before changing one."""
        fields: Json = {}
        for name, branch in self._own:
            if branch:
                at += 1
                if not data[at - 1]:
                    fields[name] = None
                    continue
            size = shift = 0
            while (byte := data[at]) > 127:  # a varint, of twice the length
                size, shift, at = size | (byte & 127) << shift, shift + 7, at + 1
            start = at + 1
            at = start + ((size | byte << shift) >> 1)
            fields[name] = data[start:at].decode()
        rest = data[at:]
        return (self._read_rests.get(rest) or _remember(self._read_rests, rest, read(self._rest, rest))) | fields


class _Run:
    def __init__(self, record: Json, fields: list[Json]) -> None:
        self._names = [field["name"] for field in fields]
        self._schema = fastavro.parse_schema(record | {"fields": fields})
        self.values_of: Callable[[object], Any] = attrgetter(*self._names)
        self.known: dict[bytes, bytes] = {}

    def write(self, values: Any) -> bytes:
        return written(self._schema, dict(zip(self._names, msgspec.to_builtins(values), strict=True)))


def _remember(known: dict[bytes, Any], key: bytes, found: Any) -> Any:
    if len(known) >= _MAX_REMEMBERED:
        known.clear()
    if len(key) <= _MAX_REMEMBERED_BYTES:
        known[key] = found
    return found
