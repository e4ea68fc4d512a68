"""A tool call through `signoff mcp`, beside the same call on the bare server: its time alone, and the rate of many."""

import argparse
import asyncio
import time

import job
import uvloop
from fleet import percentiles
from harness import LARGE_ONE_IN, deployed, expect, report, require, rule, scratch, warm_up
from mcp import Client
from mcp.client.stdio import StdioServerParameters
from meter import metering
from targets import TEXTS, Mcp

from support.deployment import secret_of
from support.processes import SIGNOFF

# How the call reaches the tool, and the proxy's options for that.
WAYS = {
    "bare": None,
    "ungated": ["--ungated", "add_note"],
    "executor": ["--prefix", "notes."],
    "permit": ["--prefix", "own."],
}


async def call_all(client, notes, names, text, at_once):
    waiting, seconds = iter(names), []

    async def keep_calling():
        for name in waiting:
            began = time.perf_counter()
            result = await client.call_tool("add_note", notes.fields(name, text)["args"])
            seconds.append(time.perf_counter() - began)
            require(not result.is_error and result.content[0].text == "noted", f"the call gave {result.content}")

    await asyncio.gather(*(keep_calling() for _ in range(at_once)))
    return seconds


async def measure(deployment, notes, options):
    env, bare_ms = {"SIGNOFF_URL": deployment.url, "SIGNOFF_TOKEN": secret_of(job.AGENT)}, {}
    for way, flags in WAYS.items():
        program, *args = ([SIGNOFF, "mcp", *flags, "--"] if flags else []) + notes.settings["command"]
        began = time.perf_counter()
        async with Client(StdioServerParameters(command=program, args=args, env=env)) as client:
            await client.list_tools()
            report(f"mcp {way}, start", ms=round(1000 * (time.perf_counter() - began)))
            for size, text in TEXTS.items():
                count = max(1, options.actions // (LARGE_ONE_IN if size == "large" else 1))
                names = [f"{way}-{size}-{number}" for number in range(options.alone + count)]
                notes.prepare(names)
                p50, _ = percentiles(await call_all(client, notes, names[: options.alone], text, 1))
                with metering(count) as figures:
                    await call_all(client, notes, names[options.alone :], text, options.at_once)
                added = round(p50 - bare_ms.setdefault(size, p50), 1)
                report(f"mcp {way}", input=size, **figures, alone_p50_ms=p50, added_ms=added)
                expect("calls that the tool saw once", notes.written(names, text), len(names))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actions", type=int, default=400, help=f"1/{LARGE_ONE_IN} as many with 100 KB of text")
    parser.add_argument("--alone", type=int, default=25, help="calls that are made one after another")
    parser.add_argument("--at-once", type=int, default=32)
    options, policy = parser.parse_args(), {"rules": [rule(["*.add_note", "crm.update"], "L1")]}
    with scratch() as folder:
        notes = Mcp(folder)
        connectors = {
            "notes": notes.settings | {"actions": ["notes.*"]},
            "own": {"kind": "permit", "actions": ["own.*"]},
            "nothing": {"kind": "none", "actions": ["*"]},
        }
        with deployed(policy, connectors) as deployment:
            warm_up(deployment)
            uvloop.run(measure(deployment, notes, options))


if __name__ == "__main__":
    main()
