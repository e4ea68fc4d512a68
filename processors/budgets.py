"""One step of the lane that counts limits: (the stored budgets, requests, the time) → answers, and what to store.

A budget has two counts under one id: what ran with no person, for the limit's `max`, and all, for its `ceiling`.
"""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from signoff.processors import limits
from signoff.processors.limits import Spent
from signoff.processors.snapshot import Snapshot
from signoff.schemas.control_records import LimitReset, reset_key
from signoff.schemas.messages import Charged, ChargeRequest, LimitRequest, ReadBudgets, Recount, Reply, ShareBack, Usage
from signoff.schemas.topics import Topic
from signoff.schemas.verdict import Share

_SPENT = msgspec.json.Decoder(Spent)


class Stored(NamedTuple):
    value: bytes
    forgotten_at: int


class Budgets:
    def __init__(self, stored: Callable[[str], bytes | None], snapshot: Snapshot, partition: int, now: int) -> None:
        self._stored, self._snapshot, self._now = stored, snapshot, now
        self._damaged_at = snapshot.damaged_at(Topic.BUDGETS, partition)
        self.changed: dict[str, Stored] = {}

    def handle(self, request: LimitRequest) -> Charged | Reply | None:
        match request:
            case ChargeRequest():
                return self._charge(request)
            case ShareBack():
                self._give_back(request.share)
            case Recount():
                self._recount(request.share)
            case ReadBudgets():
                return self._read(request)
        return None

    def _charge(self, request: ChargeRequest) -> Charged:
        charge, now, is_ceiling = request.charge, self._now, request.purpose != "max"
        budget = limits.budget_id(charge.limit, charge.bucket)
        before, resets = self._counted(charge.limit, budget, is_ceiling, charge.window_ms)
        after = limits.spend(before, charge, now, resets)
        answer = Charged(request.digest, charge.limit, after is not None, request.question, id=request.id)
        if after is None:
            answer.fits_at = limits.fits_at(before, charge) if is_ceiling else None
        elif request.purpose != "look":
            self._store(_key(budget, is_ceiling), after, charge.window_ms)
            answer.share = Share(
                id=limits.share_id(request.id, request.question, now),
                limit=charge.limit,
                budget=budget,
                is_ceiling=is_ceiling,
                amount=charge.amount,
                max=charge.max,
                window_ms=charge.window_ms,
                at=now,
                slice_ended=after[-1].ended,
                resets=after[-1].resets,
                binds=charge.binds,
            )
        return answer

    def _give_back(self, share: Share) -> None:
        key = _key(share.budget, share.is_ceiling)
        if self._now < share.counts_until and self._is_first_word_on(share) and (spent := self._spent(key)):
            self._store(key, limits.without(spent, share), share.window_ms)

    def _recount(self, share: Share) -> None:
        key, (resets, _) = _key(share.budget, share.is_ceiling), self._resets(share.limit, share.budget)
        if share.resets >= resets and self._is_first_word_on(share):
            rest = [each for each in limits.without(self._spent(key), share) if each.resets >= resets]
            self._store(key, limits.add(rest, share.amount, share.window_ms, self._now, resets), share.window_ms)

    def _is_first_word_on(self, share: Share) -> bool:
        """Leaves a mark, so that a record that is written again changes nothing. Only such shares are stored singly."""
        if self._value(mark := f"limit_share_{share.id}"):
            return False
        self.changed[mark] = Stored(b"[]", max(share.slice_ended, self._now) + share.window_ms)
        return True

    def _read(self, request: ReadBudgets) -> Reply:
        usage = []
        for limit, budget, window_ms in request.budgets:
            for is_ceiling in (False, True):
                counted, _ = self._counted(limit, budget, is_ceiling, window_ms)
                if live := [each for each in counted if each.amount]:
                    is_lost = live[0] in limits.all_spent(self._damaged_at)
                    total = None if is_lost else round(sum(each.amount for each in live), 9)
                    usage.append(Usage(budget, is_ceiling, total, live[0].ended + window_ms))
        return Reply(request.request or "", usage=tuple(usage))

    def _counted(self, limit: str, budget: str, is_ceiling: bool, window_ms: int) -> tuple[Spent, int]:
        """The slices that count now, and the number that a new one is to carry."""
        resets, reset_at = self._resets(limit, budget)
        spent = [each for each in self._spent(_key(budget, is_ceiling)) if each.resets >= resets]
        lost = limits.all_spent(self._damaged_at) if self._damaged_at > reset_at else []
        return limits.in_window([*lost, *spent], window_ms, self._now), resets

    def _resets(self, limit: str, budget: str) -> tuple[int, int]:
        """A number that rises with each reset of the budget or of its whole limit, and the time of the last."""
        found = (self._snapshot.get(reset_key(limit, which), LimitReset) for which in (None, budget))
        resets = [each for each in found if each]
        return sum(each.version for each in resets), max((each.at for each in resets), default=0)

    def _value(self, key: str) -> bytes | None:
        return self.changed[key].value if key in self.changed else self._stored(key)

    def _spent(self, key: str) -> Spent:
        return _SPENT.decode(self._value(key) or b"[]")

    def _store(self, key: str, spent: Spent, window_ms: int) -> None:
        at_least = self.changed[key].forgotten_at if key in self.changed else 0
        self.changed[key] = Stored(msgspec.json.encode(spent), max(at_least, limits.forgotten_at(spent, window_ms)))


def _key(budget: str, is_ceiling: bool) -> str:
    return f"{budget} ceiling" if is_ceiling else budget
