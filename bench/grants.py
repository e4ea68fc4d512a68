"""How often a person is asked in real coding runs, with and without grants.

The runs go through a real gate side by side, each in order. The person approves everything, and gives every grant that
is offered. The reviewer, if there is one, passes every L2. The connector does nothing, so nothing in the runs is run.
"""

import argparse
import itertools
import json
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from statistics import mean, median

from harness import deployed, report, require

from support.deployment import events
from support.model_server import ModelServer

POLICY = {"packs": ["general", "code", "files"]}
WITH_PEOPLE = ("human", "veto")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, help="JSON Lines of proposals, with the run as `task.id`")
    parser.add_argument("--asked", type=Path, help="write here what a person was asked in spite of grants")
    options = parser.parse_args()
    runs, still_asked = defaultdict(list), []
    for proposal in map(json.loads, options.runs.read_text(encoding="utf-8").splitlines()):
        runs[proposal["task"]["id"]].append(proposal)

    for has_reviewer in (True, False):
        with ModelServer() if has_reviewer else nullcontext() as model, a_gate(model) as gate:
            for gives_grants in (False, True):
                with ThreadPoolExecutor(len(runs)) as pool:
                    ended = list(
                        pool.map(replay, itertools.repeat(gate), runs.values(), itertools.repeat(gives_grants))
                    )
                summarize(ended, reviewer=has_reviewer, grants=gives_grants)
            still_asked += [{"reviewer": has_reviewer} | each for run in ended for each in run if was_asked(each)]
    if options.asked:
        options.asked.write_text("".join(json.dumps(each) + "\n" for each in still_asked))


def a_gate(model):
    # Each pass has an agent of its own, so that neither finds the other's marks or spent limits.
    roles, settings = ("gate", "executor", "console"), {}
    if model:
        roles, settings = (*roles, "reviewer"), {"reviewer": model.settings()}
    return deployed(POLICY, processes=(roles,), **settings)


def replay(gate, proposals, gives_grants):
    """The envelope of each action, once it is settled."""
    agent, ended = "sales-agent" if gives_grants else "other-agent", []
    for proposal in proposals:
        fields = {name: value for name, value in proposal.items() if name != "type"}
        action = gate.envelope(gate.propose(proposal["type"], agent, **fields))
        if action["waiting_for"] in WITH_PEOPLE:
            response = gate.decide(action, who="lead", **({"grant": {}} if gives_grants and action["like"] else {}))
            require(response.status == 200, f"{action['id']} could not be approved: {response.data.decode()}")
        ended.append(gate.settled(action))
        require(ended[-1]["status"] in ("executed", "blocked"), f"{action['id']} is {ended[-1]['status']}")
    return ended


def was_asked(action):
    return any(f"waiting_for_{whom}" in events(action) for whom in WITH_PEOPLE)


def summarize(runs, **setup):
    asked, actions = [sum(map(was_asked, run)) for run in runs], list(itertools.chain(*runs))
    report(
        "times a person is asked in a run",
        **setup,
        runs=len(runs),
        mean=round(mean(asked), 2),
        median=median(asked),
        most=max(asked),
        cleared_by_a_grant=sum(bool(each["grant"]) for each in actions),
        statuses=Counter(each["status"] for each in actions),
        asked_by_rule=dict(Counter(", ".join(each["rules"][:1]) for each in actions if was_asked(each)).most_common(5)),
    )


if __name__ == "__main__":
    main()
