"""Records that come late, come twice, or cannot be read."""

import pytest

from signoff.processors.gate.intake import JOIN_WITHIN_MS
from signoff.processors.gate.unreadable import Unreadable
from signoff.schemas.errors import UserError
from signoff.schemas.messages import Vote
from support.simulated_gate import SimulatedGate

POLICY = """
rules:
  - {action: read, level: L0}
  - {action: note, level: L1}
  - {action: deploy, level: L3, timeout: 1m}
  - {action: publish, level: L3, veto: 1h}
"""


@pytest.fixture
def gate():
    return SimulatedGate(POLICY)


def call(gate, action_type, request_id):
    arrival = gate.arrival({"type": action_type, "target": "x"})
    arrival.request_id = request_id
    return gate.step(arrival).replies[0].outcome


def test_replays_push_no_refused_vote_out_of_the_history(gate):
    action = [gate.propose("deploy", target="x", idempotency_key="k") for _ in range(200)][-1].outcome
    gate.vote(action, person="intruder", roles=["auditor"])
    assert (gate.get(action.id).history[-1].event, gate.get(action.id).history[-1].actor) == (
        "refused_vote",
        "intruder",
    )


@pytest.mark.parametrize(("cast_after", "status"), [(59_000, "approved"), (61_000, "expired")])
def test_a_vote_counts_as_of_when_it_was_cast(gate, cast_after, status):
    action = gate.propose("deploy", target="x").outcome
    vote = Vote(action.digest, "approve", "clerk", ["approver"], "", id=action.id, at=gate.now + cast_after)
    gate.now += 600_000
    gate.step(vote)
    assert gate.get(action.id).status == status


def test_a_keyless_call_is_one_action_however_often_and_late_it_is_sent(gate):
    first, again, another = (call(gate, "read", request_id) for request_id in ("one", "one", "two"))
    assert (again.id, again.replayed, another.id != first.id) == (first.id, True, True)

    note, joined = call(gate, "note", "three"), call(gate, "note", "four")
    gate.finish(note)
    gate.now += JOIN_WITHIN_MS + 1
    assert [joined.id, call(gate, "note", "three").id, call(gate, "note", "four").id] == [note.id] * 3
    assert call(gate, "note", "five").id != note.id


def test_one_of_our_records_that_cannot_be_read_stops_its_action_or_else_its_lane(gate):
    waiting, cleared = (gate.propose(each, target="x").outcome for each in ("publish", "note"))
    gate.step(Unreadable(waiting.id, "why"), Unreadable(cleared.id, "why", is_result=True))
    assert [gate.get(each.id).status for each in (waiting, cleared)] == ["blocked", "in_doubt"]
    with pytest.raises(UserError, match="names no known action"):
        gate.step(Unreadable("other", "why"))


def test_a_record_under_an_unknown_key_may_be_a_veto_so_a_person_decides(gate):
    action = gate.propose("publish", target="x").outcome
    gate.step(*(Unreadable(each, "why", is_proven=False) for each in (action.id, "other")))
    assert gate.get(action.id).waiting_for == "human"
