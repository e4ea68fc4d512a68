"""JSON that every reader understands alike, and its one canonical form."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from decimal import Decimal, InvalidOperation
from typing import Any, NoReturn

from signoff.schemas.errors import InvalidProposal

MAX_DEPTH = 64
_TOO_DEEP = f"nested deeper than {MAX_DEPTH} levels"

Json = dict[str, Any]


class _Flaw(Exception):
    """A value that two JSON readers could take differently."""

    def __init__(self, reason: str, key: str | None = None) -> None:
        self.reason, self.key = reason, key


def _object(pairs: list[tuple[str, Any]]) -> Json:
    result = dict(pairs)
    if len(result) < len(pairs):
        raise _Flaw("this key is repeated", key=Counter(key for key, _ in pairs).most_common(1)[0][0])
    return result


def _inexact(text: str) -> NoReturn:
    raise _Flaw(f"the number {text[:40]} would not survive exactly; send it as a string")


def _integer(text: str) -> int:
    return value if len(text) <= 20 and -(2**63) <= (value := int(text)) < 2**63 else _inexact(text)


def _float(text: str) -> float:
    value = float(text)
    try:
        return value if repr(value) == text or Decimal(repr(value)) == Decimal(text) else _inexact(text)
    except InvalidOperation:
        _inexact(text)


def _constant(text: str) -> NoReturn:
    raise _Flaw(f"{text} is not a JSON number")


def _decoder(wrap: Callable[[Any], Any]) -> json.JSONDecoder:
    return json.JSONDecoder(
        object_pairs_hook=wrap(_object),
        parse_int=wrap(_integer),
        parse_float=wrap(_float),
        parse_constant=wrap(_constant),
    )


def _leaving_flaws_in_place(hook: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        try:
            return hook(value)
        except _Flaw as flaw:
            return flaw

    return read


_STRICT = _decoder(lambda hook: hook)
_LOCATING = _decoder(_leaving_flaws_in_place)
_CANONICAL = json.JSONEncoder(ensure_ascii=False, sort_keys=True, separators=(",", ":"), check_circular=False)


def loads(data: bytes) -> Any:
    """Read JSON, refusing repeated keys, NaN, inexact numbers and deep nesting."""
    try:
        text = data.decode().removeprefix("\ufeff")
        try:
            value = _STRICT.decode(text)
        except _Flaw:
            raise next(_flaws(_LOCATING.decode(text), [])) from None
    except UnicodeDecodeError as error:
        raise InvalidProposal(f"not UTF-8 text (byte {error.start})") from None
    except json.JSONDecodeError as error:
        raise InvalidProposal(f"not JSON: {error.msg} (line {error.lineno}, column {error.colno})") from None
    except RecursionError:
        raise InvalidProposal(_TOO_DEEP) from None
    if data.count(b"{") + data.count(b"[") > MAX_DEPTH:
        check_depth(value)
    return value


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [child for node in level if isinstance(node, dict | list) for _, child in _children(node)]
    if any(isinstance(node, dict | list) for node in level):
        raise InvalidProposal(_TOO_DEEP)


def canonical(value: Any) -> bytes:
    """Compact UTF-8 with sorted keys: the bytes that are hashed, shown, stored and executed."""
    try:
        return _CANONICAL.encode(value).encode()
    except UnicodeEncodeError:
        raise InvalidProposal("a string holds half of a surrogate pair, which is not text") from None


def field_path(steps: list[str | int] | tuple[str | int, ...]) -> str:
    """`("args", "to", 0)` as `args.to[0]`."""
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    return path.removeprefix(".")[:200].encode(errors="backslashreplace").decode()


def _children(node: Json | list[Any]) -> Iterator[tuple[str | int, Any]]:
    return iter(node.items()) if isinstance(node, dict) else enumerate(node)


def _flaws(node: Any, steps: list[str | int]) -> Iterator[InvalidProposal]:
    if isinstance(node, _Flaw):
        yield InvalidProposal(node.reason, field_path(steps if node.key is None else [*steps, node.key]))
    elif isinstance(node, dict | list):
        for step, child in _children(node):
            yield from _flaws(child, [*steps, step])
