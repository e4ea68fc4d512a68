import pytest
from msgspec.structs import replace

from signoff.schemas.messages import Refusal
from support.simulated_gate import SimulatedGate

POLICY = """
rules:
  - {id: note, action: note, level: L1}
  - {id: deploy, action: deploy, level: L3}
  - {id: wire, action: wire, level: forbidden, safe_alternative: Open a ticket.}
"""


@pytest.mark.parametrize(("action_type", "level"), [("note", "L1"), ("deploy", "L3"), ("wire", "forbidden")])
def test_an_observed_agents_action_is_classified_and_nothing_more(action_type, level):
    gate = SimulatedGate(POLICY, observed_agents={"agent"}, route=lambda *_: None)
    outcome = gate.propose(action_type, target="x", idempotency_key="k", context="raw").outcome
    assert (outcome.status, outcome.risk_level, outcome.expires_at) == ("observed", level, None)
    assert not (gate.changes.clearances or gate.changes.pending or any(gate.changes.contexts.values()))
    assert gate.vote(outcome).refusal is Refusal.CONFLICT
    # The agent's own tool has run, so the key is spent.
    assert gate.propose("note", target="y", idempotency_key="k", revises=outcome.digest).refusal is Refusal.CONFLICT


def test_other_agents_are_gated_as_ever():
    gate = SimulatedGate(POLICY, observed_agents={"someone-else"})
    assert gate.propose("wire", target="x").outcome.status == "blocked"


def test_once_observing_ends_no_proposal_is_answered_as_observed():
    gate = SimulatedGate(POLICY, observed_agents={"agent"})
    gate.propose("wire", target="x", idempotency_key="k")
    gate.propose("wire", target="x")
    gate.setup = replace(gate.setup, observed_agents=())
    assert gate.propose("wire", target="x", idempotency_key="k").refusal is Refusal.CONFLICT
    assert gate.propose("wire", target="x").outcome.status == "blocked"
