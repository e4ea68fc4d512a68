"""A steady rate of actions against an HTTP target that is slow: the rate at which it is called, and the delay."""

import argparse
import json
import tempfile
from contextlib import contextmanager
from pathlib import Path

import job
import uvloop
from fleet import fleet_on, percentiles

from signoff.schemas import ids
from signoff.streams.cluster import connect
from support.deployment import Deployment
from support.processes import running_broker
from support.target import CountingTarget


def slow_proposals(phase, count, seconds):
    for number in range(count):
        proposal = job.proposal(phase, number)
        proposal["args"]["seconds"] = seconds
        yield proposal["idempotency_key"].encode(), json.dumps(proposal).encode()


@contextmanager
def deployed(target, *processes, **settings):
    with tempfile.TemporaryDirectory() as directory, running_broker(Path(directory)) as bootstrap:
        connectors = {"crm": target.connector(**settings)}
        deployment = Deployment(Path(directory) / "gate", bootstrap, job.POLICY, connectors).create_topics()
        try:
            for roles in processes:
                deployment.start(*roles)
            yield deployment
        finally:
            deployment.kill_all()


async def measure(deployment, target, options):
    proposals = list(slow_proposals("timed", options.rate * options.seconds, options.target_ms / 1000))
    async with connect(deployment.config) as cluster, fleet_on(cluster, job.AGENT) as fleet:
        await fleet.steadily(list(slow_proposals("warm", 1000, options.target_ms / 1000)), 500)
        await fleet.steadily(proposals, options.rate)
    action_ids = {key: ids.keyed_id(job.AGENT, key.decode(), cluster.partition_for(key)) for key, _ in proposals}
    ended_at = {key: fleet.ended_at[action_id.encode()] for key, action_id in action_ids.items()}
    p50, p99 = percentiles(ended_at[key] - fleet.sent_at[key] for key in ended_at)
    return {
        "n": len(proposals),
        "offered_per_s": options.rate,
        "actions_per_s": round(len(proposals) / (max(ended_at.values()) - min(ended_at.values()))),
        "outcome_p50_ms": p50,
        "outcome_p99_ms": p99,
        "most_in_flight": target.most_in_flight,
        "not_called_once": sum(target.calls[action_id] != 1 for action_id in action_ids.values()),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=1000)
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--target-ms", type=int, default=200)
    parser.add_argument("--max-in-flight", type=int, default=512)
    options, target = parser.parse_args(), CountingTarget().start()
    with deployed(target, ("gate", "executor"), max_in_flight=options.max_in_flight) as deployment:
        figures = uvloop.run(measure(deployment, target, options))
    print(json.dumps(figures))
    if figures["not_called_once"]:
        raise SystemExit("not every action ran exactly once")


if __name__ == "__main__":
    main()
