"""Under load, the time from asking for a halt to the last new call at the target. The console is another process."""

import argparse
import asyncio
import json
import statistics
import time

import job
import uvloop
from fleet import fleet_on
from slow_target import deployed, slow_proposals

from signoff.streams.cluster import connect
from support.target import CountingTarget

RUN_SECONDS, HALT_SECONDS = 2, 2


async def measure(deployment, target, options):
    async def operate(verb):
        response = await asyncio.to_thread(deployment.request, "POST", f"/v1/{verb}", "lead", {})
        if response.status != 200:
            raise SystemExit(response.data.decode())

    count = options.rate * (options.halts * (RUN_SECONDS + HALT_SECONDS) + 1)
    proposals, halts = list(slow_proposals("load", count, 0.02)), []
    async with connect(deployment.config) as cluster, fleet_on(cluster, job.AGENT) as fleet:
        load = asyncio.create_task(fleet.steadily(proposals, options.rate))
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
    if min(lags) < -0.5:
        raise SystemExit("no calls were being made when a halt came")
    return {
        "halts": len(halts),
        "offered_per_s": options.rate,
        "last_call_median_ms": round(1000 * max(0, statistics.median(lags))),
        "last_call_max_ms": round(1000 * max(0, *lags)),
        "answer_max_ms": round(1000 * max(answered_at - asked_at for asked_at, answered_at, _ in halts)),
        "not_called_once": count - sum(calls == 1 for calls in target.calls.values()),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=1000)
    parser.add_argument("--halts", type=int, default=10)
    options, target = parser.parse_args(), CountingTarget().start()
    with deployed(target, ("gate", "executor"), ("console",), max_in_flight=256) as deployment:
        figures = uvloop.run(measure(deployment, target, options))
    print(json.dumps(figures))
    if figures["not_called_once"]:
        raise SystemExit("not every action ran exactly once")


if __name__ == "__main__":
    main()
