"""Reading the log, and taking content out of it."""

import csv
import json

import pytest

from signoff.schemas.topics import Topic
from support.compaction import compact_eagerly
from support.deployment import events
from support.processes import eventually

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
