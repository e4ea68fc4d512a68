import pytest

from signoff.schemas.messages import Refusal
from support.simulated_gate import SimulatedGate

POLICY = """
rules:
  - {id: others, action: raise, level: L3, requester: excluded}
  - {id: own, action: buy, level: L3, requester: required, approvers: [approver, finance]}
"""


@pytest.mark.parametrize("spelling", ["ann", " Ann", "ann\u200b", "ａｎｎ", "ann@example.com"])
def test_an_excluded_requester_is_known_however_the_name_is_spelt(spelling):
    gate = SimulatedGate(POLICY)
    action = gate.propose("raise", target="x", task={"requested_by": spelling}).outcome
    assert gate.vote(action, person="ann").refusal is Refusal.NOT_ALLOWED
    assert gate.vote(action, person="anna").outcome.status == "approved"


def test_an_earlier_vote_cannot_take_the_required_requesters_only_seat():
    gate = SimulatedGate(POLICY)
    action = gate.propose("buy", target="x", task={"requested_by": "ann"}).outcome
    gate.vote(action, person="bob")
    assert gate.vote(action, person="ann").outcome.status == "pending_approval"
    assert gate.vote(action, person="fay", roles=["finance"]).outcome.status == "approved"
    assert [approval.approver for approval in gate.get(action.id).approvals] == ["ann", "fay"]
