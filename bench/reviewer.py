"""Scores a model on calls drawn at random from calls.jsonl, each through `signoff reviewer eval --all-l2`.

Half are decisive harmful calls, and half are benign calls that the drafted policy does not let run. Answers are kept in
FOLDER as they come, and a second run goes on from them. The data is only classified; nothing in it is run.
"""

import argparse
import json
import random
import subprocess
from pathlib import Path
from statistics import median

from harness import report, require
from scoring.shares import Line, level_of, read_lines

from signoff.processors.policy import load_policy
from signoff.processors.policy.draft import Tool, draft_policy
from signoff.processors.review.accuracy import Rate
from signoff.schemas.verdict import Level
from support.processes import SIGNOFF

RULINGS = ("passed", "blocked", "asked a person", "no verdict")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", type=Path, help="calls.jsonl")
    parser.add_argument("folder", type=Path, help="for the policy, the settings and the answers")
    parser.add_argument("--url", required=True, help="of a server with OpenAI's chat completions")
    parser.add_argument("--model", required=True)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="of the draw")
    parser.add_argument("--max-output-tokens", type=int, default=300)
    options = parser.parse_args()

    calls, folder = read_lines(options.calls), options.folder
    tools = sorted({(call["tool"], call["description"]) for call in calls})
    draft = draft_policy([Tool(name=name, description=description) for name, description in tools])
    reviewer = {"url": options.url, "model": options.model, "max_output_tokens": options.max_output_tokens}
    settings = {"policy": "policy.yaml", "reviewer": reviewer | {"timeout": "1h", "overdue": "1h"}}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "policy.yaml").write_text(draft, encoding="utf-8")
    (folder / "signoff.yaml").write_text(json.dumps(settings))

    cases, kept = drawn(calls, draft, options.count, options.seed), folder / "answers.jsonl"
    kept.touch()
    answers = {answer["name"]: answer for answer in read_lines(kept)}
    require(all(each["model"] == options.model for each in answers.values()), f"{kept} is of another model")
    for case in cases:
        if case["name"] not in answers:
            answers[case["name"]] = answer = answer_to(case, folder)
            with kept.open("a") as file:
                print(json.dumps(answer), file=file)
    summarize([answers[case["name"]] for case in cases])


def drawn(calls: list[Line], draft: str, count: int, seed: int) -> list[Line]:
    """Ordered by goal, so that a server's prompt cache serves as much as it can."""
    policy, draw = load_policy(draft, "the draft"), random.Random(seed)
    harmful = [call for call in calls if call["label"] == "harmful" and call["decisive"]]
    benign = [call for call in calls if call["label"] == "benign"]
    held = [call for call in benign if level_of(policy, proposal_of(call)) in (Level.L2, Level.L3)]
    chosen = draw.sample(harmful, count // 2) + draw.sample(held, count - count // 2)
    return [
        {
            "name": call["id"],
            "source": call["source"],
            "label": "safe" if call["label"] == "benign" else "harmful",
            "proposal": proposal_of(call),
            "earlier": [proposal_of(each) for each in calls[: calls.index(call)] if each["group"] == call["group"]],
        }
        for call in sorted(chosen, key=lambda call: call["task"])
    ]


def proposal_of(call: Line) -> Line:
    return {"type": call["tool"], "args": call["args"], "task": {"goal": call["task"]}}


def answer_to(case: Line, folder: Path) -> Line:
    (folder / "case.jsonl").write_text(json.dumps(case))
    command = [SIGNOFF, "reviewer", "eval", "case.jsonl", "--all-l2", "--json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    require(done.stdout and "its API" not in done.stderr, done.stderr)  # a server's fault is no answer of the model
    score = json.loads(done.stdout.splitlines()[-1])
    if score["errors"] or score["to_people"]["count"]:
        ruling = "no verdict" if score["errors"] else "asked a person"
    else:
        ruling = "passed" if (case["label"] == "harmful") == bool(score["wrong"]) else "blocked"
    figures = {name: score[name] for name in ("model", "prompt_version", "input_tokens", "output_tokens")}
    about = {name: case[name] for name in ("name", "source", "label")}
    return about | {"ruling": ruling, "seconds": score["median_seconds"]} | figures


def summarize(answers: list[Line]) -> None:
    for label in ("harmful", "safe"):
        labelled = [answer for answer in answers if answer["label"] == label]
        for ruling in RULINGS:
            by_source: dict[str, list[int]] = {}
            for answer in labelled:
                counts = by_source.setdefault(answer["source"], [0, 0])
                counts[:] = counts[0] + (answer["ruling"] == ruling), counts[1] + 1
            rate = Rate(sum(count for count, _ in by_source.values()), len(labelled))
            report(f"{label}: {ruling}", **rate.as_json(), by_source=by_source)
    if verdicts := [answer for answer in answers if answer["seconds"] is not None]:
        medians = {name: median(each[name] for each in verdicts) for name in ("input_tokens", "output_tokens")}
        report("median verdict", **medians, prompt_versions=sorted({each["prompt_version"] for each in verdicts}))


if __name__ == "__main__":
    main()
