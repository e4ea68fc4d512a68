"""What stored actions cost: restore and verify, the rate and a worker's memory on top of them, and bytes on disk."""

import argparse
import statistics
import time
from contextlib import ExitStack

import job
import psutil
import seeding
from harness import expect, report, scratch, timed, timed_command, with_fleet
from meter import metering

from signoff.schemas.topics import Topic
from support.deployment import Deployment
from support.processes import running_broker

PATIENCE_SECONDS = 3600


class Site:
    """A deployment with two partitions."""

    def __init__(self, directory, bootstrap, compression, stack):
        self.deployment = Deployment(directory, bootstrap, job.POLICY, kafka={"compression": compression})
        self.workers, self.proposed = [], seeding.RAN
        stack.callback(self.deployment.create_topics().kill_all)

    def start(self, *roles, copies=1):
        """The seconds until all are ready."""
        began = time.monotonic()
        self.workers = [self.deployment.start(*roles, ready=False) for _ in range(copies)]
        for worker in self.workers:
            worker.until_it_says("Ready", PATIENCE_SECONDS)
        return round(time.monotonic() - began, 1)

    def stop(self):
        for worker in self.workers:
            worker.stop()

    def run(self, count):
        """The rate at which it ran them."""

        async def flood(_, fleet):
            with metering(count) as figures:
                await fleet.flood(proposals)
            expect("statuses", dict(fleet.statuses), {"executed": count})
            return figures["actions_per_s"]

        proposals = job.encoded("full", count, first=self.proposed)
        self.proposed += count
        return with_fleet(self.deployment, flood)

    def worker_mb(self):
        return max(psutil.Process(worker.popen.pid).memory_info().rss for worker in self.workers) // 2**20


def size(files):
    return sum(file.stat().st_size for file in files if file.is_file())


def time_starts(full, stored):
    """One process takes both partitions."""
    for role in ("gate", "executor"):
        seconds = full.start(role)
        report(f"{role} on an empty disk", seconds=seconds, per_s=round(stored / seconds), mb=full.worker_mb())
        full.stop()
    report("both with their disk", seconds=full.start("gate", "executor"))
    report("stores", bytes_per_action=size(full.deployment.config.data_dir.rglob("*.sst")) // stored)


def time_rates(full, empty, options):
    """In turn, since the machine's speed drifts."""
    empty.start("gate", "executor")
    rates, memory = {empty: [], full: []}, {empty: [], full: []}
    for _ in range(options.rounds):
        for site in (empty, full):
            rates[site].append(site.run(options.actions))
            memory[site].append(site.worker_mb())
    share = round(statistics.median(rates[full]) / statistics.median(rates[empty]), 2)
    report("on an empty log", actions_per_s=rates[empty], worker_mb=memory[empty])
    report("on top of them", actions_per_s=rates[full], worker_mb=memory[full], share_of_empty=share)


def measure(full, empty, log, options):
    full.start("gate", "executor")
    full.run(1)
    full.stop()
    full.deployment.empty_the_disk()
    report("seeded", stored=options.stored, seconds=round(timed(seeding.seed, full.deployment, options.stored)[0]))
    time_starts(full, options.stored)
    time_rates(full, empty, options)
    name, ran = empty.deployment.config.kafka.topic_name, options.rounds * options.actions
    sizes = {topic: size(log.glob(f"{name(topic)}-*/*.log")) // ran for topic in Topic}
    report("Kafka's bytes for an action", **{topic: each for topic, each in sizes.items() if each})
    seconds, _ = timed_command(full.deployment, "audit", "verify", timeout=PATIENCE_SECONDS)
    report("audit verify", seconds=round(seconds, 1), envelopes_per_s=round((options.stored + ran) / seconds))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stored", type=int, default=300_000)
    parser.add_argument("--actions", type=int, default=50_000, help="to run in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--compression", default="zstd", help="the job's proposals are nearly alike, which flatters it")
    options = parser.parse_args()
    with scratch() as directory, running_broker(directory) as bootstrap, ExitStack() as stack:
        full, empty = (Site(directory / each, bootstrap, options.compression, stack) for each in ("full", "empty"))
        measure(full, empty, directory / "kafka" / "log", options)


if __name__ == "__main__":
    main()
