"""Millions of varied actions from Kafka, with a bounded number in flight: each must run once, in flat memory.

It prints its progress, with each worker's memory. The load keeps nothing of an action that has ended.
"""

import argparse
import asyncio
import collections
import gc
import itertools
import shutil
import tempfile
import time

import job
import msgspec
import psutil
import uvloop
from fleet import AGENTS, PATIENCE_SECONDS, Fleet, fleet_on
from harness import add_setup_options, deployed_as, expect, report, require, setup_of
from meter import metering

from signoff.schemas import ids
from signoff.schemas.messages import Execution
from signoff.schemas.topics import Topic
from signoff.streams.background import running
from signoff.streams.kafka.cluster import connect, read_up_to

DISK_BYTES_PER_ACTION = 3000  # the compressed topics and the workers' stores, with room to spare
CLAIM, RESULT, OUTCOME = 1, 2, 4
AT_ONCE = 200  # as many as fit in one batch


class Tally(Fleet):
    """An action is forgotten once its claim, result and outcome have come. Any more in the ledger is a second run."""

    def __init__(self, cluster, producer):
        super().__init__(cluster, producer)
        self.awaited, self.ended, self.ran_twice, self.repeats = {}, 0, 0, set()
        self.claimed_again = 0  # before any result, as after a commit too slow for its claim to be used
        self._decode = msgspec.json.Decoder(Execution).decode

    def note_sent(self, key, agent, partition, _at):
        if key not in self.repeats:
            self.awaited[ids.keyed_id(agent, key.decode(), partition)] = CLAIM | RESULT | OUTCOME

    def note_ended(self, action_id, status, _at):
        if self._cross_off(action_id.decode(), OUTCOME):
            self.statuses[status.decode()] += 1

    def note_entries(self, records):
        for record in records:
            entry = self._decode(record.value)
            if entry.claim == "claimed" and self.awaited.get(entry.id, 0) & (CLAIM | RESULT) == RESULT:
                self.claimed_again += 1
            elif entry.claim in (None, "claimed"):
                self.ran_twice += not self._cross_off(entry.id, CLAIM if entry.claim else RESULT)
            elif entry.id in self.awaited:  # the claim was given up before the call
                self.awaited[entry.id] |= CLAIM

    def _cross_off(self, action_id, part):
        if not (parts := self.awaited.get(action_id, 0)) & part:
            return False
        if parts == part:
            del self.awaited[action_id]
            self.ended += 1
        else:
            self.awaited[action_id] = parts ^ part
        return True

    async def follow_ledger(self, consumer):
        while True:
            for records in (await consumer.getmany(timeout_ms=1000)).values():
                self.note_entries(records)

    async def until_at_most(self, in_flight):
        ended, since = self.ended, time.monotonic()
        while len(self.awaited) > in_flight:
            self.check_deliveries()
            if self.ended > ended:
                ended, since = self.ended, time.monotonic()
            elif time.monotonic() - since > PATIENCE_SECONDS:
                raise SystemExit(f"{len(self.awaited)} actions are missing, such as {next(iter(self.awaited))}")
            await asyncio.sleep(0.02)


class Progress:
    def __init__(self, deployment):
        self._directory, self._last = deployment.directory.parent, (0, time.monotonic())
        self._workers = {each.log.stem: psutil.Process(each.popen.pid) for each in deployment.processes}
        self.worker_mb = collections.defaultdict(list)

    def sample(self, tally):
        (ended_before, then), self._last = self._last, (tally.ended, now := time.monotonic())
        memory = {name: worker.memory_info().rss // 2**20 for name, worker in self._workers.items()}
        for name, megabytes in memory.items():
            self.worker_mb[name].append(megabytes)
        report(
            "flood so far",
            ended=tally.ended,
            actions_per_s=round((tally.ended - ended_before) / (now - then)),
            ran_twice=tally.ran_twice,
            worker_mb=memory,
            load_mb=psutil.Process().memory_info().rss // 2**20,
            free_disk_mb=shutil.disk_usage(self._directory).free // 2**20,
        )


async def measure(deployment, options):
    first = list(itertools.islice(proposals := job.endless_traffic("flood"), 100))
    gc.freeze()
    async with connect(deployment.config) as cluster, fleet_on(cluster, Tally) as tally:
        ledger = cluster.every_partition(Topic.EXECUTIONS)
        async with cluster.reader(await cluster.beginnings(ledger)) as consumer:
            async with running(tally.follow_ledger(consumer)):
                progress, sent, timed = Progress(deployment), 0, itertools.chain(first, proposals)
                with metering(options.actions) as figures:
                    for sample in range(1, options.samples + 1):
                        while left := options.actions * sample // options.samples - sent:
                            await tally.until_at_most(options.in_flight - AT_ONCE)
                            await tally.send(batch := list(itertools.islice(timed, min(left, AT_ONCE))))
                            sent += len(batch)
                        if sent == options.actions:
                            await tally.until_at_most(0)
                        progress.sample(tally)
                tally.repeats = {key for key, _ in first}  # the oldest actions must still be known, and not run again
                await tally.send(first)
                await tally.send(list(itertools.islice(proposals, AT_ONCE)))
                await tally.until_at_most(0)
            async for records in read_up_to(consumer, await cluster.ends(ledger)):
                tally.note_entries(records)
    counts = {"statuses": dict(tally.statuses), "missing": len(tally.awaited), "ran_twice": tally.ran_twice}
    return figures | counts | {"claimed_again": tally.claimed_again, "worker_mb": progress.worker_mb}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actions", type=int, default=5_000_000)
    parser.add_argument("--in-flight", type=int, default=20_000, help="the most that are sent and have not ended")
    parser.add_argument("--samples", type=int, default=50, help="how many times progress and memory are printed")
    parser.add_argument("--partitions", type=int, default=2)
    parser.add_argument("--workers", type=int, default=2, help="processes, each a gate and an executor")
    options = add_setup_options(parser).parse_args()
    require(min(options.actions, options.in_flight) >= AT_ONCE, f"--actions and --in-flight start at {AT_ONCE}")
    folder, needed = tempfile.gettempdir(), options.actions * DISK_BYTES_PER_ACTION
    require(shutil.disk_usage(folder).free > needed, f"{folder} needs {needed / 1e9:.0f} GB free; TMPDIR names another")
    processes, kafka = [("gate", "executor")] * options.workers, {"partitions": options.partitions}
    with deployed_as(options, job.POLICY, processes, kafka=kafka, agents=AGENTS) as deployment:
        figures = uvloop.run(measure(deployment, options))
        report("flood", partitions=options.partitions, workers=options.workers, **setup_of(options), **figures)
        expect("statuses", figures["statuses"], {"executed": options.actions + AT_ONCE})
        expect("actions that ran twice", figures["ran_twice"], 0)
        expect("claims made again, which the ledger cannot tell from a second call", figures["claimed_again"], 0)


if __name__ == "__main__":
    main()
