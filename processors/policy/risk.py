"""Risk as irreversibility × reach × chance of error."""

import re
from functools import lru_cache
from typing import Any

from signoff.processors.policy.names import words_in
from signoff.processors.work_limit import spend
from signoff.schemas.strict_json import Json
from signoff.schemas.verdict import Risk

DEFAULT_ERROR_CHANCE = 0.1
UNDOABLE = 0.2  # above 0, since a reversible change still stands until somebody notices it
MONEY_PER_RECORD = 100  # this much money reaches as far as one record or one recipient

_FEW = 16
_MONEY_WORDS = frozenset({"amount", "budget", "cost", "fee", "price", "total"})
_NUMBER = re.compile(r"\d[\d,]{0,30}(?:\.\d+)?")


def assess(content: Json, *, reads: bool, undoable: bool, recipients: int, error_chance: float) -> Risk:
    records, amount, args, diff = 1, 0.0, content.get("args", {}), content.get("diff", {})
    if len(args) + len(diff) > _FEW:
        spend(sum(2 + len(key[:64]) / 4 for key in (*args, *diff)))
    for key, value in args.items():
        if isinstance(value, list):
            records = max(records, len(value))
        elif per_unit := money_units(key[:64]):
            amount = max(amount, _magnitude(value) / per_unit)
    for key, change in diff.items():
        if per_unit := money_units(key[:64]):
            amount = max(amount, _magnitude(change["to"]) / per_unit)
    disowned = content.get("reversible") is False  # the agent's word can only raise the risk
    irreversibility = 1.0 if disowned else 0.0 if reads else UNDOABLE if undoable else 1.0
    reach = float(max(records, recipients, amount / MONEY_PER_RECORD))
    score = irreversibility * reach * error_chance
    return Risk(irreversibility, reach, error_chance, score, undoable and not disowned, records, recipients, amount)


@lru_cache(maxsize=4096)
def money_units(key: str) -> int:
    """How many of this field's units make one of money; 0 if it holds no money."""
    words = words_in(key)
    return 100 if "cents" in words else int(not _MONEY_WORDS.isdisjoint(words) and words[-1] != "id")


def _magnitude(value: Any) -> float:
    if isinstance(value, str) and (number := _NUMBER.search(value)):
        return float(number[0].replace(",", ""))
    return abs(value) if isinstance(value, int | float) else 0.0
