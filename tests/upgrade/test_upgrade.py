"""Today's code opens a deployment that a release wrote, and carries on. make_fixture.py says what is in it.

The target starts with the calls that the release made, so each count here is of both versions together.
"""

import copy
import json
import tarfile
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
from upgrade.dev_folder import FORMATS, DevFolder

from support.deployment import events
from support.model_server import Answer, ModelServer
from support.processes import Process, eventually
from support.target import CountingTarget

RELEASES = sorted(Path(__file__).with_name("releases").iterdir())
ROLES = ("gate", "executor", "reviewer", "console")


class Dev(DevFolder):
    """`signoff dev` on the folder as it is."""

    def start_workers(self):
        self.workers = [Process("dev", log=self.directory / f"{len(self.processes)}-dev.log")]
        self.processes += self.workers
        self.workers[0].until_it_says("Ready")


class OwnKafka(DevFolder):
    """Only Kafka's data and the signing key are kept. Each role has a process of its own, and starts with no store."""

    def start_workers(self):
        if not self.processes:
            self._start_broker()
        self.empty_the_disk()
        lines(self, "topics", "create")
        self.workers = [self.start(role, ready=False) for role in ROLES]
        for worker in self.workers:
            worker.until_it_says("Ready")

    def _start_broker(self):
        self.settings["signing_key"] = (self.config.data_dir / "signing-key").read_text()
        self.settings["kafka"]["bootstrap"] = f"127.0.0.1:{self.broker_port}"
        self.save_settings()
        data = self.kafka_folder.rename(self.directory / "kafka")
        broker = Process("broker", "--dir", data, "--port", self.broker_port, log=self.directory / "broker.log")
        self.processes.append(broker)
        broker.until_it_says("is ready")


@pytest.fixture(scope="module", params=RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def reported(release):
    return json.loads((release / "reported.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module", params=[Dev, OwnKafka], ids=["dev", "own-kafka"])
def gate(request, release, reported, tmp_path_factory):
    """`gate.opened` is what it reported before any test changed it."""
    directory = tmp_path_factory.mktemp("upgrade")
    with tarfile.open(release / "folder.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    with ExitStack() as stack:
        stack.callback((target := CountingTarget().start()).stop)
        for name, values in copy.deepcopy(reported["target"]).items():
            getattr(target, name).update(values)
        model, may_answer = stack.enter_context(ModelServer()), threading.Event()
        model.answer = lambda asked: Answer(held_until=may_answer if asked.args.get("slow") else None)
        stack.callback(may_answer.set)

        gate = request.param(directory, target, model)
        gate.target, gate.model, gate.model_may_answer = target, model, may_answer
        stack.callback(lambda: print(gate.logs()))  # shown if a test failed
        stack.callback(gate.kill_all)
        gate.start_workers()
        gate.opened = {
            "exported": lines(gate, "audit", "export"),
            "listed": gate.search("limit=1000"),
            "dead_letters": lines(gate, "dead-letter", "list"),
            "answers": gate.answers(),
            "calls": dict(target.calls),
        }
        yield gate


@pytest.fixture(params=FORMATS)
def old(request, reported):
    """The actions that the release wrote in one format, by kind: each envelope, and the proposal that was `sent`."""
    envelopes = by_id(reported["envelopes"])
    return {kind: envelopes[action["id"]] | action for kind, action in reported["actions"][request.param].items()}


def lines(gate, *arguments):
    done = gate.command(*arguments, "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def by_id(envelopes):
    return {envelope["id"]: envelope for envelope in envelopes}


def known_to(old, new):
    """`new` without the fields that `old` does not have, at any depth."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: known_to(old[name], new[name]) for name in old if name in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(known_to, old, new))
    return new


def assert_kept(old, new):
    new = known_to(old, new) | {"format_version": old["format_version"]}  # it rises when a field is added
    if old["waiting_for"]:  # it may have been written again
        assert new["version"] >= old["version"]
        new["version"] = old["version"]
    if old["waiting_for"] == "veto":  # its window goes on as soon as a console shows it
        assert 0 <= old["window"]["left_ms"] - new["window"]["left_ms"] < 600_000  # the time between is not counted
        assert set(events(new)[len(old["history"]) :]) <= {"veto_extended"}
        new["history"], new["expires_at"] = new["history"][: len(old["history"])], old["expires_at"]
        new["window"] |= {name: old["window"][name] for name in ("left_ms", "counted_until")}
    assert new == old


def assert_ran_once(gate, action, calls=1):
    assert gate.settled(action)["status"] == "executed"
    assert (gate.target.calls[action["id"]], gate.target.effects[action["id"]]) == (calls, 1)


def propose_like(gate, action, **changes):
    """The same proposal under a new key."""
    fields = {name: value for name, value in action["sent"].items() if name not in ("type", "idempotency_key")}
    return gate.propose(action["type"], action["agent"], **fields | changes)


def test_the_log_keeps_every_envelope_field_by_field(gate, reported):
    found = by_id(gate.opened["exported"])
    for envelope in reported["envelopes"]:
        assert_kept(envelope, found.pop(envelope["id"]))
    assert {envelope["type"] for envelope in found.values()} == {"signoff.adopt"}


def test_the_console_lists_every_action_field_by_field(gate, reported):
    found = by_id(gate.opened["listed"])
    for envelope in reported["envelopes"]:
        if not envelope["type"].startswith("signoff."):  # halts and publications are only in the log
            assert_kept(envelope, found.pop(envelope["id"]))
    assert not found


@pytest.mark.parametrize("part", ["answers", "dead_letters"])
def test_halts_policies_judgements_the_queue_and_dead_letters_are_kept(gate, reported, part):
    assert known_to(reported[part], gate.opened[part]) == reported[part]


def test_opening_it_makes_no_call(gate, reported):
    assert gate.opened["calls"] == reported["target"]["calls"]


def test_an_old_key_gets_its_old_outcome(gate, old):
    for kind in ("executed", "blocked", "billing", "approved", "rejected", "erased", "undone", "reviewed"):
        action = old[kind]
        outcome = gate.post(action["sent"], action["agent"]).json()
        assert outcome["replayed"], kind
        assert all(outcome[name] == action[name] for name in ("id", "digest", "status", "result")), kind
    assert gate.post(old["executed"]["sent"] | {"args": {"text": "Other content."}}).status == 409


def test_a_keyless_proposal_joins_the_one_that_waits(gate, old):
    action = old["keyless_waiting"]
    assert gate.post(action["sent"]).json()["id"] == action["id"]
    assert gate.decide(action).status == 200
    assert_ran_once(gate, action)


def test_a_keyless_proposal_that_needs_nobody_is_a_new_action(gate, old):
    action = old["keyless_executed"]
    again = gate.post(action["sent"]).json()
    assert again["id"] != action["id"]
    assert_ran_once(gate, again)
    assert_ran_once(gate, action)


def test_an_old_vote_counts_and_takes_one_seat(gate, old):
    action = old["one_vote"]
    gate.decide(action, who="clerk")
    assert gate.state(action) == "human"
    assert gate.decide(action, who="second-clerk").status == 200
    assert_ran_once(gate, action)
    assert [approval["approver"] for approval in gate.envelope(action)["approvals"]] == ["clerk", "second-clerk"]


def test_a_waiting_action_still_shows_its_context(gate, old):
    action = old["context"]
    assert action["sent"]["context"]["mail"] in gate.get(f"/v1/cards/{action['id']}")["context"]
    assert gate.decide(action).status == 200
    assert_ran_once(gate, action)


def test_an_action_in_a_veto_window_stays_charged_once(gate, old):
    action = old["veto"]
    assert gate.decide(action).status == 200
    assert_ran_once(gate, action)
    assert [propose_like(gate, action)["waiting_for"] for _ in range(2)] == ["veto", "human"]  # the limit is 2


def test_a_spent_limit_stays_spent(gate, old):
    action = old["over_limit"]
    args = action["sent"]["args"]
    assert propose_like(gate, action, args=args | {"amount": 1})["waiting_for"] == "human"
    assert_ran_once(gate, propose_like(gate, action, args=args | {"customer": f"not {args['customer']}"}))
    assert gate.decide(action).status == 200
    assert_ran_once(gate, action)


def test_a_halt_holds_until_it_is_resumed(gate, reported):
    held = [actions["halted"] for actions in reported["actions"].values()]
    held.append(gate.propose("report.build", wait=0, args={"month": "May"}))
    eventually(lambda: gate.state(held[-1]) == "approved")
    assert_ran_once(gate, gate.propose("note.add", args={"text": "Not halted."}))
    assert [(gate.state(action), gate.target.calls[action["id"]]) for action in held] == [("approved", 0)] * 3
    assert gate.request("POST", "/v1/resume", "lead", {"type": "report.*"}).status == 200
    for action in held:
        assert_ran_once(gate, action)


def test_an_action_in_doubt_is_resolved_with_no_second_call(gate, old):
    action = old["in_doubt"]
    assert gate.post(action["sent"]).json()["status"] == "in_doubt"
    assert gate.act(action, "resolve", status="executed").status == 200
    assert_ran_once(gate, action)


def test_a_failed_action_is_retried(gate, old):
    action = old["failed"]
    assert gate.act(action, "retry").status in (200, 202)
    assert_ran_once(gate, action, calls=2)  # the target refused the release's call


def test_a_permit_is_claimed_once(gate, old):
    action = old["permit"]
    assert [gate.act(action, "claim", "sales-agent").status for _ in range(2)] == [200, 409]
    assert gate.act(action, "result", "sales-agent", status="executed").status == 200
    assert gate.state(action) == "executed"


def test_an_action_is_undone_once(gate, old):
    action = old["undoable"]
    record = gate.target.records[action["sent"]["target"]["id"]]
    assert record == {"Stage": "Won"}
    assert gate.act(action, "undo?wait=60").status == 200
    for undone in (action, old["undone"]):
        gate.act(undone, "undo?wait=60")
        assert (gate.state(undone), gate.target.calls[undone["id"]]) == ("undone", 2)
    assert record == {"Stage": "Open"}


def test_an_old_action_can_be_erased(gate, old):
    action = old["within_limit"]
    assert gate.act(action, "erase").status == 200
    stub = gate.envelope(action)
    assert stub["erased"] and stub["digest"] == action["digest"] and "amount" not in json.dumps(stub["proposal"])


def test_the_reviewer_finishes_what_it_was_asked_with_its_context(gate, old):
    action = old["in_review"]
    gate.model_may_answer.set()
    assert_ran_once(gate, action)
    assert any(action["sent"]["context"]["mail"] in asked.user for asked in gate.model.asked)


def test_a_new_judgement_adds_to_the_old_ones(gate):
    def misses():
        rates = [reviewer["miss"] for reviewer in gate.get("/v1/figures")["reviewers"]]
        return sum(rate["count"] for rate in rates), sum(rate["of"] for rate in rates)

    assert misses() == (1, 2)
    assert_ran_once(gate, gate.propose("draft.write", args={"text": "A new sample."}))
    # An old sample that nobody judged is dropped after seven days, and may go while it is being judged.
    eventually(lambda: gate.judge_a_sample("approve").status == 200)
    assert misses() == (1, 3)


def test_the_published_policy_is_still_in_force(gate, old):
    action = gate.envelope(propose_like(gate, old["executed"]))
    assert (action["status"], action["policy_version"]) == ("executed", old["executed"]["policy_version"])


def test_a_published_rule_that_names_approvers_at_l0_now_asks_them(gate, old):
    preview = gate.request("POST", "/v1/preview?agent=billing-agent", "lead", old["billing"]["sent"])
    assert (preview.status, preview.json()["risk_level"]) == (200, "L3")
    action = propose_like(gate, old["billing"])
    assert action["waiting_for"] == "human"
    assert gate.decide(action, who="clerk").status == 403
    assert gate.decide(action, who="accountant").status == 200
    assert_ran_once(gate, action)


def test_the_log_verifies_against_the_old_checkpoint(gate):
    reports = lines(gate, "audit", "verify", "--checkpoint", "checkpoint.json")
    assert [report["intact"] for report in reports] == [True, True]


def test_it_starts_again_on_what_both_versions_wrote(gate, reported):
    before = gate.answers()
    for worker in gate.workers:
        assert worker.stop() == 0
    gate.start_workers()
    assert gate.answers() == before
    for actions in reported["actions"].values():
        assert gate.post(actions["executed"]["sent"]).json()["replayed"]
        assert gate.propose("credit.give", args=actions["over_limit"]["sent"]["args"])["waiting_for"] == "human"
    assert_ran_once(gate, gate.propose("credit.give", args={"customer": "after the restart", "amount": 1}))
    adoptions = lines(gate, "audit", "search", "--type", "signoff.adopt")
    assert by_id(adoptions).keys() <= by_id(gate.opened["exported"]).keys()  # it is not adopted again


def test_no_action_that_had_ended_was_called_again(gate, reported):
    """It comes last, so that a call which a replay or the start had caused would have arrived."""
    calls = reported["target"]["calls"]
    for actions in reported["actions"].values():
        carried_on = {actions[kind]["id"] for kind in ("failed", "undoable")}
        ended = [action["id"] for action in actions.values() if action["id"] in calls.keys() - carried_on]
        never_run = [actions[kind]["id"] for kind in ("blocked", "rejected", "permit")]
        assert {each: gate.target.calls[each] for each in ended} == {each: calls[each] for each in ended}
        assert not any(gate.target.calls[each] for each in never_run)
