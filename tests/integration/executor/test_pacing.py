"""Targets that are slow, busy or down."""

import time

from support.processes import eventually
from support.target import CountingTarget


def test_max_in_flight_holds_across_lanes_and_a_slow_target_holds_only_its_own(site):
    actions = site.many(24, "narrow.run", target="one for all, but no diff", args={"behave": "hang"})
    assert {action["id"][-1] for action in actions} == {"0", "1"}
    eventually(lambda: site.narrow.in_flight == 3)
    assert site.statuses(site.many(8, "plain.run")) == {"executed"}
    site.narrow.released.set()
    assert site.statuses(actions) == {"executed"}
    assert site.narrow.most_in_flight == 3


def test_a_target_that_is_down_holds_its_own_backlog_on_disk_and_then_gets_each_call_once(site):
    actions = site.many(150, "away.run", args={"text": "word " * 20_000})  # several chunks in each lane
    assert site.statuses(site.many(8, "plain.run")) == {"executed"}
    assert len(site.search("type=away.run&status=approved&limit=200")) == 150
    site.away.start()
    try:
        assert site.statuses(actions) == {"executed"}
        assert site.away.calls == {action["id"]: 1 for action in actions}
    finally:
        site.away.stop()


def test_retry_after_is_waited_out_even_where_keys_are_not_honoured(site):
    action = site.propose("busy.run", args={"behave": "busy once"})
    first, second = site.crm.called_at[action["id"]]
    assert (action["status"], site.crm.effects[action["id"]]) == ("executed", 1)
    assert second - first > 0.99


def test_the_rate_is_shared_by_the_lanes(site):
    site.operate("halt", connector="paced")
    actions = site.many(16, "paced.run")
    resumed_at = time.time()
    site.operate("resume", connector="paced")
    assert site.statuses(actions) == {"executed"}
    assert max(site.crm.called_at[action["id"]][0] for action in actions) - resumed_at > 1.4


def test_a_lost_call_is_repeated_only_for_as_long_as_the_target_honours_its_key(site, monkeypatch):
    monkeypatch.setattr(site.careful, "forgets_keys", True)  # so every answer is a 500
    action = site.propose("brief.run", args={"behave": "crash"})
    assert (action["status"], "HTTP 500" in action["reason"]) == ("in_doubt", True)
    assert {call.headers["Idempotency-Key"] for call in site.careful.received} == {action["id"]}
    assert 1 <= site.careful.calls[action["id"]] <= 12  # two seconds of back-off


def test_actions_that_keep_failing_leave_their_slots_to_the_others(deploy):
    target = CountingTarget(honours_keys=True).start()
    target.forgets_keys = True  # so every repeat fails too
    gate = deploy({"rules": [{"id": "all", "action": "*", "level": "L1"}]}, {"shop": target.connector(max_in_flight=2)})
    process = gate.start()
    failing = [gate.propose("refund", wait=0, args={"behave": "crash"}) for _ in range(4)]
    eventually(lambda: all(target.calls[action["id"]] > 1 for action in failing))
    assert gate.propose("refund", args={"amount": 1})["status"] == "executed"
    assert {gate.envelope(action)["status"] for action in failing} == {"approved"}
    assert "connector shop backs off" in process.log.read_text()
    target.stop()


def test_what_cannot_start_in_time_expires_and_says_why(deploy):
    down = CountingTarget()
    connectors = {"down": down.record_connector(actions=["down"]), "held": {"kind": "none", "actions": ["held"]}}
    connectors["tool"] = {"kind": "permit", "actions": ["tool"]}
    policy = {
        "rules": [
            {"id": "all", "action": "*", "level": "L1"},
            {"id": "a", "action": "*", "when": "has(args.ask)", "level": "L3"},
        ]
    }
    gate = deploy(policy, connectors, start_within="4s", check_timeout="2s")
    gate.start()
    gate.request("POST", "/v1/halt", "lead", {"type": "held"})
    reasons = {"down": "cannot be reached", "held": "type held was halted", "tool": "did not claim it in time"}
    actions = {name: gate.propose(name, args={"n": 1}, wait=0) for name in reasons}
    unchecked = gate.propose("down", args={"ask": 1}, target={"id": "1"}, diff={"owner": {"to": "B"}})
    assert (unchecked["waiting_for"], "preflight check did not answer" in unchecked["reason"]) == ("human", True)
    for name, reason in reasons.items():
        envelope = gate.settled(actions[name])
        assert (envelope["status"], reason in envelope["reason"]) == ("expired", True), envelope["reason"]
