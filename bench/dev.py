"""`signoff dev` with its default settings: its CPU while idle, then Kafka in and out to a real HTTP target."""

import argparse
import asyncio
import collections
import gc

import job
import psutil
import uvloop
from aiohttp import web
from fleet import AGENTS, fleet_on
from harness import expect, report, scratch
from meter import metering

from signoff.cli.deployment import connected
from signoff.schemas.address import Address
from signoff.streams.control import following_control
from signoff.streams.http_server import serving
from support.deployment import Deployment
from support.processes import Process, a_port


async def idle_share(process, seconds):
    await asyncio.sleep(2)
    watched = psutil.Process(process.popen.pid)
    watched.cpu_percent()
    await asyncio.sleep(seconds)
    return watched.cpu_percent()


async def measure(deployment, dev, port, options):
    calls = collections.Counter()

    async def update(request):
        calls[(await request.json())["id"]] += 1
        return web.json_response({"updated": True, "version": len(calls)})

    target = web.Application()
    target.router.add_post("/{id}", update)
    full = job.encoded("full", options.actions, job.traffic)
    gc.freeze()
    idle = await idle_share(dev, options.seconds)
    async with (
        serving(target, Address("127.0.0.1", port), "the target"),
        connected(deployment.config) as cluster,
        following_control(cluster),
        fleet_on(cluster) as fleet,
    ):
        await fleet.steadily(job.encoded("warm", 2000), 500)
        with metering(options.actions) as figures:
            await fleet.flood(full)
    expect("statuses", dict(fleet.statuses), {"executed": len(calls)})
    expect("calls for an action", set(calls.values()), {1})
    return figures | {"idle_percent_of_a_core": idle}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actions", type=int, default=40_000)
    parser.add_argument("--seconds", type=int, default=20, help="for how long it is watched while idle")
    parser.add_argument("--max-in-flight", type=int, default=64)
    options, port = parser.parse_args(), a_port()
    url = f"http://127.0.0.1:{port}/{{target.id}}"
    connectors = {"crm": {"kind": "http", "actions": ["*"], "url": url, "max_in_flight": options.max_in_flight}}
    with scratch() as directory:
        deployment = Deployment(directory, [], job.POLICY, connectors, kafka={"partitions": None}, agents=AGENTS)
        dev = Process("dev", log=directory / "dev.log")
        try:
            figures = uvloop.run(measure(deployment, dev.until_it_says("Ready", 600), port, options))
            report("signoff dev", max_in_flight=options.max_in_flight, **figures)
        finally:
            dev.stop()


if __name__ == "__main__":
    main()
