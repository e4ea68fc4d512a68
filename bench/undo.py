"""A bad night: wrong CRM writes are found by label and undone by one command, except where a person has edited."""

import argparse

import job
from harness import deployed, expect, fill, report, timed_command

from support.target import CountingTarget

BEFORE = {"stage": "qualification", "close_date": "2026-03-31"}


def writes(crm, count, prompt, first):
    for number in range(first, first + count):
        proposal = job.proposal(prompt, number) | {"labels": {"prompt": prompt}}
        crm.edit(proposal["target"]["id"], **BEFORE)
        yield proposal["idempotency_key"].encode(), job.as_json(proposal)


def measure(deployment, crm, options):
    proposals = [*writes(crm, options.writes, "wrong", 0), *writes(crm, 300, "right", options.writes)]
    fill(deployment, proposals)
    wrong, right = list(crm.records)[: options.writes], list(crm.records)[options.writes :]
    edited = wrong[:: options.writes // options.edited][: options.edited]
    for record in edited:
        crm.edit(record, stage="won")

    seconds, _ = timed_command(deployment, "undo", "--label", "prompt=wrong", "--yes")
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
    with deployed(job.POLICY, {"crm": crm.record_connector()}) as deployment:
        figures = measure(deployment, crm, options)
    report("undo", **figures)
    found = figures["undone"], figures["edits_kept"], figures["others_touched"]
    expect("undone, kept and touched", found, (options.writes - options.edited, options.edited, 0))


if __name__ == "__main__":
    main()
