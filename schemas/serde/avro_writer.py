"""Compiles an Avro schema into a function that writes a struct.

fastavro interprets the schema again for each record, which takes nine times as long. The bytes are the same.
"""

import struct
from collections.abc import Callable
from textwrap import indent
from typing import Any

from signoff.schemas.strict_json import Json

_MAX_LONGS = 8192
_ZERO = r"parts.append(b'\0')"


class _Longs(dict[int, bytes]):
    """The bytes of each number. Most are lengths, which repeat."""

    def __missing__(self, number: int) -> bytes:
        if not -(2**63) <= number < 2**63:
            raise OverflowError("an Avro long holds 64 bits")
        rest, data = (number << 1) ^ (number >> 63), bytearray()  # zigzag, then seven bits to a byte
        while rest > 0x7F:
            data.append(rest & 0x7F | 0x80)
            rest >>= 7
        data.append(rest)
        if len(self) >= _MAX_LONGS:
            self.clear()
        self[number] = written = bytes(data)
        return written


_LONGS = _Longs()


def compile_writer(header: bytes, record: Json) -> Callable[[Any], bytes]:
    """`record` is one of our own schemas, in its canonical form. No value ever reaches the source."""
    source = _suite("def write(value):", f"parts = [{header!r}]", _code(record, "value"), "return b''.join(parts)")
    names: Json = {"longs": _LONGS, "double": struct.Struct("<d").pack}
    exec(compile(source, f"<writer of {record['name']}>", "exec"), names)
    writer: Callable[[Any], bytes] = names["write"]
    return writer


def _code(schema: Any, value: str) -> str:
    """Statements that append the bytes of the expression `value` to `parts`."""
    item = f"{value.replace('.', '_')}_item"
    match schema:
        case "string":
            return f"data = {value}.encode()\nparts.append(longs[len(data)])\nparts.append(data)"
        case "int" | "long":
            return f"parts.append(longs[{value}])"
        case "double":
            return f"parts.append(double({value}))"
        case "boolean":
            return rf"parts.append(b'\1' if {value} else b'\0')"
        case ["null", other]:
            otherwise = _suite("else:", r"parts.append(b'\2')", _code(other, value))
            return f"{_suite(f'if {value} is None:', _ZERO)}\n{otherwise}"
        case {"type": "array", "items": items}:
            return _block(value, _suite(f"for {item} in {value}:", _code(items, item)))
        case {"type": "map", "values": items}:
            loop = _suite(f"for key, {item} in {value}.items():", _code("string", "key"), _code(items, item))
            return _block(value, loop)
        case {"type": "record", "fields": fields}:
            return "\n".join(_code(field["type"], f"{value}.{field['name']}") for field in fields)
    raise NotImplementedError(f"no writer for the Avro type {schema}")


def _block(value: str, loop: str) -> str:
    """An array or a map: its length and its items, if it has any, and then a zero."""
    return _suite(f"if {value}:", _code("long", f"len({value})"), loop) + f"\n{_ZERO}"


def _suite(head: str, *statements: str) -> str:
    return "\n".join((head, *(indent(each, "    ") for each in statements)))
