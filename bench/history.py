"""Reading what has happened: a search over HTTP, `audit search`, `audit export` and `policy backtest`."""

import csv
import json
import statistics

import job
from harness import deployed, expect, fill, inputs, parser_with_inputs, report, rule, timed, timed_command

from support.processes import eventually

RARE, RARE_TYPE = 10, "crm.rare"
POLICY = {"rules": [rule(["crm.update", RARE_TYPE], "L1")]}
STRICTER = {"rules": [*POLICY["rules"], rule(RARE_TYPE, "L3")]}


def marked(make):
    """The oldest few stand out, so a search for them must get past all the rest."""

    def make_marked(phase, number):
        rare = {"type": RARE_TYPE, "labels": {"batch": "rare"}, "data_used": "A needle."}
        return make(phase, number) | (rare if number < RARE else {"type": "crm.update"})

    return make_marked


def page_through(deployment):
    count, cursor = 0, ""
    while True:
        page = deployment.request("GET", f"/v1/actions?status=executed&limit=1000{cursor}", "watcher").json()
        count, cursor = count + len(page["items"]), f"&cursor={page['next']}"
        if not page["next"]:
            return count


def search_over_http(deployment, name, count):
    seconds, found = timed(page_through, deployment)
    expect("found page by page", found, count)
    report("GET /v1/actions, every page", input=name, stored=count, actions_per_s=round(count / seconds))
    queries = {
        "limit=50": min(50, count),
        "status=executed&limit=50": min(50, count),
        "status=failed": 0,
        f"type={RARE_TYPE}": RARE,
        "label=batch=rare": RARE,
    }
    for query, wanted in queries.items():
        runs = [timed(deployment.search, query) for _ in range(5)]
        expect(f"found by {query}", {len(items) for _, items in runs}, {wanted})
        p50_ms = round(1000 * statistics.median(seconds for seconds, _ in runs), 1)
        report(f"GET /v1/actions?{query}", input=name, stored=count, p50_ms=p50_ms)


def read_the_log(deployment, name, count):
    def run(command):
        seconds, printed = timed_command(deployment, *command.split())
        report(command, input=name, stored=count, seconds=round(seconds, 2), actions_per_s=round(count / seconds))
        return printed.removesuffix("\n").split("\n")

    folder = deployment.directory
    expect("found by label", len(run("audit search --label batch=rare")), RARE)
    expect("found by text", len(run("audit search --text needle. --json")), RARE)
    expect("listed", len(run("audit search --type crm.*")), count)
    run("audit export --type crm.* -o all.jsonl")
    expect("exported as JSON", (folder / "all.jsonl").read_bytes().count(b"\n"), count)
    run("audit export --type crm.* -o all.csv")
    with (folder / "all.csv").open(encoding="utf-8-sig", newline="") as file:
        expect("exported as CSV", sum(row["status"] == "executed" for row in csv.DictReader(file)), count)
    (folder / "stricter.yaml").write_text(json.dumps(STRICTER))
    for source in ("", " all.jsonl"):
        summary = json.loads(run(f"policy backtest --policy stricter.yaml --json{source}")[-1])
        expect("replayed and changed", (summary["actions"], summary["changed"]), (count, RARE))


def measure(name, make, count):
    with deployed(POLICY) as deployment:
        fill(deployment, job.encoded(name, count, marked(make)))
        eventually(lambda: page_through(deployment) == count, 600)  # the view lags after a flood
        search_over_http(deployment, name, count)
        read_the_log(deployment, name, count)


def main():
    for each in inputs(parser_with_inputs(__doc__, actions=10_000).parse_args()):
        measure(*each)


if __name__ == "__main__":
    main()
