"""A limit's budget over a sliding window. Time is kept in slices that outlast the window, so it never under-counts."""

import hashlib
import sys

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from signoff.schemas.verdict import Charge, Share

SLICES = 100


class Slice(Struct, array_like=True, frozen=True):
    ended: int
    amount: float
    resets: int = 0  # rises with each reset of the budget, after which the earlier slices no longer count


Spent = list[Slice]


def budget_id(limit: str, bucket: str) -> str:
    """A hash, because a bucket may be a customer's name or address."""
    return f"limit_{_hash(limit, bucket)}"


def share_id(action_id: str, question: int, at: int) -> str:
    return _hash(action_id, question, at)


def spend(spent: Spent, charge: Charge, now: int, resets: int = 0) -> Spent | None:
    """What has been spent once `charge` is counted, or None if the budget does not cover it."""
    live = in_window(spent, charge.window_ms, now)
    return add(live, charge.amount, charge.window_ms, now, resets) if _fits(charge, live) else None


def add(spent: Spent, amount: float, window_ms: int, now: int, resets: int) -> Spent:
    if spent and spent[-1].ended >= now:
        return [*spent[:-1], replace(spent[-1], amount=spent[-1].amount + amount)]
    return [*spent, Slice(now + window_ms // SLICES, amount, resets)]


def without(spent: Spent, share: Share) -> Spent:
    """Take a share out of the slice that it went into. If that slice is gone, nothing changes."""
    return [
        replace(each, amount=max(0.0, round(each.amount - share.amount, 9)))
        if (each.ended, each.resets) == (share.slice_ended, share.resets)
        else each
        for each in spent
    ]


def in_window(spent: Spent, window_ms: int, now: int) -> Spent:
    return [each for each in spent if each.ended + window_ms > now]


def fits_at(spent: Spent, charge: Charge) -> int | None:
    """When enough will have left the window for a charge that does not fit now. None if it never fits."""
    live = sorted(spent, key=lambda each: each.ended)
    times = (each.ended + charge.window_ms for left, each in enumerate(live, 1) if _fits(charge, live[left:]))
    return next(times, None)


def all_spent(at: int) -> Spent:
    """A budget that was used up at that time. It replaces counts that were lost."""
    return [Slice(at, sys.float_info.max)]


def forgotten_at(spent: Spent, window_ms: int) -> int:
    """When the last of it leaves the window."""
    return spent[-1].ended + window_ms


def _fits(charge: Charge, live: Spent) -> bool:
    # Rounded, so that 0.1 and 0.2 fit a budget of 0.3.
    return charge.amount >= 0 and round(sum(each.amount for each in live) + charge.amount, 9) <= charge.max


def _hash(*parts: str | int) -> str:
    return hashlib.blake2b(msgspec.json.encode(parts), digest_size=16).hexdigest()
