"""A veto window counts only the time in which a console showed the action."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

from signoff.schemas.serde.codec import ENVELOPE
from signoff.schemas.times import time_from_iso
from signoff.schemas.topics import Topic
from support.deployment import events
from support.processes import eventually

POLICY = {
    "rules": [
        {"action": "coupon.buy", "level": "L3", "veto": "2s"},
        {"action": "coupon.hurry", "level": "L3", "veto": "1s", "timeout": "1s"},
        {"action": "coupon.slow", "level": "L3", "veto": "4s"},
    ]
}


def audited(gate, action_type):
    envelopes = (ENVELOPE.decode(record.value) for record in gate.records(Topic.AUDIT))
    return max((each for each in envelopes if each.type == action_type), key=lambda each: each.version, default=None)


def moment(envelope, event):
    return next(time_from_iso(entry["at"]) for entry in envelope["history"] if entry["event"] == event)


def test_a_window_waits_for_a_console_and_a_late_veto_still_counts(deploy):
    gate = deploy(POLICY)
    worker = gate.start("gate", "executor")
    for action_type in ("coupon.buy", "coupon.hurry"):
        gate.produce_proposal({"type": action_type, "args": {"n": 1}})
    eventually(lambda: (hurried := audited(gate, "coupon.hurry")) and hurried.status == "expired")
    unseen = eventually(lambda: (each := audited(gate, "coupon.buy")).expires_at > each.history[0].at + 2000 and each)
    assert (unseen.status, unseen.window.left_ms) == ("pending_approval", 2000)

    console_started = time.time() * 1000
    gate.start("console")
    ran = gate.settled({"id": unseen.id})
    assert (ran["status"], ran["approvals"]) == ("executed", [])
    assert moment(ran, "veto_elapsed") >= console_started + 2000
    assert "veto_extended" in events(ran)

    def said(kind):
        messages = (json.loads(record.value) for record in gate.records(Topic.DECISIONS))
        return [message for message in messages if (message["type"], message["id"]) == (kind, action["id"])]

    # Scenario 17: the veto comes in the last second while the gate is down, and the window is full when it returns.
    action = gate.propose("coupon.slow", args={"n": 2})
    worker.kill()
    eventually(lambda: any(span["until"] - span["since"] >= 3000 for span in said("Shown")))
    with ThreadPoolExecutor() as pool:
        pool.submit(gate.decide, action, "reject", reason="Not now.")
        eventually(lambda: said("Vote") and any(span["until"] - span["since"] >= 4000 for span in said("Shown")))
        gate.start("gate", "executor")
    vetoed = gate.settled(action)
    assert (vetoed["status"], vetoed["reason"]) == ("rejected", "Not now.")
    assert "veto_elapsed" not in events(vetoed)
