"""A steady rate of actions against an HTTP target that is slow: the rate at which it is called, and the delay."""

import argparse

import job
from fleet import percentiles
from harness import action_id, deployed, report, require, with_fleet

from support.target import CountingTarget


def slow_proposals(phase, count, seconds):
    def make(phase, number):
        proposal = job.proposal(phase, number)
        proposal["args"]["seconds"] = seconds
        return proposal

    return job.encoded(phase, count, make)


def under_load(name, measure, options, processes, max_in_flight):
    """Runs `measure` against a counting target, which must be called once for each action that was sent."""
    target = CountingTarget().start()

    async def work(cluster, fleet):
        figures = await measure(deployment, target, cluster, fleet, options)
        return figures | {"not_called_once": sum(target.calls[action_id(cluster, key)] != 1 for key in fleet.sent_at)}

    with deployed(job.POLICY, {"crm": target.connector(max_in_flight=max_in_flight)}, processes) as deployment:
        figures = with_fleet(deployment, work)
    report(name, **figures)
    require(not figures["not_called_once"], "not every action ran exactly once")


async def measure(deployment, target, cluster, fleet, options):
    proposals = slow_proposals("timed", options.rate * options.seconds, options.target_ms / 1000)
    await fleet.steadily(slow_proposals("warm", 1000, options.target_ms / 1000), 500)
    await fleet.steadily(proposals, options.rate)
    ended_at = {key: fleet.ended_at[action_id(cluster, key).encode()] for key, _ in proposals}
    p50, p99 = percentiles(ended_at[key] - fleet.sent_at[key] for key in ended_at)
    return {
        "n": len(proposals),
        "offered_per_s": options.rate,
        "actions_per_s": round(len(proposals) / (max(ended_at.values()) - min(ended_at.values()))),
        "outcome_p50_ms": p50,
        "outcome_p99_ms": p99,
        "most_in_flight": target.most_in_flight,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=1000)
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--target-ms", type=int, default=200)
    parser.add_argument("--max-in-flight", type=int, default=512)
    options = parser.parse_args()
    under_load("slow target", measure, options, [("gate", "executor")], options.max_in_flight)


if __name__ == "__main__":
    main()
