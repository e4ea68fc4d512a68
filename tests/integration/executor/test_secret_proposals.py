"""A secret that a rule lets through reaches its target, and is on no topic, disk or screen."""

import json
import uuid

import pytest

from signoff.schemas.proposal import proposal_from
from signoff.schemas.serde.codec import ENVELOPE
from signoff.schemas.signing import new_key
from signoff.schemas.topics import Topic
from support.deployment import AGENTS, events, secret_of
from support.processes import eventually

TOKEN, PASSWORD = "ghp_" + "Zx81Qm47Lp02Vb65Nc39Kd70Hs14Tr58Wy23", "plum-Tree-7"
ARGS = {"login": {"user": "ada", "password": PASSWORD}, "note": f"Use {TOKEN} to log in."}
SHOWN = {"login": {"user": "ada", "password": "[masked]"}, "note": "Use [masked] to log in."}
RULES = [
    {"id": "runs", "action": "*.run", "level": "L1", "overrides": "builtin.secret"},
    {"id": "asks", "action": "*.ask", "level": "L3", "overrides": "builtin.secret"},
    {"id": "reviewed", "action": "tool.review", "level": "L1"},
    {"id": "guarded", "action": "plain.guarded", "level": "L3", "approvers": ["manager"]},
    {"id": "odd", "action": "plain.run", "when": "!args.note.contains('ghp_')", "level": "L3"},
]


def started(deploy, target, **settings):
    connectors = {
        "crm": target.record_connector(actions=["crm.*"]),
        "tool": {"kind": "permit", "actions": ["tool.*"]},
        "plain": target.connector(actions=["plain.*"]),
    }
    gate = deploy({"rules": RULES}, connectors, **settings)
    gate.start()
    return gate


@pytest.fixture(scope="module")
def gate(deploy_for_module, target):
    agents = {name: {"key": secret_of(name), "observe": name == "other-agent"} for name in AGENTS}
    return started(deploy_for_module, target, agents=agents)


def leaks(gate, *actions):
    places = {topic: repr(gate.records(topic)) for topic in Topic} | {"logs": gate.logs()}
    places |= {file: repr(file.read_bytes()) for file in gate.config.data_dir.rglob("*") if file.is_file()}
    paths = ["/v1/actions", "/v1/cards", "/v1/queue"]
    paths += [f"/v1/{kind}/{action['id']}" for action in actions for kind in ("actions", "cards")]
    places |= {path: gate.request("GET", path, "lead").data.decode() for path in paths}
    return [place for place, text in places.items() if TOKEN in text or PASSWORD in text]


def sent(target, action):
    """The bodies of its calls."""
    return [each.body for each in target.received if each.body["id"] == action["id"]]


def edit(gate, action, **changes):
    return gate.act(action, "edit", "clerk", digest=action["digest"], **changes)


def test_it_runs_under_its_true_digest_and_its_key_replays(gate, target):
    key = uuid.uuid4().hex
    action = gate.propose("plain.run", args=ARGS, idempotency_key=key)
    assert action["status"] == "executed" and [call["args"] for call in sent(target, action)] == [ARGS]
    assert action["digest"] == proposal_from({"type": "plain.run", "args": ARGS}).digest
    assert gate.propose("plain.run", args=ARGS, idempotency_key=key)["replayed"]
    assert gate.post({"type": "plain.run", "args": SHOWN, "idempotency_key": key}).status == 409
    observed = gate.propose("plain.run", "other-agent", args=ARGS)
    assert observed["status"] == "observed" and leaks(gate, action, observed) == []

    exported = gate.command("audit", "export").stdout
    assert json.loads(next(line for line in exported.splitlines() if action["id"] in line))["proposal"]["args"] == SHOWN
    assert TOKEN not in exported + gate.command("audit", "export", "--format", "csv").stdout
    assert json.loads(gate.command("policy", "backtest", "--json").stdout.splitlines()[-1])["changed"] == 0


def test_it_is_preflighted_written_previewed_and_undone(gate, target):
    target.edit(record := uuid.uuid4().hex, password="old-Tree-1", api_token=None)
    diff = {"password": {"from": "old-Tree-1", "to": PASSWORD}, "api_token": {"to": TOKEN}}
    action = gate.propose("crm.ask", target={"id": record}, diff=diff)
    gate.decide(action)
    assert gate.settled(action)["status"] == "executed"
    assert target.records[record] == {"password": PASSWORD, "api_token": TOKEN}
    [step] = gate.request("POST", "/v1/undo/preview", "lead", {"id": action["id"]}).json()["items"]
    assert step["outlook"] == "reversible" and gate.act(action, "undo").status == 200
    assert target.records[record] == {"password": "old-Tree-1", "api_token": None} and leaks(gate, action) == []


def test_an_edit_keeps_what_it_leaves_masked(gate, target):
    action = gate.propose("plain.ask", args=ARGS)
    refused = edit(gate, action, args={"note": "Never use [masked]."})
    assert refused.status == 422 and "args.note" in refused.json()["detail"]
    assert edit(gate, action, args={"login": SHOWN["login"] | {"user": "bo"}}).status == 200
    assert [each["field"] for each in gate.settled(action)["edits"]] == ["args.login.user"]
    assert sent(target, action)[0]["args"] == ARGS | {"login": {"user": "bo", "password": PASSWORD}}
    assert leaks(gate, action) == []


def test_a_guessed_secret_is_reviewed_revealed_on_record_edited_and_claimed(gate):
    command = f"PGPASSWORD={PASSWORD} psql -c 'select 1'"
    action = gate.propose("tool.review", args={"command": command})
    assert (action["risk_level"], action["waiting_for"]) == ("L2", "human")
    assert gate.act(action, "reveal", "sales-agent").status == 403
    assert gate.act(action, "reveal", "clerk", digest="0" * 64).status == 409
    revealed = gate.act(action, "reveal", "clerk", reason="Which database?").json()
    assert (revealed["proposal"]["args"], revealed["fields"]) == ({"command": command}, [["args.command", command]])
    entry = gate.envelope(action)["history"][-1]
    assert (entry["event"], entry["actor"], entry["reason"]) == ("revealed", "clerk", "Which database?")

    assert edit(gate, action, args={"command": "PGPASSWORD=[masked] psql -c 'select 2'"}).status == 200
    claimed = gate.act(action, "claim", "sales-agent").json()
    assert claimed["proposal"]["args"] == {"command": command.replace("select 1", "select 2")}
    assert leaks(gate, action) == []


def test_only_who_may_approve_can_reveal_and_a_blocked_action_keeps_nothing(gate):
    action = gate.propose("plain.guarded", args={"password": PASSWORD})
    refused = gate.act(action, "reveal", "clerk")
    assert refused.status == 403 and PASSWORD not in refused.data.decode()
    assert events(gate.envelope(action))[-1] == "refused"
    assert gate.act(gate.propose("tool.review", args=ARGS), "reveal", "clerk").status == 409


def test_a_permit_gets_it_at_each_claim_and_cannot_report_it_back(gate):
    action = gate.propose("tool.run", args=ARGS)
    for status in ("failed", "executed"):
        assert gate.act(action, "claim", "sales-agent").json()["proposal"]["args"] == ARGS
        said = f"tried {PASSWORD}"
        assert gate.act(action, "result", "sales-agent", status=status, result=said, reason=said).status == 200
        if status == "failed":
            assert gate.act(action, "retry", "sales-agent").status == 200
    assert gate.envelope(action)["result"] == "tried [secret]" and leaks(gate, action) == []


def test_ciphertext_that_an_agent_copies_stays_ciphertext(gate, target):
    first = gate.propose("plain.ask", args=ARGS)
    [*_, last] = (each for each in gate.records(Topic.AUDIT) if each.key == first["id"].encode())
    copied = ENVELOPE.decode(last.value).encrypted_proposal
    args = ARGS | {"encrypted_proposal": copied, "inline": f"[encrypted:{copied}]"}
    assert sent(target, gate.propose("plain.run", args=args))[0]["args"] == args


def test_it_is_judged_again_as_it_is_and_outlives_the_old_key(deploy, target):
    gate = started(deploy, target, kafka={"format": "json", "partitions": 1})
    kept, stopped = (gate.propose(name, args=ARGS) for name in ("plain.ask", "tool.ask"))
    tighter = [RULES[1] | {"action": "plain.ask"}, {"id": "tools", "action": "tool.ask", "level": "L3"}]
    assert gate.request("POST", "/v1/policies", "lead", {"text": json.dumps({"rules": tighter})}).status == 200
    assert gate.settled(stopped)["rules"][0] == "builtin.secret"

    def restart(*keys):
        gate.processes[-1].stop()
        gate.settings["signing_key"] = keys
        gate.save_settings()
        gate.start()

    restart(new := new_key(), gate.settings["signing_key"])
    version = gate.envelope(kept)["version"]
    assert gate.command("audit", "reseal", "--reason", "Dropping the old key.").returncode == 0
    eventually(lambda: gate.envelope(kept)["version"] > version and gate.command("audit", "verify").returncode == 0)
    restart(new)
    gate.decide(kept)
    assert events(gate.settled(kept))[-1] == "executed" and sent(target, kept)[0]["args"] == ARGS
    assert leaks(gate, kept, stopped) == []
