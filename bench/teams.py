"""What teams cost: the job of `throughput`, in turn without them and spread over many teams' agents."""

import argparse
import gc
import statistics
from concurrent.futures import ThreadPoolExecutor

import job
import uvloop
from fleet import AGENTS, fleet_on
from harness import deployed, expect, report, require, timed
from meter import metering

from signoff.streams.kafka.cluster import connect
from support.deployment import secret_of

KINDS = ("plain", "file", "run_time")  # no teams; or where the agents and people are listed
ROLES = ("approver", "approver", "operator", "auditor")
# It sends a person nothing that the company's policy does not, so every run does the same work.
TEAM_POLICY = """
rules:
  - {{id: team-large, action: "crm.*", when: args.amount > {amount}, level: L3}}
  - {{id: team-deletes, action: "crm.delete*", level: forbidden, reason: This team deletes nothing.}}
"""


class Company:
    def __init__(self, options):
        names = [f"team{number}" for number in range(options.teams)]
        self.teams = {name: {"agents": [f"{name}-*"], "connectors": ["nothing"]} for name in names}
        self.agents = [f"{names[number % len(names)]}-agent-{number}" for number in range(options.agents)]
        self.people = {
            f"person-{number}": [f"{names[number % len(names)]}/{ROLES[number // len(names) % len(ROLES)]}"]
            for number in range(options.people)
        }

    def traffic(self, phase, number):
        """Each agent takes its turn, which is the worst case for any cache."""
        agent = self.agents[number % len(self.agents)]
        return job.traffic(phase, number) | {"agent": agent, "idempotency_key": f"{agent}:{phase}-{number:08d}"}

    def settings(self, kind):
        people = {"clerk": ["approver"], "lead": ["operator", "admin"]} | (self.people if kind == "file" else {})
        listed = {name: {"key": secret_of(name)} for name in self.agents} if kind == "file" else {}
        return {
            "teams": {} if kind == "plain" else self.teams,
            "agents": AGENTS if kind == "plain" else listed,
            "people": {name: {"token": secret_of(name), "roles": roles} for name, roles in people.items()},
        }


def post_all(deployment, path, who, bodies):
    def post(body):
        response = deployment.request("POST", path, who, body)
        require(response.status in (200, 201), f"{path} answered {response.status}: {response.data}")
        return response.json()

    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(post, bodies))


def set_up(deployment, company, kind, with_policies):
    """Through a console, which then stops, as `throughput` has none. Returns what gives an agent's key."""
    console, key_of = deployment.start("console"), secret_of
    if kind != "plain" and with_policies:
        texts = (TEAM_POLICY.format(amount=50_000 + number) for number in range(len(company.teams)))
        bodies = [{"team": team, "text": text} for team, text in zip(company.teams, texts, strict=True)]
        post_all(deployment, "/v1/policies", "lead", bodies)
    if kind == "run_time":
        added = post_all(deployment, "/v1/agents", "lead", [{"name": name} for name in company.agents])
        key_of = {each["name"]: each["key"] for each in added}.get
        post_all(deployment, "/v1/people", "lead", [{"name": n, "roles": r} for n, r in company.people.items()])
    console.stop()
    return key_of


async def measure(deployment, key_of, warm, full):
    async with connect(deployment.config) as cluster, fleet_on(cluster) as fleet:
        fleet.key_of = key_of
        await fleet.flood(warm)
        with metering(len(full)) as figures:
            await fleet.flood(full)
    expect("statuses", dict(fleet.statuses), {"executed": len(warm) + len(full)})
    return figures


def run(options, company, kind):
    make = job.traffic if kind == "plain" else company.traffic
    warm, full = job.kept("warm", options.warm_up, make), job.kept("full", options.actions, make)
    gc.freeze()
    workers = [("gate", "executor")] * options.workers
    with deployed(
        job.POLICY, None, workers, kafka={"partitions": options.partitions}, **company.settings(kind)
    ) as site:
        seconds, key_of = timed(set_up, site, company, kind, options.policies)
        figures = uvloop.run(measure(site, key_of, warm, full))
    report("teams", kind=kind, set_up_s=round(seconds, 1), **figures)
    return figures["actions_per_s"], figures["cpu_us_per_action"]["signoff"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actions", type=int, default=100_000)
    parser.add_argument("--warm-up", type=int, default=10_000, help="actions before the timed ones")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each kind, of which the median counts")
    parser.add_argument("--kinds", nargs="+", choices=KINDS[1:], default=KINDS[1:], help="to compare with no teams")
    parser.add_argument("--teams", type=int, default=50)
    parser.add_argument("--agents", type=int, default=5000)
    parser.add_argument("--people", type=int, default=500)
    parser.add_argument("--no-policies", dest="policies", action="store_false", help="no team has one of its own")
    parser.add_argument("--partitions", type=int, default=2)
    parser.add_argument("--workers", type=int, default=2, help="processes, each a gate and an executor")
    options = parser.parse_args()

    company, runs = Company(options), {kind: [] for kind in ("plain", *options.kinds)}
    for _ in range(options.rounds):
        for kind in runs:
            runs[kind].append(run(options, company, kind))
    medians = {kind: [statistics.median(each) for each in zip(*found, strict=True)] for kind, found in runs.items()}
    plain_rate, plain_cpu = medians["plain"]
    for kind, (rate, cpu) in medians.items():
        costs = {"rate_lost": round(1 - rate / plain_rate, 3), "cpu_added": round(cpu / plain_cpu - 1, 3)}
        report("teams, median", kind=kind, actions_per_s=rate, cpu_us_per_action=cpu, **costs)


if __name__ == "__main__":
    main()
