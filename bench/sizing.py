"""What stored actions cost: bytes on Kafka and on a worker, a worker's memory, and the time to restore and verify."""

import argparse
import json
import tempfile
import time
from pathlib import Path

import job
import psutil
import uvloop
from fleet import fleet_on

from signoff.streams.cluster import connect
from signoff.streams.config import Topic
from support.deployment import Deployment
from support.processes import running_broker


def size(files):
    return sum(file.stat().st_size for file in files if file.is_file())


def seconds_for(work):
    began = time.monotonic()
    result = work()
    return round(time.monotonic() - began, 1), result


async def fill(deployment, count):
    async with connect(deployment.config) as cluster, fleet_on(cluster, job.AGENT) as fleet:
        await fleet.flood(job.encoded("full", count))


def measure(deployment, log, count):
    worker = deployment.start("gate", "executor")
    uvloop.run(fill(deployment, count))
    figures = {"n": count, "worker_mb": psutil.Process(worker.popen.pid).memory_info().rss // 2**20}
    worker.stop()
    sizes = {topic: size(log.glob(f"{deployment.config.kafka.topic_name(topic)}-*/*.log")) for topic in Topic}
    figures["kafka_bytes_per_action"] = {topic: each // count for topic, each in sizes.items() if each >= count}
    figures["store_bytes_per_action"] = size(deployment.config.data_dir.rglob("*.sst")) // count
    for start in ("restart_s", "restart_on_an_empty_disk_s"):
        figures[start], worker = seconds_for(lambda: deployment.start("gate", "executor"))
        worker.stop()
        deployment.empty_the_disk()
    figures["verify_s"], verified = seconds_for(lambda: deployment.command("audit", "verify"))
    verified.check_returncode()
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actions", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, running_broker(Path(directory)) as bootstrap:
        # The job's proposals are nearly alike, which would flatter compression.
        deployment = Deployment(Path(directory) / "gate", bootstrap, job.POLICY, kafka={"compression": "none"})
        try:
            print(json.dumps(measure(deployment.create_topics(), Path(directory) / "kafka" / "log", options.actions)))
        finally:
            deployment.kill_all()


if __name__ == "__main__":
    main()
