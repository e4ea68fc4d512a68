"""JSON has one kind of number, so `90`, `90.0` and `9e1` must be judged alike."""

from decimal import Decimal
from typing import Any


def plain_number(value: Any) -> Any:
    """A whole float as the integer that was written, if 64 bits hold it. Anything else as it is."""
    if type(value) is not float or not value.is_integer() or abs(value) >= 2**63:
        return value
    return int(value if abs(value) < 2**53 else Decimal(repr(value)))


def with_plain_numbers(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: with_plain_numbers(child) for key, child in node.items()}
    return [with_plain_numbers(child) for child in node] if isinstance(node, list) else plain_number(node)


def may_hold_whole_float(canonical: bytes) -> bool:
    return canonical.find(b".0") >= 0 or (canonical.find(b"+") >= 0 and canonical.find(b"e+1") >= 0)
