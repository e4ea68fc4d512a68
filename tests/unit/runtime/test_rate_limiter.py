"""Whose turn it is while a target fails."""

import asyncio
import time

import pytest

from signoff.streams.runtime.rate_limiter import RateLimiter


@pytest.mark.parametrize("doomed", [1, 3])
async def test_actions_that_always_fail_do_not_take_every_turn(doomed):
    pace, tries = RateLimiter(rate=None, max_backoff=0.1), []

    async def attempt(name):
        while not await pace.turn(0.1):  # as the executor does, to look for a halt
            pass
        tries.append(name)
        pace.failed(time.monotonic(), 0)

    async def keep_failing():
        while True:
            await attempt("doomed")

    pace.failed(time.monotonic(), 0)
    failing = [asyncio.create_task(keep_failing()) for _ in range(doomed)]
    await asyncio.sleep(0.25)
    tries.clear()
    async with asyncio.timeout(30):
        for _ in range(3):
            await attempt("sound")
    for task in failing:
        task.cancel()
    assert tries.count("doomed") <= 6 * doomed
