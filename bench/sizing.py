"""What stored actions cost: the rate and a worker's memory as they pile up, bytes on disk, restore and verify."""

import argparse
import statistics
import sys
import time
from contextlib import ExitStack

import job
import psutil
import uvloop
from fleet import fleet_on
from harness import report, scratch
from meter import metering

from signoff.streams.cluster import connect
from signoff.streams.config import Topic
from support.deployment import Deployment
from support.processes import running_broker

SLICE = 100_000


class Site:
    """A deployment with two partitions, and a worker for each."""

    def __init__(self, directory, bootstrap, compression, stack):
        self.deployment = Deployment(directory, bootstrap, job.POLICY, kafka={"compression": compression})
        stack.callback(self.deployment.create_topics().kill_all)
        self.workers, self.stored = [self.deployment.start("gate", "executor") for _ in range(2)], 0

    def add(self, count):
        """The rate at which it took them."""

        async def flood():
            async with connect(self.deployment.config) as cluster, fleet_on(cluster, job.AGENT) as fleet:
                with metering(count) as figures:
                    await fleet.flood(proposals)
            if fleet.statuses != {"executed": count}:
                raise SystemExit(f"not every action ran: {fleet.statuses}")
            return figures["actions_per_s"]

        proposals = job.encoded("full", count, first=self.stored)
        self.stored += count
        return uvloop.run(flood())

    def worker_mb(self):
        return max(psutil.Process(worker.popen.pid).memory_info().rss for worker in self.workers) // 2**20

    def stop(self):
        for worker in self.workers:
            worker.stop()

    def seconds_to_start(self, *roles):
        """One process, which takes both partitions."""
        began = time.monotonic()
        worker = self.deployment.start(*roles, ready=False).until_it_says("Ready", 3600)
        seconds = time.monotonic() - began
        worker.stop()
        return round(seconds, 1)


def size(files):
    return sum(file.stat().st_size for file in files if file.is_file())


def measure(full, empty, log, count):
    figures, deployment, memory = {"n": count}, full.deployment, {}
    while full.stored < count:
        rate = full.add(min(SLICE, count - full.stored))
        memory[full.stored] = full.worker_mb()
        print(f"{full.stored} stored, {rate}/s, {memory[full.stored]} MB", file=sys.stderr, flush=True)
    figures["worker_mb"] = dict(list(memory.items())[:: -max(1, len(memory) // 5)][::-1]) | {
        "most": max(memory.values())
    }
    rates = [(empty.add(min(SLICE, count)), full.add(min(SLICE, count))) for _ in range(3)]  # in turn: speeds drift
    figures["actions_per_s_empty_full"] = [statistics.median(each) for each in zip(*rates, strict=True)]
    empty.stop()
    full.stop()

    sizes = {topic: size(log.glob(f"{deployment.config.kafka.topic_name(topic)}-*/*.log")) for topic in Topic}
    figures["kafka_bytes_per_action"] = {topic: n // full.stored for topic, n in sizes.items() if n >= full.stored}
    deployment.empty_the_disk()
    figures["records_on_audit"] = deployment.with_cluster(records_on_audit)
    figures["start_s"] = {
        "gate_on_an_empty_disk": full.seconds_to_start("gate"),
        "executor_on_an_empty_disk": full.seconds_to_start("executor"),
        "both_with_their_disk": full.seconds_to_start("gate", "executor"),
    }
    figures["store_bytes_per_action"] = size(deployment.config.data_dir.rglob("*.sst")) // full.stored
    began = time.monotonic()
    deployment.command("audit", "verify", timeout=None).check_returncode()
    return figures | {"verify_s": round(time.monotonic() - began, 1)}


async def records_on_audit(cluster):
    """With the transactions' markers, which are under one in a hundred."""
    return sum((await cluster.ends(cluster.every_partition(Topic.AUDIT))).values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actions", type=int, default=100_000)
    parser.add_argument("--compression", default="zstd", help="the job's proposals are nearly alike, which flatters it")
    options = parser.parse_args()
    with scratch() as directory, running_broker(directory) as bootstrap, ExitStack() as stack:
        full, empty = (Site(directory / each, bootstrap, options.compression, stack) for each in ("full", "empty"))
        report("stored actions", **measure(full, empty, directory / "kafka" / "log", options.actions))


if __name__ == "__main__":
    main()
