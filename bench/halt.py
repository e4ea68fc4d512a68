"""Under load, the time from asking for a halt to the last new call at the target. The console is another process."""

import argparse
import asyncio
import statistics
import time

from harness import require
from slow_target import slow_proposals, under_load

RUN_SECONDS, HALT_SECONDS = 2, 2


async def measure(deployment, target, cluster, fleet, options):
    async def operate(verb):
        response = await asyncio.to_thread(deployment.request, "POST", f"/v1/{verb}", "lead", {})
        require(response.status == 200, response.data.decode())

    count, halts = options.rate * (options.halts * (RUN_SECONDS + HALT_SECONDS) + 1), []
    load = asyncio.create_task(fleet.steadily(slow_proposals("load", count, 0.02), options.rate))
    for _ in range(options.halts):
        await asyncio.sleep(RUN_SECONDS)
        asked_at = time.time()
        await operate("halt")
        answered_at = time.time()
        await asyncio.sleep(HALT_SECONDS)
        halts.append((asked_at, answered_at, time.time()))
        await operate("resume")
    await load

    calls = [at for times in target.called_at.values() for at in times]
    lags = [max(at for at in calls if at < resumed_at) - asked_at for asked_at, _, resumed_at in halts]
    require(min(lags) > -0.5, "no calls were being made when a halt came")
    return {
        "halts": len(halts),
        "offered_per_s": options.rate,
        "last_call_median_ms": round(1000 * max(0, statistics.median(lags))),
        "last_call_max_ms": round(1000 * max(0, *lags)),
        "answer_max_ms": round(1000 * max(answered_at - asked_at for asked_at, answered_at, _ in halts)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=1000)
    parser.add_argument("--halts", type=int, default=10)
    under_load("halt", measure, parser.parse_args(), [("gate", "executor"), ("console",)], max_in_flight=256)


if __name__ == "__main__":
    main()
