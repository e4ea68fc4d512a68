"""Preflight, the recheck, and retry."""

import pytest

from support.deployment import events
from support.processes import eventually


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"record": "missing"}, "the record does not exist"),
        ({"field": "ownr"}, "has no field ownr"),
        ({"new": "Nonsense"}, "not an allowed value"),
        ({"old": "Z"}, 'holds "A", not "Z"'),
        ({"task": {"requested_by": "outsider"}}, "may not write"),
    ],
)
def test_preflight_blocks_what_could_not_work_before_a_person_sees_it(site, change, advice):
    site.crm.locked_out.add("outsider")
    action = site.write(**{"record": site.record(owner="A"), "old": "A", "new": "B"} | change, action_type="crm.ask")
    assert action["status"] == "blocked"
    assert advice in action["reason"]
    assert "waiting_for_human" not in events(site.envelope(action))
    assert not site.crm.calls[action["id"]]


def test_what_preflight_read_is_shown_and_becomes_the_inverse(site):
    record = site.record(owner="A")
    action = site.propose("crm.ask", target={"id": record}, diff={"owner": {"to": "B"}})
    assert site.envelope(action)["observed"] == {"owner": "A"}
    site.decide(action)
    inverse = site.settled(action)["inverse"]
    assert inverse == {"change": {"diff": {"owner": {"from": "B", "to": "A"}}}, "source": "target"}
    assert site.crm.records[record] == {"owner": "B"}


@pytest.mark.parametrize("change", [{"from": "A", "to": "B"}, {"to": "B"}])
def test_a_record_that_changed_while_the_action_waited_makes_it_stale(site, change):
    record = site.record(owner="A")
    action = site.propose("crm.ask", target={"id": record}, diff={"owner": change})
    site.crm.edit(record, owner="C")
    site.decide(action)
    assert site.settled(action)["status"] == "stale"
    assert site.crm.records[record] == {"owner": "C"}


def test_rights_withdrawn_while_it_waited_make_it_stale(site):
    action = site.write(site.record(owner="A"), "A", "B", "crm.ask", task={"requested_by": "leaver"})
    site.crm.locked_out.add("leaver")
    site.decide(action)
    assert site.settled(action)["status"] == "stale"
    assert not site.crm.calls[action["id"]]


def test_a_policy_published_while_it_waited_blocks_it(site):
    action = site.propose("plain.wire.ask")
    site.forbid("plain.wire.*")
    site.decide(action)
    envelope = site.settled(action)
    assert (envelope["status"], site.crm.calls[action["id"]]) == ("blocked", 0)
    assert "now forbids it" in envelope["reason"]


def test_a_policy_published_while_it_waits_for_its_turn_blocks_it(site):
    actions = site.many(12, "trickle.late.run")
    site.forbid("trickle.late.*")
    assert any("now forbids it" in site.settled(action)["reason"] for action in actions)
    for action in actions:
        assert site.crm.calls[action["id"]] == (site.settled(action)["status"] == "executed")


def test_a_policy_published_during_the_recheck_blocks_it(site):
    action = site.propose("crm.slow.run", args={"behave": "hang in check"}, wait=0)
    eventually(lambda: action["id"] in site.crm.checks_held)
    site.forbid("crm.slow.*")
    site.crm.checks_released.set()
    assert (site.settled(action)["status"], site.crm.calls[action["id"]]) == ("blocked", 0)


def test_of_rival_writes_to_one_record_one_wins_though_the_target_has_no_conditional_write(site, monkeypatch):
    monkeypatch.setattr(site.crm, "conditional", False)
    record = site.record(owner="A")
    site.operate("halt", connector="crm")
    actions = [site.write(record, "A", f"rival {number}", wait=0) for number in range(10)]
    site.operate("resume", connector="crm")
    assert sorted(site.settled(action)["status"] for action in actions) == ["executed"] + 9 * ["stale"]
    assert sum(site.crm.effects[action["id"]] for action in actions) == 1


def test_retry_runs_a_failed_action_again_under_a_new_key(site):
    action = site.propose("plain.run", args={"behave": "refuse once"})
    assert action["status"] == "failed"
    site.lines("retry", action["id"])
    assert site.settled(action)["status"] == "executed"
    keys = [call.headers["Idempotency-Key"] for call in site.crm.received if call.body["id"] == action["id"]]
    assert len(set(keys)) == 2
    assert site.act(action, "retry").status == 409


def test_a_retry_is_approved_afresh(site):
    action = site.propose("plain.ask", args={"behave": "refuse once"})
    site.decide(action)
    assert site.settled(action)["status"] == "failed"
    assert site.act(action, "retry").json()["waiting_for"] == "human"
    assert site.envelope(action)["approvals"] == []
