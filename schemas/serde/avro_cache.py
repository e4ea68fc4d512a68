"""Writes Avro records in runs of fields, and keeps each run's bytes, since fastavro is the dearest part of an action.

An Avro record is its fields' bytes, one after the other. Ours start with the texts that are each action's own. The
runs after them repeat: from one version of an envelope to the next, and from one outcome to another.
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

    def write(self, header: bytes, value: object) -> bytes:
        parts = [header]
        for name, branch in self._own:
            if (text := getattr(value, name)) is None:
                parts.append(_NULL)
            else:
                data = text.encode()
                parts += branch, _length(len(data)), data
        parts += [run.write(value) for run in self._runs]
        return b"".join(parts)


class _Run:
    def __init__(self, record: Json, fields: list[Json]) -> None:
        self._names = [field["name"] for field in fields]
        self._schema = fastavro.parse_schema(record | {"fields": fields})
        self._values_of: Callable[[object], Any] = attrgetter(*self._names)
        self._known: dict[bytes, bytes] = {}

    def write(self, value: object) -> bytes:
        values = self._values_of(value)
        if data := self._known.get(key := _as_key(values)):
            return data
        data = written(self._schema, dict(zip(self._names, msgspec.to_builtins(values), strict=True)))
        if len(self._known) >= _MAX_REMEMBERED:
            self._known.clear()
        if len(key) <= _MAX_REMEMBERED_BYTES:
            self._known[key] = data
        return data
