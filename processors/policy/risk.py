"""Risk as irreversibility × reach × chance of error."""

from signoff.processors.policy.amounts import largest_amount
from signoff.processors.work_limit import spend
from signoff.schemas.strict_json import Json
from signoff.schemas.verdict import Risk

DEFAULT_ERROR_CHANCE = 0.1
UNDOABLE = 0.2  # above 0, since a reversible change still stands until somebody notices it
MONEY_PER_RECORD = 100  # this much money reaches as far as one record or one recipient

_FEW = 16


def assess(content: Json, *, reads: bool, undoable: bool, recipients: int, error_chance: float) -> Risk:
    records, args, diff = 1, content.get("args", {}), content.get("diff", {})
    if len(args) + len(diff) > _FEW:
        spend(sum(2 + len(key[:64]) / 4 for key in (*args, *diff)))
    for value in args.values():
        if type(value) is list and len(value) > records:
            records = len(value)
    amount, _ = largest_amount(content)
    disowned = content.get("reversible") is False  # the agent's word can only raise the risk
    irreversibility = 1.0 if disowned else 0.0 if reads else UNDOABLE if undoable else 1.0
    count, money = records if records > recipients else recipients, amount / MONEY_PER_RECORD
    reach = money if money > count else float(count)
    score = irreversibility * reach * error_chance
    return Risk(irreversibility, reach, error_chance, score, undoable and not disowned, records, recipients, amount)
