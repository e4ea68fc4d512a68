"""What an action would take from a limit's budget. The counting itself happens on Kafka."""

import hashlib
from typing import Any

from signoff.processors.findings.masking import masked
from signoff.processors.policy.conditions import Condition, Undecidable
from signoff.processors.policy.decision import Match
from signoff.processors.policy.rules import amount_uses, failure, require_readable_amounts
from signoff.processors.policy.variables import Case
from signoff.schemas.numbers import plain_number
from signoff.schemas.policy import LimitSpec
from signoff.schemas.verdict import Charge, Level

SHARED_BUCKET = "*"
_LONGEST_BUCKET = 100


class Limit:
    def __init__(self, spec: LimitSpec, condition: Condition | None) -> None:
        self.spec, self.condition = spec, condition
        self._amount_uses = amount_uses(spec.when)
        budget = f"{spec.max:.15g} {f'in {spec.sum}' if spec.sum else 'actions'}"
        scope = "in all" if spec.per == ["global"] else f"per {' and '.join(spec.per)}"
        self._reason = spec.reason or f"Limit {spec.id} is spent: at most {budget} {scope}."

    def charge(self, case: Case, agent_listed: bool) -> Charge | Match | None:
        """What the action takes from a limit. One that cannot be counted goes to a person."""
        spec = self.spec
        try:
            if self._amount_uses:
                require_readable_amounts(self._amount_uses, case)
            if self.condition and not self.condition.holds(case):
                return None
        except Undecidable as error:
            return failure("Limit", spec.id, spec.level, error)
        amount = case.field(spec.sum) if spec.sum else 1
        if type(amount) not in (int, float) or amount < 0:
            cause = f"Limit {spec.id} needs {spec.sum} to be a number, zero or more."
            return Match(spec.id, Level.L3, cause, error=cause)
        bucket = "/".join(
            SHARED_BUCKET if path == "agent" and not agent_listed else _bucket(_kept(case, path)) for path in spec.per
        )
        return Charge(spec.id, bucket, float(amount), spec.max, spec.window, spec.level, self._reason)


def _kept(case: Case, path: str) -> Any:
    """A bucket is stored in the envelope, so a secret is replaced by its hash."""
    named = {path.rpartition(".")[2]: (value := case.field(path))}
    is_secret = "secret" in case.inspection.kinds and masked(named) != named
    return hashlib.sha256(str(value).encode()).hexdigest() if is_secret else value


def _bucket(value: Any) -> str:
    """Spellings that a target may take for one customer share a budget, as do all actions that name none."""
    if isinstance(value, list) and len(value) == 1:
        return _bucket(value[0])
    if not isinstance(value, str | int | float):
        return SHARED_BUCKET
    text = str(plain_number(value)).strip().casefold()
    return (text or SHARED_BUCKET) if len(text) <= _LONGEST_BUCKET else hashlib.sha256(text.encode()).hexdigest()
