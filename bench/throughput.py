"""Kafka in, through gate and executor to the `none` connector, until every outcome is committed."""

import argparse
import gc
import json
import tempfile
from pathlib import Path

import job
import psutil
import uvloop
from fleet import calls_in_ledger, fleet_on, percentiles

from signoff.schemas import ids
from signoff.streams.cluster import connect
from support.deployment import Deployment
from support.processes import running_broker


def cpu_seconds(processes):
    return sum(sum(psutil.Process(process.popen.pid).cpu_times()[:2]) for process in processes)


async def measure(deployment, options):
    light, full = job.encoded("light", options.rate * options.seconds), job.encoded("full", options.actions)
    gc.freeze()
    async with connect(deployment.config) as cluster, fleet_on(cluster, job.AGENT) as fleet:
        await fleet.steadily(job.encoded("warm", 2000), 500)
        await fleet.steadily(light, options.rate)
        cpu = cpu_seconds(deployment.processes)
        seconds = await fleet.flood(full)
        cpu = cpu_seconds(deployment.processes) - cpu
        await fleet.flood(full[:100] + job.encoded("last", 100))  # finished actions must not run again
        claims, called_at = await calls_in_ledger(cluster)

    action_ids = {key: ids.keyed_id(job.AGENT, key.decode(), cluster.partition_for(key)) for key in fleet.sent_at}
    p50, p99 = percentiles(called_at[action_ids[key]] - fleet.sent_at[key] for key, _ in light)
    return {
        "n": options.actions,
        "actions_per_s": round(options.actions / seconds),
        "worker_cpu_us_per_action": round(cpu / options.actions * 1e6),
        "p50_ms": p50,
        "p99_ms": p99,
        "ran_twice": sum(count > 1 for count in claims.values()),
        "never_ran": sum(action_id not in called_at for action_id in action_ids.values()),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actions", type=int, default=100_000)
    parser.add_argument("--partitions", type=int, default=2)
    parser.add_argument("--workers", type=int, default=2, help="processes, each a gate and an executor")
    parser.add_argument("--rate", type=int, default=20, help="actions/s at which latency is measured")
    parser.add_argument("--seconds", type=int, default=25, help="for how long")
    parser.add_argument("--format", choices=["avro", "json"], default="avro")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, running_broker(Path(directory)) as bootstrap:
        kafka = {"partitions": options.partitions, "format": options.format}
        deployment = Deployment(Path(directory) / "gate", bootstrap, job.POLICY, kafka=kafka).create_topics()
        try:
            for _ in range(options.workers):
                deployment.start("gate", "executor")
            figures = uvloop.run(measure(deployment, options))
        finally:
            deployment.kill_all()
    print(json.dumps(figures))
    if figures["ran_twice"] or figures["never_ran"]:
        raise SystemExit("not every action ran exactly once")


if __name__ == "__main__":
    main()
