"""Grants and marks on two gates, and across a crash that takes the disks."""

from concurrent.futures import ThreadPoolExecutor

import pytest

POLICY = """
rules:
  - {id: edits, action: page.edit, level: L3, grantable: true}
  - {id: mail, action: mail.read, level: L0, marks: seen}
  - {id: posts, action: post, level: L1}
  - {id: after-mail, action: post, when: "'seen' in marks", level: L3}
"""


@pytest.fixture(scope="module")
def gate(deploy_for_module):
    deployment = deploy_for_module(POLICY)
    deployment.start()
    deployment.start("gate")
    return deployment


def act(gate, action_type, task):
    """How it stands once it has ended or has come to people."""
    action = gate.propose(action_type, wait=0, target="x", task={"id": task})
    while (envelope := gate.envelope(action, wait=1))["waiting_for"] != "human" and envelope["expires_at"]:
        pass
    return envelope


def grant(gate, task, uses):
    assert gate.decide(act(gate, "page.edit", task), grant={"uses": uses}).status == 200


def test_20_parallel_actions_never_use_more_than_a_grants_count(gate):
    grant(gate, "parallel", uses=7)
    with ThreadPoolExecutor(20) as pool:
        actions = list(pool.map(lambda _: act(gate, "page.edit", "parallel"), range(20)))
    assert sorted(each["grant"]["use"] for each in actions if each["status"] == "executed") == [*range(1, 8)]
    assert sum(each["waiting_for"] == "human" for each in actions) == 13
    assert len({each["id"].rpartition("_")[2] for each in actions}) == 2  # on both partitions


def test_a_mark_and_a_grants_count_survive_a_crash_and_a_lost_disk(gate):
    grant(gate, "crash", uses=2)
    assert act(gate, "page.edit", "crash")["status"] == "executed"
    read = act(gate, "mail.read", "crash")
    gate.kill_all()
    gate.empty_the_disk()
    gate.start()
    assert act(gate, "post", "another")["status"] == "executed"
    held = act(gate, "post", "crash")
    assert (held["waiting_for"], [mark["action_id"] for mark in held["caused_by"]]) == ("human", [read["id"]])
    assert [act(gate, "page.edit", "crash")["status"] for _ in range(2)] == ["executed", "pending_approval"]
