"""A limit's budget over a sliding window. Time is kept in slices that outlast the window, so it never under-counts."""

import sys

from signoff.schemas.verdict import Charge

SLICES = 100

Spent = list[tuple[int, float]]  # when a slice ended, and what it let through


def spend(spent: Spent, charge: Charge, now: int) -> Spent | None:
    """What has been spent once `charge` is counted, or None if the budget does not cover it."""
    live = [(ended, amount) for ended, amount in spent if ended + charge.window_ms > now]
    # Rounded, so that 0.1 and 0.2 fit a budget of 0.3.
    if not charge.amount >= 0 or round(sum(amount for _, amount in live) + charge.amount, 9) > charge.max:
        return None
    if live and live[-1][0] >= now:
        return [*live[:-1], (live[-1][0], live[-1][1] + charge.amount)]
    return [*live, (now + charge.window_ms // SLICES, charge.amount)]


def all_spent(at: int) -> Spent:
    """A budget that was used up at that time. It replaces counts that were lost."""
    return [(at, sys.float_info.max)]


def forgotten_at(spent: Spent, window_ms: int) -> int:
    """When the last of it leaves the window."""
    return spent[-1][0] + window_ms
