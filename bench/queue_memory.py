"""A console's queue under one agent's flood, fed directly: its memory, and the CPU time to list the first page."""

import argparse
import asyncio
import itertools
import json
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import job
import psutil
from harness import report

from signoff.config.settings import Config
from signoff.console.api import inbox
from signoff.console.api.routing import Call
from signoff.console.views.pending import Queue
from signoff.schemas.serde.codec import ENVELOPE
from signoff.schemas.signing import OUR_SIGNATURE, new_key
from signoff.schemas.teams import EVERYWHERE
from signoff.schemas.topics import Topic
from signoff.streams.kafka.cluster import Cluster
from support.simulated_gate import SimulatedGate


def records(cluster, count, padding):
    gate, signer = SimulatedGate("rules: []"), cluster.signer(Topic.PENDING, 0)
    proposal = job.proposal("flood", 1) | {"risk_notes": "x " * (padding // 2)}
    envelope = gate.get(gate.step(gate.arrival(proposal)).replies[0].outcome.id)
    for number in range(count):
        envelope.id, envelope.history[0].at = f"act_{number:032x}_0", gate.now + number
        key, value = envelope.id.encode(), ENVELOPE.encode(envelope, "avro")
        headers = [(OUR_SIGNATURE, signer.sign(key, value, b"human"))]
        yield SimpleNamespace(key=key, value=value, headers=headers, partition=0)


async def measure(directory, pending, padding):
    config, process = Config(signing_key=new_key()), psutil.Process()
    queue = Queue(cluster := Cluster(config), directory)
    flood = records(cluster, pending, padding)
    batch, seconds = [next(flood)], 0
    before = process.memory_info().rss
    while batch:
        began = time.process_time()
        queue.sift(batch)
        await queue.apply()
        seconds += time.process_time() - began
        batch = list(itertools.islice(flood, 200))
    grown = process.memory_info().rss - before
    queue.current.set()
    call, timings = Call(SimpleNamespace(queue=queue, config=config), None, None, EVERYWHERE), []
    for _ in range(5):
        began = time.process_time()
        page = await inbox.queue.handler(call, inbox.Listing())
        timings.append(time.process_time() - began)
    return {
        "pending": json.loads(page.body)["total"],
        "listed": len(queue.waiting),
        "memory_mb": round(grown / 1e6),
        "cpu_us_per_request": round(seconds / pending * 1e6),
        "first_page_cpu_ms": round(min(timings) * 1000, 1),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pending", type=int, default=50_000)
    parser.add_argument("--padding", type=int, default=0, help="bytes added to each proposal")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        report("queue_memory", **asyncio.run(measure(Path(directory), options.pending, options.padding)))


if __name__ == "__main__":
    main()
