"""What an action would take from a limit's budget. The counting itself happens on Kafka."""

import hashlib
from collections.abc import Iterable
from typing import Any, NamedTuple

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


class Charges(NamedTuple):
    unattended: tuple[Charge, ...] = ()
    ceilings: tuple[Charge, ...] = ()
    failures: tuple[Match, ...] = ()  # of the limits that could not be evaluated


class Limit:
    def __init__(self, spec: LimitSpec, condition: Condition | None) -> None:
        self.spec, self.condition = spec, condition
        self._amount_uses = amount_uses(spec.when)
        scope = "in all" if spec.per == ["global"] else f"per {' and '.join(spec.per)}"
        unit = f"{f'in {spec.sum}' if spec.sum else 'actions'} {scope}"
        self._reason = spec.reason or f"Limit {spec.id} is spent: at most {spec.max or 0:.15g} {unit}."
        self._ceiling_reason = f"Limit {spec.id} has a ceiling of {spec.ceiling or 0:.15g} {unit}, whoever approves."
        if spec.reason and spec.max is None:
            self._ceiling_reason += f" {spec.reason}"

    def charges(self, case: Case, agent_listed: bool) -> Charges:
        """An action that cannot be counted goes to a person. Nobody can stand in for a ceiling, so there it is blocked.

        One whose condition fails to evaluate goes to a person too, and counts against the ceiling.
        """
        spec = self.spec
        failures: tuple[Match, ...] = ()
        try:
            if self._amount_uses:
                require_readable_amounts(self._amount_uses, case)
            if self.condition and not self.condition.holds(case):
                return Charges()
        except Undecidable as error:
            failures = (failure("Limit", spec.id, spec.level, error),)
            if spec.ceiling is None:
                return Charges(failures=failures)
        amount = case.field(spec.sum) if spec.sum else 1
        if type(amount) not in (int, float) or amount < 0:
            cause = f"Limit {spec.id} needs {spec.sum} to be a number, zero or more."
            level = Level.L3 if spec.ceiling is None else Level.FORBIDDEN
            return Charges(failures=(Match(spec.id, level, cause, error=cause),))
        bucket = bucket_of(None if path == "agent" and not agent_listed else _kept(case, path) for path in spec.per)

        def against(most: float | None, level: Level, reason: str) -> tuple[Charge, ...]:
            return () if most is None else (Charge(spec.id, bucket, float(amount), most, spec.window, level, reason),)

        ceilings = against(spec.ceiling, Level.FORBIDDEN, self._ceiling_reason)
        return Charges(() if failures else against(spec.max, spec.level, self._reason), ceilings, failures)


def charges_of(limits: Iterable[Limit], case: Case, agent_listed: bool) -> Charges:
    each = (limit.charges(case, agent_listed) for limit in limits)
    return Charges(*(sum(parts, ()) for parts in zip(*each, strict=True)))


def bucket_of(values: Iterable[Any]) -> str:
    """From one value for each of a limit's `per`."""
    return "/".join(map(_bucket, values))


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
