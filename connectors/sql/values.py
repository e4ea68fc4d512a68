"""JSON values as a column's type, and back. Nothing is rounded or cut to fit."""

import math
import re
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from signoff.connectors.base import Unfit

_NUMBER = re.compile(r"-?\d{1,200}(\.\d{1,200})?([eE][+-]?\d{1,3})?", re.A)
_LARGEST_EXACT = 2**53
_ZONE = {True: "with its offset from UTC", False: "with no offset from UTC"}
_TYPES = (sa.JSON, sa.Boolean, sa.String, sa.Integer, sa.Float, sa.Numeric, sa.DateTime, sa.Date, sa.Time, sa.Uuid)


def coerced(column: sa.Column[Any], value: Any) -> Any:
    if not isinstance(column.type, _TYPES):  # not even null, since undo could not write the old value back
        raise Unfit(f"{column.name} has a type that this connector does not write ({type(column.type).__name__})")
    try:
        return None if value is None else _as_type(column.type, value)
    except ValueError as error:
        raise Unfit(f"{column.name} takes {error}") from None


def as_json(value: Any) -> Any:
    """Whatever JSON could not hold exactly is text."""
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).isoformat()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):
        text = f"{value:f}"
        return text.rstrip("0").rstrip(".") if "." in text else text
    if isinstance(value, int | float):
        return value if abs(value) < _LARGEST_EXACT else str(value)
    return value if isinstance(value, str | dict | list | None) else str(value)


def _as_type(kind: sa.types.TypeEngine[Any], value: Any) -> Any:
    match kind:
        case sa.Boolean():
            return _provided(isinstance(value, bool), value, "true or false")
        case sa.Enum():
            return _provided(value in kind.enums, value, f"one of: {', '.join(kind.enums)}")
        case sa.String():
            _provided(isinstance(value, str) and "\0" not in value, value, "text, with no NUL character")
            return _provided(len(value) <= (kind.length or math.inf), value, f"at most {kind.length} characters")
        case sa.Integer():
            number = _number(value)
            return int(_provided(number == int(number) and -(2**63) <= number < 2**63, number, "a whole number"))
        case sa.Float():
            return _provided(math.isfinite(real := float(_number(value))), real, "a smaller number")
        case sa.Numeric():
            return _decimal(_number(value), kind.precision, kind.scale or 0)
        case sa.DateTime():
            moment = _parsed(datetime.fromisoformat, value, "a date and time such as 2026-11-30T09:00:00")
            return _provided(bool(moment.tzinfo) == kind.timezone, moment, f"a date and time {_ZONE[kind.timezone]}")
        case sa.Date():
            return _parsed(date.fromisoformat, value, "a date such as 2026-11-30")
        case sa.Time():
            clock = _parsed(time.fromisoformat, value, "a time such as 09:00:00")
            return _provided(bool(clock.tzinfo) == kind.timezone, clock, f"a time {_ZONE[kind.timezone]}")
        case sa.Uuid():
            return _parsed(UUID, value, "a UUID")
    return value  # JSON


def _provided(fits: bool, value: Any, expected: str) -> Any:
    if not fits:
        raise ValueError(expected)
    return value


def _parsed(parse: Any, value: Any, expected: str) -> Any:
    try:
        return parse(_provided(isinstance(value, str), value, expected))
    except ValueError:
        raise ValueError(expected) from None


def _number(value: Any) -> Decimal:
    return Decimal(_provided(bool(_NUMBER.fullmatch(str(value))), str(value), "a number"))


def _decimal(number: Decimal, precision: int | None, scale: int) -> Decimal:
    if precision is not None:
        whole, _, fraction = as_json(number).lstrip("-0").partition(".")
        fits = len(whole) <= precision - scale and len(fraction) <= scale
        _provided(fits, number, f"at most {precision - scale} digits before the point and {scale} after it")
    return number
