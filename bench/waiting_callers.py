"""`Client` on threads that each propose and wait for the outcome, with the varied job and the `none` connector."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import job
from fleet import AGENTS, calls_in_ledger
from harness import add_setup_options, deployed_as, expect, report, require, setup_of
from meter import metering

from support.deployment import secret_of


def measure(deployment, options):
    keys = {agent: secret_of(agent) for agent in job.FLEET}
    arguments = deployment.url, keys, secret_of("clerk"), options.threads, options.warm_up, options.actions
    python = options.release.with_name("python") if options.release else sys.executable
    command = [python, "-c", f"import callers; callers.call(*{arguments!r})"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=Path(__file__).parent, text=True, **pipes) as callers:

        def executed():
            require(line := callers.stdout.readline(), "the callers failed")
            return json.loads(line)

        warm = executed()
        with metering(options.actions, load=callers.pid) as figures:
            print(file=callers.stdin, flush=True)
            full = executed()
        callers.stdin.close()
        require(set(executed()) <= set(full), "a repeated proposal became a new action")
    claims, _ = deployment.with_cluster(calls_in_ledger)
    expect("actions", len(claims), options.warm_up + options.actions)
    require(claims == dict.fromkeys(warm + full, 1), "not every action ran exactly once")
    return figures


def parser():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actions", type=int, default=5000)
    parser.add_argument("--threads", type=int, default=32)
    parser.add_argument("--partitions", type=int, default=4)
    return add_setup_options(parser, warm_up=1000)


def run(options):
    processes, kafka = [("gate", "executor"), ("console",)], {"partitions": options.partitions}
    with deployed_as(options, job.POLICY, processes, kafka=kafka, agents=AGENTS) as deployment:
        figures = measure(deployment, options)
    report("Client", threads=options.threads, partitions=options.partitions, **setup_of(options), **figures)
    return figures


def main():
    run(parser().parse_args())


if __name__ == "__main__":
    main()
