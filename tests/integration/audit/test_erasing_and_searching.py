"""Reading the log, and taking content out of it."""

import asyncio
import csv
import json
import os
import time
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from signoff.processors.audit.csv_export import csv_row
from signoff.processors.audit.filter import Query, places_of_word
from signoff.schemas.envelope import Edit, Review
from signoff.schemas.topics import Topic
from signoff.schemas.verdict import Level
from signoff.streams.background import running
from signoff.streams.runtime import state_store as stores
from signoff.streams.runtime.state_cleanup import sweep
from signoff.streams.runtime.state_store import StateStore
from support.compaction import compact_eagerly
from support.deployment import events
from support.processes import eventually
from support.simulated_gate import SimulatedGate

POLICY = """
rules:
  - {id: note, action: note, level: L1}
  - {id: update, action: update, level: L3}
"""
NAME = "Quillfeather"


@pytest.fixture(scope="module")
def gate(deploy_for_module, target):
    deployment = deploy_for_module(POLICY, {"crm": target.record_connector()}, kafka={"partitions": 1})
    deployment.start()
    return deployment


def lines(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def files_holding(folder, text):
    return [path.name for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def test_erased_content_leaves_every_copy_and_its_key_stays_spent(gate, target):
    target.edit("c-1", Owner=f"{NAME} senior")
    proposal = {
        "target": {"id": "c-1"},
        "args": {NAME: f"{NAME}@example.org"},
        "diff": {"Owner": {"to": f"{NAME} junior"}},
        "task": {"id": NAME},
        "labels": {"customer": NAME},
        "context": f"A letter from {NAME}",
        "idempotency_key": NAME,
    }
    action, waiting = gate.propose("update", **proposal), gate.propose("update", args={"about": NAME})
    gate.decide(action, reason=f"I spoke to {NAME}.")
    before = gate.settled(action)
    gate.search()  # so that the SQL view holds it

    assert len(lines(gate.command("audit", "erase", "--text", NAME.lower(), "--dry-run", "--json"))) == 2
    preview = gate.command("audit", "erase", action["id"], waiting["id"], "--dry-run").stdout
    assert (preview.count("will be kept: it has not ended"), "1 to erase" in preview) == (1, True)
    assert "pass --yes" in gate.command("audit", "erase", action["id"]).stderr
    assert "operator" in gate.command("audit", "erase", action["id"], "--yes", who="clerk").stderr
    assert gate.envelope(action) == before
    partly = gate.command("audit", "erase", "--text", NAME, "--yes", "--reason", "Request 12.")
    assert (partly.returncode, f"{waiting['id']} was kept: it has not ended" in partly.stdout) == (1, True)
    gate.decide(waiting, "reject")
    assert gate.command("audit", "erase", waiting["id"], "--yes").returncode == 0

    stub = gate.envelope(action)
    assert NAME not in json.dumps(stub)
    assert (stub["digest"], stub["status"], stub["approvals"][0]["approver"]) == (before["digest"], "executed", "clerk")
    assert [entry["at"] for entry in stub["history"][:-1]] == [entry["at"] for entry in before["history"]]
    assert (stub["history"][-1]["event"], stub["history"][-1]["actor"]) == ("erased", "lead")
    assert [gate.act(action, verb).status for verb in ("undo", "retry")] == [409, 409]
    assert (gate.propose("update", **proposal)["replayed"], target.calls[action["id"]]) == (True, 1)
    assert gate.search(f"label=customer={NAME}") == []
    eventually(lambda: not files_holding(gate.config.data_dir / "console", NAME))

    kept_for_ever = (Topic.AUDIT, Topic.EXECUTIONS, Topic.PENDING)
    for topic in kept_for_ever:
        gate.with_cluster(lambda cluster, topic=topic: compact_eagerly(cluster, topic))

    def is_gone():
        gate.decide(gate.propose("update", args={"later": "a write, which closes the segments"}))
        return not any(NAME.encode() in (r.value or b"") for topic in kept_for_ever for r in gate.records(topic))

    eventually(is_gone)
    assert gate.command("audit", "verify").returncode == 0


def test_erasing_by_text_takes_whole_words_only_and_says_where_they_are(gate):
    theirs = [gate.propose("note", args=args) for args in ({"customer": 4711}, {"note": "Call 4711."})]
    others = [gate.propose("note", args=args) for args in ({"customer": 47110}, {"order": "A-4711"})]
    done = gate.command("audit", "erase", "--text", "4711", "--yes")
    assert [gate.envelope(action)["erased"] for action in theirs + others] == [True, True, False, False]
    assert "matched in proposal.args.customer, result.ran.customer" in done.stdout
    assert all(action["id"] in done.stdout.partition("only inside a longer word")[2] for action in others)
    assert lines(gate.command("audit", "erase", "--text", "4711", "--dry-run", "--json")) == []
    assert "no letter or digit" in gate.command("audit", "erase", "--text", " ", "--yes").stderr


@pytest.mark.parametrize(
    ("text", "whole", "not_whole"),
    [
        (
            "4711",
            [4711, "4711", [1, 4711], "No. 4711, Ann", "?id=4711&a=1", "crm:4711:Stage", "a\n4711", "47110 and (4711)"],
            [47110, -4711, 4711.5, "A-4711", "4711_b", "A\u20114711", "2027/4711", "4711,50", "12:4711", "f4711e"],
        ),
        (
            "ann@example.org",
            ["Ann <ANN@example.org>", "Ask ann@example.org.", "mailto:ann@example.org", "bo@x.org,ann@example.org"],
            ["joann@example.org", "jo.ann@example.org", "jo+ann@example.org", "ann@example.org.uk"],
        ),
        ("Ann Lee", ["Ann Lee's order", "'ann lee'"], ["Ann Leeds", "Mary-Ann Lee", "Ann Lee\u0331"]),
        ("张伟", ["张伟", "客户：张伟。"], ["张伟明"]),
    ],
)
def test_what_counts_as_a_whole_word(text, whole, not_whole):
    gate = SimulatedGate(POLICY)
    envelope = gate.get(gate.propose("note").outcome.id)
    for value in whole + not_whole:
        holding = replace(envelope, result=json.dumps({"value": value}))
        assert Query(text=text).matches(holding)
        assert bool(places_of_word(holding, text)) == (value in whole), value


async def test_a_store_drops_an_overwritten_value_from_its_files(tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "TIDY_EVERY_SECONDS", 0.2)
    secret = os.urandom(40).hex()  # it does not compress, so it can be found
    store = StateStore(tmp_path, "topic")

    def is_in_a_file():
        with suppress(FileNotFoundError):
            return bool(files_holding(tmp_path, secret))

    async with running(store.compact_periodically()):
        for value, held in ((secret.encode(), True), (b"stub", False)):
            store.put(b"act_1", value)
            store.flush()
            while is_in_a_file() is not held:
                await asyncio.sleep(0.05)
    assert store.get(b"act_1") == b"stub"


def test_only_a_store_that_nobody_has_used_for_long_is_swept(tmp_path):
    paths = {name: tmp_path / "group" / "0" / name for name in ("left", "idle", "recent")}
    opened = {name: StateStore(path, "topic") for name, path in paths.items()}
    opened["left"].close()
    opened["recent"].close()
    for file in (*paths["left"].iterdir(), *paths["idle"].iterdir()):
        os.utime(file, (time.time() - 86400,) * 2)
    sweep(tmp_path)
    assert [name for name, path in paths.items() if (path / "CURRENT").exists()] == ["idle", "recent"]


def test_content_past_its_time_is_erased_unasked(deploy):
    gate = deploy(POLICY, content_ttl="1s")
    gate.start()
    waiting, ran = gate.propose("update", target="x"), gate.propose("note", target="y")
    eventually(lambda: gate.envelope(ran)["erased"])
    assert events(gate.envelope(ran)) == ["proposed", "approved", "executed", "erased"]
    assert gate.envelope(waiting)["proposal"]["target"] == "x"


def test_halts_and_publications_are_in_the_log_with_who_did_them(gate):
    assert gate.command("halt", "--agent", "other-agent", "--reason", "A bad prompt.").returncode == 0
    assert gate.command("resume", "--agent", "other-agent").returncode == 0
    assert gate.command("policy", "publish", "policy.yaml").returncode == 0

    def deeds():
        found = lines(gate.command("audit", "search", "--type", "signoff.*", "--json"))
        return [(each["type"], each["history"][0]["actor"], each["reason"]) for each in found]

    expected = [
        ("signoff.halt", "lead", "A bad prompt."),
        ("signoff.resume", "lead", ""),
        ("signoff.publish_policy", "lead", ""),
    ]
    eventually(lambda: deeds() == expected)
    assert gate.search("type=signoff.*") == []  # they are no agent's actions


def test_search_and_export(gate):
    made = [gate.propose("note", target=f"r-{n}", labels={"run": "7"}, idempotency_key=f"=1+{n}") for n in range(3)]
    assert [each["id"] for each in lines(gate.command("audit", "export", "--label", "run=7"))] == [
        each["id"] for each in made
    ]
    filters = ("--target", "r-1", "--status", "executed", "--rule", "note", "--since", "1h", "--actor", "sales-agent")
    assert lines(gate.command("audit", "search", *filters, "--json")) == [
        gate.envelope(made[1]) | {"format_version": 2}
    ]
    assert gate.command("audit", "export", "--label", "run=7", "-o", "out.csv").returncode == 0
    with (gate.directory / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["idempotency_key"] for row in csv.DictReader(file)] == ["'=1+0", "'=1+1", "'=1+2"]
    assert "Did you mean `executed`?" in gate.command("audit", "search", "--status", "execute").stderr


@pytest.mark.parametrize(
    "place",
    [
        {"labels": {"Zoé": "owner"}},
        {"safe_alternative": "Ask Zoé."},
        {"review": Review(Level.L2, "ask_user", "Unsure.", "Ask Zoé.", "m", "v", 1, 1, 1)},
        {"edits": (Edit("clerk", "args.to", '"Ann"', '"Zoé"'),)},
        {"trace": {"tracestate": "user=Zoé"}},
        {"result": json.dumps({"name": "Zoé"})},
        {"result": '"Zoe\N{COMBINING ACUTE ACCENT}"'},
    ],
)
def test_a_search_for_text_finds_it_wherever_an_erasure_would_remove_it(place):
    gate, query = SimulatedGate(POLICY), Query(text="zoé")
    envelope = gate.get(gate.propose("note").outcome.id)
    assert (query.matches(envelope), query.matches(replace(envelope, **place))) == (False, True)
    assert places_of_word(replace(envelope, **place), "zoé")[0].startswith(*place)


@given(st.text('=+-@＝ \t\r\n";,a', min_size=1, max_size=8))
def test_no_cell_starts_a_formula(text):
    gate = SimulatedGate(POLICY)
    envelope = gate.get(gate.propose("note", idempotency_key=text, target=text, labels={"a": text}).outcome.id)
    for cell in csv_row(envelope):
        assert not any(part.lstrip(' "\t\r\n').startswith(tuple("=+-@＝")) for part in cell.split(";"))
