"""Giving, listing and ending grants, over HTTP and with the commands."""

import json
import os
import pty
import subprocess
import uuid

import pytest

from signoff.schemas.times import time_from_iso
from support.deployment import secret_of
from support.processes import SIGNOFF, eventually, one_line_error

POLICY = """
rules:
  - {id: builds, action: job.build, level: L3, grantable: true}
  - {id: deploys, action: job.deploy, level: L3}
"""


@pytest.fixture(scope="module")
def gate(deploy_for_module):
    gate = deploy_for_module(POLICY)
    gate.start()
    return gate


@pytest.fixture
def task():
    return {"id": f"task-{uuid.uuid4().hex[:8]}"}


def grants_of(gate, task):
    return [each for each in gate.request("GET", "/v1/grants", "watcher").json()["items"] if each["task"] == task["id"]]


def test_a_proposal_with_no_wait_is_answered_once_memory_has_been_read(gate, task):
    assert gate.propose("job.build", wait=0, task=task)["waiting_for"] == "human"


def test_a_grant_is_given_used_listed_and_ended(gate, task):
    first, waiting = (gate.propose("job.build", task=task) for _ in range(2))
    assert gate.decide(first, who="second-clerk", grant={}).status == 200
    for action in (waiting, gate.propose("job.build", task=task)):
        used = gate.settled(action)
        assert (used["status"], used["grant"]["given_by"]) == ("executed", "second-clerk")

    [grant] = grants_of(gate, task)
    assert (grant["like"], grant["action_id"]) == (gate.envelope(first)["like"]["words"], first["id"])
    assert (grant["uses"], grant["uses_left"], grant["can_end"]) == (100, 98, False)
    assert time_from_iso(grant["expires_at"]) - time_from_iso(grant["given_at"]) == 3_600_000
    people = eventually(lambda: gate.request("GET", "/v1/figures", "watcher").json().get("people"))
    assert [each["decisions"] for each in people if "second-clerk" in each["name"]] == [1]

    ends = [gate.request("DELETE", f"/v1/grants/{grant['id']}", who).status for who in ("watcher", "clerk", "clerk")]
    assert (ends, grants_of(gate, task)) == ([403, 200, 404], [])
    assert gate.propose("job.build", task=task)["waiting_for"] == "human"


def test_a_grant_that_cannot_be_given_decides_nothing_and_says_why(gate, task):
    build, deploy = gate.propose("job.build", task=task), gate.propose("job.deploy", task=task)
    for action, body, said in [
        (build, {"grant": {"for": "soon"}}, "grant.for: should be a duration"),
        (build, {"grant": {"for": "0s"}}, "grant.for: should be more than 0 and at most 24h"),
        (build, {"grant": {"for": "2d"}}, "at most 24h"),
        (build, {"grant": {"uses": 0}}, "grant.uses"),
        (build, {"grant": {"uses": True}}, "grant.uses"),
        (build, {"grant": {"uses": 1001}}, "grant.uses"),
        (build, {"grant": {"times": 3}}, "grant.times: unknown field; there are for, uses"),
        (build, {"grant": True}, "grant: should be a JSON object"),
        (build, {"grant": {}, "decision": "reject"}, "only an approval"),
        (deploy, {"grant": {}}, "every rule that holds it must be `grantable`"),
        (gate.propose("job.build"), {"grant": {}}, "it has no task.id"),
    ]:
        response = gate.decide(action, **body)
        assert (response.status, said in response.json()["detail"]) == (422, True), response.data
        assert gate.envelope(action)["waiting_for"] == "human"


def at_a_terminal(gate, answer, *arguments):
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, answer + b"\n")
        env = os.environ | {"SIGNOFF_URL": gate.url, "SIGNOFF_TOKEN": secret_of("clerk")}
        return subprocess.run([SIGNOFF, *arguments], stdin=terminal, env=env, capture_output=True, text=True).stdout
    finally:
        os.close(keyboard), os.close(terminal)


def test_the_commands_show_the_like_before_it_is_allowed(gate, task):
    action = gate.envelope(gate.propose("job.build", task=task))
    approve = ("approve", action["id"], "--grant", "--for", "15m", "--uses", "3")
    shown = at_a_terminal(gate, b"", *approve)
    assert f"For 15m, and up to 3 times, no person will be asked about:\n  {action['like']['words']}" in shown
    assert grants_of(gate, task) == []

    at_a_terminal(gate, b"y", *approve)
    [grant] = grants_of(gate, task)
    assert time_from_iso(grant["expires_at"]) - time_from_iso(grant["given_at"]) == 900_000
    assert "3 of 3 uses left" in gate.command("grants", "list").stdout
    assert json.loads(gate.command("grants", "end", grant["id"], "--json").stdout)["ended_by"] == "lead"
    assert "no grant with this id" in one_line_error(gate.command("grants", "end", grant["id"]))
