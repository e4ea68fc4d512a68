"""A caller that waits for an ordinary action is answered from `audit`, with no record on `replies`."""

import shutil

import pytest

from signoff.schemas.topics import Topic

POLICY = "rules: [{id: note, action: note, level: L1}]"


@pytest.fixture(scope="module")
def gate(deploy_for_module):
    gate = deploy_for_module(POLICY, kafka={"partitions": 1})
    gate.worker, _ = gate.start("gate", "executor"), gate.start("console")
    return gate


def answered_on_audit(gate, **options):
    """The outcome of a new action that had no reply. A console that lags asks for one, so it may take a few."""
    for _ in range(20):
        outcome = gate.propose("note", **options)
        if not any(outcome["id"].encode() in record.value for record in gate.records(Topic.REPLIES)):
            return outcome
    pytest.fail("every action had a reply")


def test_its_outcome_is_the_one_that_a_reply_leads_to(gate):
    outcome = answered_on_audit(gate)
    assert (outcome["status"], outcome["replayed"]) == ("executed", False)
    assert gate.propose("note", idempotency_key=outcome["idempotency_key"]) == outcome | {"replayed": True}


def test_when_its_time_is_up_it_hears_that_the_action_is_approved_and_the_gate_restores_it(gate):
    assert gate.request("POST", "/v1/halt", "lead", {"type": "note"}).status == 200
    outcome = answered_on_audit(gate, wait=0.05)
    assert (outcome["status"], outcome["risk_level"]) == ("approved", "L1")
    gate.worker.stop()
    shutil.rmtree(gate.config.data_dir / "lanes")
    gate.start("gate", "executor")
    assert gate.request("POST", "/v1/resume", "lead", {"type": "note"}).status == 200
    assert gate.settled(outcome)["status"] == "executed"
