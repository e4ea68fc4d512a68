"""The money that an action names, however it is written."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec.json import encode

from signoff.processors.findings.folding import fold
from signoff.processors.findings.wording import CURRENCY_CODES, CURRENCY_NAMES
from signoff.processors.policy.arguments import fields_in
from signoff.processors.policy.names import words_in
from signoff.processors.work_limit import spend
from signoff.schemas.strict_json import Json

_LONGEST = 64  # characters of a key or an amount
_NUMBERS, _CONTAINERS = frozenset({int, float}), frozenset({dict, list})
_MONEY_WORDS = frozenset({"amount", "amounts", "budget", "cost", "fee", "fees", "price", "prices", "total"})
_QUANTITIES = frozenset({"qty", "quantity", "shares", "units"})
_SIZES = frozenset({"balance", "count", "percent", "points", "sum", "value"})  # quantities if they hold a number
# A key that ends in one of these describes an amount, and holds none: `cost_center`, `currency_code`.
_DESCRIPTIONS = frozenset(
    {"category", "center", "centre", "code", "currency", "date", "decimals", "description", "id", "ids", "interval"}
    | {"kind", "label", "method", "mode", "name", "nanos", "note", "period", "reason", "status", "type", "unit"}
)
_STEMS = (b"amount", b"budget", b"cents", b"cost", b"fee", b"price", b"total")

_CURRENCY = rf"(?:(?:us|[acr])?\$|[€£¥₹₩₽元]|kr\.?|zł|{CURRENCY_CODES}|{CURRENCY_NAMES})"
_DIGITS = r"\.?\d(?:[\d.,'’ ]*\d)?(?:e[+-]?\d+)?"
_amount = re.compile(rf"[(+−-]?(?:{_CURRENCY} ?)?[+−-]?({_DIGITS})(?:[.,]-)?(?: ?{_CURRENCY})?\)?", re.IGNORECASE)
_digits = re.compile(_DIGITS, re.IGNORECASE)
_plain = re.compile(r"\d*(?:\.\d+)?(?:e[+-]?\d+)?", re.IGNORECASE)
_grouped = re.compile(r"(?P<whole>[1-9]\d{0,2}(?P<mark>[.,'’ ])(?:\d{2,3}(?P=mark))*\d{3}|\d+)(?:[.,](?P<part>\d+))?")
_ambiguous = re.compile(r"[1-9]\d{0,2}\.\d{3}")  # 5.000 is five in English and five thousand in German


class Amount(NamedTuple):
    value: float
    is_sure: bool = True  # if not, `value` is only as much of it as could be read


@lru_cache(maxsize=4096)
def money_units(key: str) -> int:
    """How many of this field's units make one of money; 0 if it holds no money."""
    words = words_in(key)
    return 100 if "cents" in words else int(not _MONEY_WORDS.isdisjoint(words) and not _describes(key))


@lru_cache(maxsize=4096)
def _describes(key: str) -> bool:
    words = words_in(key)
    return not _DESCRIPTIONS.isdisjoint(words[-1:]) and "per" not in words


def largest_amount(content: Json) -> tuple[float, bool]:
    """Of those in `args` and among the new values of `diff`, at any depth; and whether every one could be read."""
    largest, is_sure, args = 0.0, True, content.get("args", {})
    for fields in (args, content.get("diff", {})):
        for key, value in fields.items():
            if fields is not args:
                value = value["to"]
            units, kind = money_units(key[:_LONGEST] if len(key) > _LONGEST else key), type(value)
            if units and kind in _NUMBERS:
                largest = size if (size := abs(value) / units) > largest else largest
            elif units or (kind in _CONTAINERS and _may_hold_money(value)):
                for amount in _within(value, units):
                    largest, is_sure = max(largest, amount.value), is_sure and amount.is_sure
    return largest, is_sure


def amounts_by_field(content: Json) -> dict[str, Amount]:
    """The sum of the money in each argument and each new value, in that field's own units, and of each quantity."""
    found: dict[str, list[Amount]] = {}
    for path, name, value in fields_in(content):
        last = words_in(name[:_LONGEST])[-1:]
        is_size = not _SIZES.isdisjoint(last) and type(value) in _NUMBERS and not _is_in_money(path, name)
        is_quantity = is_size or not _QUANTITIES.isdisjoint(last)
        if is_quantity or path[5:] == name:
            units = money_units(name[:_LONGEST]) or int(is_quantity)
            for each in _within(value, units):
                found.setdefault(path, []).append(Amount(each.value * (units or 1), each.is_sure))
    totals = {path: round(sum(each.value for each in amounts), 9) for path, amounts in found.items()}
    return {
        path: Amount(total, math.isfinite(total) and all(each.is_sure for each in found[path]))
        for path, total in totals.items()
    }


def _is_in_money(path: str, name: str) -> bool:
    """Whether it is counted already, as `value` is in `amount: {value: 5}`."""
    return any(money_units(step[:_LONGEST]) for step in path.removesuffix(name).split("."))


def is_negative(value: Any) -> bool:
    return value < 0 if type(value) in _NUMBERS else isinstance(value, str) and not set(value).isdisjoint("(−-")


def _may_hold_money(node: Any) -> bool:
    """Most lists and objects hold none, and a search of their text shows that without a walk."""
    return any(map(encode(node).lower().__contains__, _STEMS))


def _within(node: Any, units: int) -> Iterator[Amount]:
    """`units` is 0 until a key says that what it holds is money."""
    if isinstance(node, dict):
        spend(len(node) / 2)
        is_empty = True
        for key, child in node.items():
            inner = max(money_units(key[:_LONGEST]), 0 if not units or _describes(key[:_LONGEST]) else units)
            if inner or isinstance(child, dict | list):
                is_empty = False
                yield from _within(child, inner)
        if units and node and is_empty:
            yield Amount(0.0, is_sure=False)
    elif isinstance(node, list):
        spend(len(node) / 2)
        for child in node:
            yield from _within(child, units)
    elif isinstance(node, str):
        if units and node.strip():
            spend(6)
            value, is_sure = read_amount(node)
            yield Amount(value / units, is_sure)
    elif units and type(node) in _NUMBERS:
        yield Amount(abs(node) / units)


def read_amount(text: str) -> Amount:
    """`$5,000.00`, `5.000,00 €`, `5 000` and `5e3` alike."""
    shown = fold(text.strip()[:_LONGEST])
    if (whole := _amount.fullmatch(shown)) and (value := _number(whole[1])) is not None:
        return Amount(value, len(text.strip()) <= _LONGEST and not _ambiguous.fullmatch(whole[1]))
    first = _digits.search(shown)
    return Amount((_number(first[0]) if first else None) or 0.0, is_sure=False)


def _number(digits: str) -> float | None:
    if _plain.fullmatch(digits):
        return value if math.isfinite(value := float(digits)) else None
    parts = _grouped.fullmatch(digits)
    if not parts or (parts["part"] and digits[parts.end("whole")] == parts["mark"]):
        return None
    return float(re.sub(r"\D", "", parts["whole"]) + "." + (parts["part"] or "0"))
