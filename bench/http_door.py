"""HTTP in and the outcome back, with the `none` connector: the door that the peers are timed through."""

import argparse
import asyncio
import gc
import time

import aiohttp
import job
import msgspec
import uvloop
from fleet import AGENTS, calls_in_ledger, percentiles
from harness import add_setup_options, deployed_as, report, require, setup_of
from meter import metering

from signoff.streams.kafka.cluster import connect
from support.deployment import secret_of


class Door:
    """It calls through aiohttp, as the peer's load does. A leaner client would leave us more of the machine."""

    def __init__(self, session):
        self._session, self.sent_at = session, {}

    async def submit(self, key, proposal):
        """Returns once it has run. A person approves at once, through the same API."""
        sent_at, agent = time.time(), job.agent_of(key)
        outcome = await self._request("POST", "/v1/actions?wait=60", agent, proposal)
        self.sent_at[name := outcome["id"]] = sent_at
        if outcome["status"] == "pending_approval":
            vote = msgspec.json.encode({"decision": "approve", "digest": outcome["digest"]})
            await self._request("POST", f"/v1/actions/{name}/decision", "clerk", vote)
            outcome = await self._request("GET", f"/v1/actions/{name}/outcome?wait=60", agent)
        if outcome["status"] != "executed":
            raise SystemExit(f"an action did not run: {outcome}")
        return name

    async def flood(self, proposals, at_once):
        async def client():
            for key, proposal in remaining:
                await self.submit(key, proposal)

        remaining = iter(proposals)
        await asyncio.gather(*(client() for _ in range(at_once)))

    async def steadily(self, proposals, rate):
        async def in_turn(number, key, proposal):
            await asyncio.sleep(number / rate)
            return await self.submit(key, proposal)

        return await asyncio.gather(*(in_turn(number, *each) for number, each in enumerate(proposals)))

    async def _request(self, method, path, who, body=None):
        headers = {"Authorization": f"Bearer {secret_of(who)}", "Content-Type": "application/json"}
        async with self._session.request(method, path, data=body, headers=headers, raise_for_status=True) as response:
            return msgspec.json.decode(await response.read())


async def measure(deployment, options):
    full = job.kept("full", options.actions, job.large if options.large else job.traffic)
    gc.freeze()
    async with aiohttp.ClientSession(deployment.url, connector=aiohttp.TCPConnector(limit=0)) as session:
        door = Door(session)
        await door.flood(job.encoded("warm", options.warm_up), 64)
        with metering(options.actions) as figures:
            await door.flood(full, options.at_once)
        paced = await door.steadily(job.encoded("light", 20 * options.seconds, job.traffic), 20)
        await door.flood(full[:100], 10)  # finished actions must not run again
    async with connect(deployment.config) as cluster:
        claims, called_at = await calls_in_ledger(cluster)
    require(claims == dict.fromkeys(door.sent_at, 1), "not every action ran exactly once")
    return figures | {"p50_p99_ms_at_20": percentiles(called_at[name] - door.sent_at[name] for name in paced)}


def parser():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actions", type=int, default=40_000)
    parser.add_argument("--at-once", type=int, default=512, help="requests in flight, as many as the peer has")
    parser.add_argument("--partitions", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=25, help="for how long latency is timed")
    parser.add_argument("--large", action="store_true", help="with 100 KB of arguments")
    return add_setup_options(parser, warm_up=2000)


def run(options):
    processes, kafka = [("gate", "executor"), ("console",)], {"partitions": options.partitions}
    with deployed_as(options, job.POLICY, processes, kafka=kafka, agents=AGENTS) as deployment:
        figures = uvloop.run(measure(deployment, options))
    name = "large" if options.large else "job"
    report("HTTP", input=name, partitions=options.partitions, **setup_of(options), **figures)
    return figures


def main():
    run(parser().parse_args())


if __name__ == "__main__":
    main()
