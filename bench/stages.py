"""What a limit, the AI reviewer, preflight and an approval each cost, from Kafka to the outcome.

The model and the target are local and answer at once.
"""

import job
from harness import deployed, expect, inputs, parser_with_inputs, report, rule, through_kafka, warm_up

from support.model_server import ModelServer, verdict
from support.target import CountingTarget

LEVELS = {"plain": "L1", "limit": "L1", "approval": "L3", "preflight": "L3", "reviewer": "L2", "reviewer-task": "L2"}
STOPPED_ONE_IN, STEPS_IN_A_TASK = 10, 10
TO_BE_STOPPED = {"diff": {"stage": {"from": "qualification", "to": "Nonsense"}}}


def policy(passes):
    """A limit for each input, with room for what should pass."""
    limits = [
        {"id": name, "action": "limit.update", "when": f"labels.input == '{name}'", "max": count, "window": "1h"}
        | {"level": "forbidden"}
        for name, count in passes.items()
    ]
    rules = [rule(f"{stage}.update", level) for stage, level in LEVELS.items()]
    return {"rules": [rule("crm.update", "L1"), *rules], "limits": limits}


def proposals(stage, name, make, count):
    def for_stage(phase, number):
        proposal = make(phase, number) | {"type": f"{stage}.update", "labels": {"input": name}}
        if stage == "reviewer-task":  # the reviewer then looks up the task's earlier actions
            proposal["task"] = proposal.get("task", {}) | {"id": f"{name}-{number // STEPS_IN_A_TASK}"}
        return proposal | (TO_BE_STOPPED if (number + 1) % STOPPED_ONE_IN == 0 else {})

    return job.encoded(f"{stage}-{name}", count, for_stage)


def review(asked):
    return verdict("block" if asked.case["action"].get("diff") == TO_BE_STOPPED["diff"] else "approve")


def main():
    parser = parser_with_inputs(__doc__, actions=1000)
    parser.add_argument("--only", nargs="+", choices=LEVELS, default=list(LEVELS))
    parser.add_argument("--alone", type=int, default=15, help="actions that are sent one by one")
    options, target = parser.parse_args(), CountingTarget().start()
    totals = {name: options.alone + count for name, _, count in inputs(options)}
    passes = {name: total - total // STOPPED_ONE_IN for name, total in totals.items()}
    connectors = {
        "checked": target.connector(actions=["preflight.*"], preflight_url=f"{target.url}/preflight"),
        "nothing": {"kind": "none", "actions": ["*"]},
    }
    with ModelServer() as model:
        model.answer, reviewer = review, model.settings(max_prompt_bytes=262_144)
        processes = [("gate", "executor"), ("reviewer",)]
        with deployed(policy(passes), connectors, processes, reviewer=reviewer, check_timeout="10m") as deployment:
            warm_up(deployment)
            for stage in options.only:
                for name, make, _ in inputs(options):
                    model.asked.clear()
                    target.calls.clear()
                    total = totals[name]
                    figures = through_kafka(deployment, proposals(stage, name, make, total), options.alone)
                    report(stage, input=name, **figures)
                    passed = total if stage in ("plain", "approval") else passes[name]
                    statuses = {"executed": passed, "blocked": total - passed}
                    expect("statuses", {status: figures["statuses"].get(status, 0) for status in statuses}, statuses)
                    expect("questions to the model", len(model.asked), total if LEVELS[stage] == "L2" else 0)
                    expect("calls at the target", target.calls.total(), passed if stage == "preflight" else 0)


if __name__ == "__main__":
    main()
