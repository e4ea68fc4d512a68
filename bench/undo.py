"""A bad night: wrong CRM writes are found by label and undone by one command, except where a person has edited."""

import argparse
import json
import tempfile
import time
from pathlib import Path

import job
import uvloop
from fleet import fleet_on

from signoff.streams.cluster import connect
from support.deployment import Deployment
from support.processes import running_broker
from support.target import CountingTarget

BEFORE = {"stage": "qualification", "close_date": "2026-03-31"}


def writes(crm, count, prompt, first):
    for number in range(first, first + count):
        proposal = job.proposal(prompt, number) | {"labels": {"prompt": prompt}}
        crm.edit(proposal["target"]["id"], **BEFORE)
        yield proposal["idempotency_key"].encode(), json.dumps(proposal).encode()


async def write_all(deployment, proposals):
    async with connect(deployment.config) as cluster, fleet_on(cluster, job.AGENT) as fleet:
        await fleet.flood(proposals)
    if set(fleet.statuses) != {"executed"}:
        raise SystemExit(f"not every write ran: {dict(fleet.statuses)}")


def measure(deployment, crm, options):
    proposals = [*writes(crm, options.writes, "wrong", 0), *writes(crm, 300, "right", options.writes)]
    uvloop.run(write_all(deployment, proposals))
    wrong, right = list(crm.records)[: options.writes], list(crm.records)[options.writes :]
    edited = wrong[:: options.writes // options.edited][: options.edited]
    for record in edited:
        crm.edit(record, stage="won")

    began = time.monotonic()
    done = deployment.command("undo", "--label", "prompt=wrong", "--yes")
    seconds = time.monotonic() - began
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    return {
        "writes": options.writes,
        "seconds": round(seconds, 1),
        "undone": sum(crm.records[record] == BEFORE for record in wrong),
        "edits_kept": sum(crm.records[record]["stage"] == "won" for record in edited),
        "others_touched": sum(crm.records[record] == BEFORE for record in right),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--writes", type=int, default=3000)
    parser.add_argument("--edited", type=int, default=10)
    options, crm = parser.parse_args(), CountingTarget().start()
    with tempfile.TemporaryDirectory() as directory, running_broker(Path(directory)) as bootstrap:
        connectors = {"crm": crm.record_connector()}
        deployment = Deployment(Path(directory) / "gate", bootstrap, job.POLICY, connectors).create_topics()
        try:
            deployment.start()
            figures = measure(deployment, crm, options)
        finally:
            deployment.kill_all()
    print(json.dumps(figures))
    wanted = options.writes - options.edited, options.edited, 0
    if (figures["undone"], figures["edits_kept"], figures["others_touched"]) != wanted:
        raise SystemExit("the records are not as they should be")


if __name__ == "__main__":
    main()
