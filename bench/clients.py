"""`Client` and `AsyncClient`, to the outcome of the `none` connector: the time of one call alone, and the rate of many.

A permit is timed too, from its proposal through the claim to the report.
"""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import job
import uvloop
from fleet import calls_in_ledger, percentiles
from harness import deployed, expect, inputs, parser_with_inputs, report, rule, timed, warm_up
from meter import metering

from signoff import AsyncClient, Client
from support.deployment import secret_of

POLICY = {"rules": [rule("crm.update", "L1"), rule("own.update", "L1")]}
CONNECTORS = {"own": {"kind": "permit", "actions": ["own.*"]}, "nothing": {"kind": "none", "actions": ["*"]}}


def in_threads(url, proposals, at_once):
    with Client(url, secret_of(job.AGENT)) as gate, ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(lambda fields: timed(gate.propose, "crm.update", **fields), proposals))


def in_tasks(call):
    async def call_all(url, proposals, at_once):
        waiting, results = iter(proposals), []

        async def keep_calling():
            for fields in waiting:
                began = time.perf_counter()
                outcome = await call(gate, fields)
                results.append((time.perf_counter() - began, outcome))

        async with AsyncClient(url, secret_of(job.AGENT)) as gate:
            await asyncio.gather(*(keep_calling() for _ in range(at_once)))
        return results

    return lambda *arguments: uvloop.run(call_all(*arguments))


async def propose(gate, fields):
    return await gate.propose("crm.update", **fields)


async def use_a_permit(gate, fields):
    permit = await gate.propose("own.update", **fields)
    await gate.claim(permit.id, permit.digest)
    return await gate.report(permit.id, "executed")


def without_type(proposal):
    return {name: value for name, value in proposal.items() if name != "type"}


def main():
    parser = parser_with_inputs(__doc__, actions=2000)
    parser.add_argument("--alone", type=int, default=30, help="calls that are made one after another")
    parser.add_argument("--threads", type=int, default=32)
    parser.add_argument("--tasks", type=int, default=256)
    options, executed = parser.parse_args(), []
    doors = {
        "Client": (in_threads, options.threads),
        "AsyncClient": (in_tasks(propose), options.tasks),
        "permit": (in_tasks(use_a_permit), options.tasks),
    }
    with deployed(POLICY, CONNECTORS, [("gate", "executor"), ("console",)]) as deployment:
        warm_up(deployment)
        warming, _ = deployment.with_cluster(calls_in_ledger)
        for door, (call_all, at_once) in doors.items():
            for name, make, count in inputs(options):
                proposals = [without_type(make(f"{door}-{name}", n)) for n in range(options.alone + count)]
                alone = call_all(deployment.url, proposals[: options.alone], 1)
                with metering(count) as figures:
                    together = call_all(deployment.url, proposals[options.alone :], at_once)
                outcomes = [outcome for _, outcome in alone + together]
                expect("executed", len({each.id for each in outcomes if each.status == "executed"}), len(proposals))
                executed += [] if door == "permit" else [each.id for each in outcomes]
                p50, _ = percentiles(seconds for seconds, _ in alone)
                report(door, input=name, at_once=at_once, **figures, alone_p50_ms=p50)
        claims, _ = deployment.with_cluster(calls_in_ledger)
    expect("claims in the ledger", dict(claims - warming), dict.fromkeys(executed, 1))


if __name__ == "__main__":
    main()
