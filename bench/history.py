"""Reading what has happened: a search over HTTP, `audit search`, `audit export` and `policy backtest`.

With `--stored`, it fills the console's table directly instead, and times searches of that.
"""

import csv
import json
import statistics
import time
from contextlib import closing, nullcontext
from itertools import islice

import job
from harness import deployed, expect, fill, inputs, parser_with_inputs, report, rule, scratch, timed, timed_command
from seeding import traffic_as_envelopes

from signoff.config.settings import Config
from signoff.console.views.action_table import Table
from signoff.processors.audit.filter import Filter
from signoff.schemas.serde.codec import ENVELOPE
from signoff.schemas.teams import Reach
from support.postgres import running_postgres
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
        "q=needle": RARE,
        "where=data_used=A+needle.": RARE,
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


def fill_table(table, count):
    """RARE actions, spread evenly, stand out in every way. Returns the CPU seconds of saving and of indexing."""
    saving, envelopes = 0, enumerate(traffic_as_envelopes())
    for first in range(0, count, 2000):
        rows = []
        for number, envelope in islice(envelopes, min(2000, count - first)):
            if number % (count // RARE) == 0:
                envelope.type, envelope.agent, envelope.team, envelope.rules = RARE_TYPE, "rare", "rare", ["rare"]
                envelope.labels = {"batch": "rare"}
                envelope.proposal = envelope.proposal.replace('"args":{', '"args":{"customer":"c-4711",')
            rows.append((envelope, ENVELOPE.encode(envelope, "avro")))
        began = time.process_time()
        table.save(rows, {})
        saving += time.process_time() - began
    began = time.process_time()
    while table.index_one_block(until=2**60):
        pass
    return saving, time.process_time() - began


def search_a_table(count, on_postgres):
    billing, name = Reach(frozenset({"billing"})), "PostgreSQL" if on_postgres else "SQLite"
    searches = {
        "a rare word": (Filter(q="c-4711"), RARE),
        "a rare value at a path": (Filter(where=["args.customer=c-4711"]), RARE),
        "a rare type": (Filter(type=RARE_TYPE), RARE),
        "a rare pattern of types": (Filter(type="*.rare"), RARE),
        "a rare label": (Filter(label=["batch=rare"]), RARE),
        "a rare rule": (Filter(rule="rare"), RARE),
        "a rare agent": (Filter(agent=["rare"]), RARE),
        "a rare team": (Filter(reach=Reach(frozenset({"rare"}))), RARE),
        "one target": (Filter(target="opp-00000007"), 1),
        "a word that none has": (Filter(q="c-47110"), 0),
        "a common value at a path where none has it": (Filter(where=["args.amount=EUR"]), 0),
        "a rare word and common values": (Filter(q="c-4711", where=["target.system=crm"], status=["executed"]), RARE),
        "a rare word in another team": (Filter(q="c-4711", reach=billing), 0),
        "a common word": (Filter(q="EUR", reach=billing), 100),
    }
    with scratch() as folder, running_postgres() if on_postgres else nullcontext() as server:
        config = Config(console={"database": server.url}) if server else Config()
        with closing(Table(config, folder)) as table:
            save_us, index_us = (round(1e6 * seconds / count, 1) for seconds in fill_table(table, count))
            report("filling the table", database=name, stored=count, save_cpu_us=save_us, index_cpu_us=index_us)
            for what, (wanted, matches) in searches.items():
                began, runs = time.process_time(), [timed(table.search, wanted, 100) for _ in range(5)]
                cpu_ms = round(1000 * (time.process_time() - began) / len(runs))  # without PostgreSQL's own
                expect(f"found by {what}", {len(found) for _, found in runs}, {matches})
                times = sorted(round(1000 * seconds) for seconds, _ in runs)
                report(f"search for {what}", database=name, stored=count, p50_ms=times[2], cpu_ms=cpu_ms)


def main():
    parser = parser_with_inputs(__doc__, actions=10_000)
    parser.add_argument("--stored", type=int, help="actions to put straight into the table; a million take 3 GB")
    parser.add_argument("--postgres", action="store_true", help="with --stored: in PostgreSQL, and not in SQLite")
    options = parser.parse_args()
    if options.stored:
        search_a_table(options.stored, options.postgres)
        return
    for each in inputs(options):
        measure(*each)


if __name__ == "__main__":
    main()
