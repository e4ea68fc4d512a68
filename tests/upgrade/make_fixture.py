"""Has a release write a small deployment, and keeps it for test_upgrade.py with what that release reported of it.

    PYTHONPATH=tests .venv/bin/python -m upgrade.make_fixture RELEASE/.venv/bin/signoff tests/upgrade/releases/NAME

The release runs twice under `signoff dev`, and writes one action of each kind in Avro and then in JSON.
"""

import argparse
import json
import os
import subprocess
import tarfile
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

from upgrade.dev_folder import FORMATS, DevFolder

from support.deployment import PEOPLE, secret_of
from support.model_server import Answer, ModelServer
from support.processes import Process, eventually
from support.target import CountingTarget

CENTURY = "36500d"  # every wait is this long, so that nothing in the fixture expires

SETTINGS = {
    "kafka": {"prefix": "signoff", "partitions": 2, "retention": CENTURY},
    **dict.fromkeys(("max_age", "start_within", "approval_ttl", "check_timeout"), CENTURY),
    "agents": {name: {"key": secret_of(name)} for name in ("sales-agent", "billing-agent")},
    "people": {
        name: {"token": secret_of(name), "roles": roles}
        for name, roles in (PEOPLE | {"accountant": ["billing"]}).items()
    },
    "reviewer": {"url": "${MODEL_URL}", "model": "test-model", "sample": 1}
    | dict.fromkeys(("timeout", "overdue", "probe_every"), CENTURY),
    "connectors": {
        "permits": {"kind": "permit", "actions": ["tool.*"], "timeout": CENTURY},
        "records": {
            "kind": "http",
            "actions": ["record.*"],
            "url": "${TARGET_URL}/actions",
            "read_url": "${TARGET_URL}/records/{target.id}",
            "undo": "reverse_diff",
        },
        "backend": {"kind": "http", "actions": ["*"], "url": "${TARGET_URL}/actions"},
    },
}

POLICY_FILE = "rules: [{id: from-the-file, level: forbidden}]\n"  # the published policy overrules it

PUBLISHED_POLICY = f"""\
timeout: {CENTURY}
rules:
  - {{id: routine, action: [note.add, credit.give, report.build, tool.run], level: L0}}
  - {{id: records, action: record.update, level: L1}}
  - {{id: drafts, action: draft.write, level: L2}}
  - {{id: refunds, action: refund.give, level: L3}}
  - {{id: payments, action: payment.make, level: L3, approvers: [approver, approver]}}
  - {{id: discounts, action: discount.give, level: L3, veto: {CENTURY}}}
  - {{id: wipes, action: disk.wipe, level: forbidden, safe_alternative: Archive it.}}
  - {{id: billing-team, agent: "billing-*", level: L0, approvers: [billing]}}
limits:
  - {{id: credit, action: credit.give, per: args.customer, sum: args.amount, max: 100, window: {CENTURY}}}
  - {{id: discount, action: discount.give, per: args.customer, max: 2, window: {CENTURY}}}
"""

# Each start writes these again: logs, the broker's ports, and two indexes that Kafka preallocates at 10 MB.
LEFT_OUT = ("LOG", "LOG.old.*", "broker.log", "server.properties", "port", "__cluster_metadata-0/*index")


def ok(response):
    assert response.status == 200, response.data
    return response.json()


def write_actions(gate, target, form):
    """One action of each kind. Returns what was sent and the action's id, by kind."""
    actions = {}

    def propose(kind, action_type, state, who="sales-agent", keyless=False, **fields):
        proposal = {"type": action_type, "args": {"customer": form, "amount": 100}, "labels": {"kind": kind}} | fields
        proposal |= {} if keyless else {"idempotency_key": f"{kind}-{form}"}
        action = gate.post(proposal, who, wait=0).json()
        actions[kind] = {"id": action["id"], "agent": who, "sent": proposal}
        eventually(lambda: gate.state(action) == state)
        return action

    def update(kind):
        target.edit(record := f"{kind}-{form}", Stage="Open")
        diff = {"Stage": {"from": "Open", "to": "Won"}}
        return propose(kind, "record.update", "executed", target={"id": record}, diff=diff, args={})

    text = {"text": "Grüße, 你好", "large": 2**53 - 1, "fraction": 0.1, "nested": [{"empty": None}]}
    propose("executed", "note.add", "executed", args=text, task={"id": form, "requested_by": "ann"})
    propose("blocked", "disk.wipe", "blocked")
    propose("failed", "note.add", "failed", args={"behave": "refuse once"})
    propose("in_doubt", "note.add", "in_doubt", args={"behave": "drop"})
    propose("billing", "invoice.void", "executed", who="billing-agent")
    ok(gate.decide(propose("approved", "refund.give", "human")))
    ok(gate.decide(propose("rejected", "refund.give", "human"), "reject", reason="Wrong customer."))
    ok(gate.act(propose("erased", "note.add", "executed", args={"text": "To be erased."}), "erase"))
    update("undoable")
    ok(gate.act(update("undone"), "undo?wait=60"))

    ok(gate.decide(propose("one_vote", "payment.make", "human")))
    propose("context", "refund.give", "human", context={"mail": f"The parcel came broken ({form})."})
    propose("veto", "discount.give", "veto")
    propose("halted", "report.build", "approved")
    propose("permit", "tool.run", "approved")
    propose("within_limit", "credit.give", "executed")
    propose("over_limit", "credit.give", "human")
    propose("keyless_executed", "note.add", "executed", keyless=True)
    propose("keyless_waiting", "refund.give", "human", keyless=True)

    propose("reviewed", "draft.write", "executed")
    propose("reviewed_too", "draft.write", "executed")
    propose("in_review", "draft.write", "reviewer", args={"slow": True}, context={"mail": f"Please answer ({form})."})
    return actions


def write_deployment(gate, target, run):
    actions = {}
    for form, judgement in zip(FORMATS, ("reject", "approve"), strict=True):  # the first sample is a miss
        gate.settings["kafka"]["format"] = form
        gate.save_settings()
        with run("dev", until="Ready"):
            if not actions:
                ok(gate.request("POST", "/v1/policies", "lead", {"text": PUBLISHED_POLICY}))
                ok(gate.request("POST", "/v1/halt", "lead", {"reason": "A drill."}))
                ok(gate.request("POST", "/v1/resume", "lead", {}))
                ok(gate.request("POST", "/v1/halt", "lead", {"type": "report.*", "reason": "The figures are wrong."}))
            actions[form] = write_actions(gate, target, form)
            ok(gate.judge_a_sample(judgement))
            conflict = actions[form]["executed"]["sent"] | {"args": {"text": "Other content."}}
            assert gate.post(conflict).status == 409  # and so a dead letter
            answers = gate.answers()
    return {"actions": actions, "answers": answers}


def pack(folder, archive):
    def without_owner(member):
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    with tarfile.open(archive, "w:xz", format=tarfile.GNU_FORMAT) as tar:
        for path in sorted(folder.rglob("*")):
            if path.is_file() and not any(map(path.match, LEFT_OUT)):
                assert os.fsencode(folder.parent) not in path.read_bytes(), f"{path} names this machine's folder"
                tar.add(path, path.relative_to(folder), filter=without_owner)


def make(signoff, fixture, folder, target, model):
    packed = threading.Event()
    model.answer = lambda asked: Answer(held_until=packed if asked.args.get("slow") else None)
    folder.mkdir()
    (folder / "signoff.yaml").write_text(settings := json.dumps(SETTINGS, indent=1))
    (folder / "policy.yaml").write_text(POLICY_FILE)
    gate = DevFolder(folder, target, model)

    @contextmanager
    def run(*arguments, until):
        process = Process(*arguments, log=folder / "process.log", command=[signoff])
        try:
            yield process.until_it_says(until)
        finally:
            process.stop()  # a clean stop, at which Kafka trims the files that it preallocated
            print(process.log.read_text())
            process.log.unlink()

    def lines(*arguments):
        return list(map(json.loads, subprocess.check_output([signoff, *arguments, "--json"], cwd=folder).splitlines()))

    reported = write_deployment(gate, target, run)
    with run("broker", "--port", gate.broker_port, until="is ready"):  # with no worker, the log stands still
        lines("audit", "verify", "--save", "checkpoint.json")
        reported |= {"envelopes": lines("audit", "export"), "dead_letters": lines("dead-letter", "list")}
    reported["target"] = {"calls": target.calls, "effects": target.effects, "records": target.records}

    (folder / "signoff.yaml").write_text(settings)  # again without this run's addresses
    fixture.mkdir(parents=True, exist_ok=True)
    pack(folder, fixture / "folder.tar.xz")
    packed.set()
    (fixture / "reported.json").write_text(as_lines(reported), encoding="utf-8")


def as_lines(reported):
    """JSON with one envelope on each line, so that it is short and can be searched."""

    def part(value):
        if isinstance(value, list):
            return "[\n" + ",\n".join(json.dumps(item, ensure_ascii=False) for item in value) + "\n]"
        return json.dumps(value, ensure_ascii=False)

    return "{\n" + ",\n".join(f'"{name}": {part(value)}' for name, value in reported.items()) + "\n}\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("signoff", type=Path, help="the release's `signoff` command")
    parser.add_argument("fixture", type=Path, help="the folder to write")
    arguments, target = parser.parse_args(), CountingTarget().start()
    with tempfile.TemporaryDirectory() as scratch, ModelServer() as model:
        make(arguments.signoff.absolute(), arguments.fixture, Path(scratch, "deployment"), target, model)
    target.stop()


if __name__ == "__main__":
    main()
