"""`signoff dev` with its default settings: its CPU while idle, then Kafka in and out to a real HTTP target."""

import argparse
import asyncio
import collections
import gc
from contextlib import closing

import job
import msgspec
import psutil
import uvloop
from chaos.targets import serve
from fleet import AGENTS, fleet_on
from harness import expect, report, scratch
from meter import metering

from signoff.cli.deployment import connected
from signoff.streams.control import following_control
from support.deployment import Deployment
from support.processes import Process, a_port


class Call(msgspec.Struct):
    id: str


async def idle_share(process, seconds):
    await asyncio.sleep(2)
    watched = psutil.Process(process.popen.pid)
    watched.cpu_percent()
    await asyncio.sleep(seconds)
    return watched.cpu_percent()


async def measure(deployment, dev, port, options):
    calls, decode = collections.Counter(), msgspec.json.Decoder(Call).decode

    def update(_key, body):
        calls[decode(body).id] += 1
        return b'{"updated": true, "version": %d}' % len(calls)

    full = job.kept("full", options.actions, job.traffic)
    gc.freeze()
    idle = await idle_share(dev, options.seconds) if options.seconds else None
    with closing(await serve(update, port)):
        async with connected(deployment.config) as cluster, following_control(cluster), fleet_on(cluster) as fleet:
            await fleet.steadily(job.encoded("warm", 2000), 500)
            with metering(options.actions) as figures:
                await fleet.flood(full)
    expect("statuses", dict(fleet.statuses), {"executed": len(calls)})
    expect("calls for an action", set(calls.values()), {1})
    return figures | {"idle_percent_of_a_core": idle}


def parser():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actions", type=int, default=40_000)
    parser.add_argument("--seconds", type=int, default=20, help="for how long it is watched while idle")
    parser.add_argument("--max-in-flight", type=int, default=64)
    return parser


def run(options):
    port = a_port()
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
    return figures


def main():
    run(parser().parse_args())


if __name__ == "__main__":
    main()
