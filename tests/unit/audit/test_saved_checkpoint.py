"""A saved checkpoint tells a true continuation from a rewritten one."""

from signoff.schemas.messages import Erase
from signoff.streams.audit.saved_checkpoint import Landmark
from support.simulated_gate import SimulatedGate

POLICY = """
rules:
  - {id: note, action: note, level: L1}
  - {id: deploy, action: deploy, level: L3}
"""


def test_a_cut_rejection_shows_even_once_an_approval_has_taken_its_place():
    true, cut = SimulatedGate(POLICY), SimulatedGate(POLICY)
    action = true.propose("deploy", idempotency_key="k").outcome
    cut.propose("deploy", idempotency_key="k")
    true.wait(1)
    true.vote(action, decision="reject")
    cut.wait(2)
    cut.vote(action)
    rejected, approved = true.get(action.id), cut.get(action.id)
    landmark = Landmark(rejected.version, rejected.history[-1].at)
    assert (rejected.status, approved.status, approved.version) == ("rejected", "approved", rejected.version)
    assert not landmark.led_to(approved)
    true.step(Erase(action.digest, "lead", "", id=action.id))
    assert landmark.led_to(true.get(action.id))
