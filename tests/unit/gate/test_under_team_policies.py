"""The gate under a team's policy, and under one that is lost."""

import pytest

from signoff.processors.gate.deadlines import Changed
from signoff.processors.policy import load_policy
from signoff.processors.snapshot import Snapshot, is_guarded
from signoff.schemas.control_records import AGENTS, POLICY, Agents, PolicyText, Scope, policy_key
from signoff.schemas.envelope import Phase, Status
from signoff.schemas.messages import Execution
from signoff.schemas.teams import Team
from support.simulated_gate import SimulatedGate

COMPANY = "rules: [{action: read, level: L0}, {action: refund, level: L3}]"
TEAMS = {"billing": Team(("agent",), ("backend",)), "support": Team(("helper",), ("backend",))}


def follow(gate, billing=None, missing=()):
    """Each call is a later version of the settings."""
    made = {"version": (version := gate.setup.settings_version + 1), "at": 0, "by": "bill"}
    settings = {
        POLICY: PolicyText("", "company.yaml", COMPANY, **made),
        AGENTS: Agents(["agent", "helper"], True, TEAMS, **made),
    }
    if billing:
        settings[policy_key("billing")] = PolicyText("", "billing.yaml", billing, "billing", **made)
    snapshot = Snapshot(settings, dict.fromkeys(missing, version))
    gate.setup = gate.setup.under(snapshot, 0)
    gate.step(*map(Changed, gate.stored))
    return snapshot


def propose(gate, action_type, agent="agent"):
    arrival = gate.arrival({"type": action_type, "args": {"order": len(gate.stored)}})
    arrival.agent = agent
    return gate.get(gate.step(arrival).replies[0].outcome.id)


def test_the_envelope_names_both_versions_and_other_teams_are_untouched():
    gate, text = SimulatedGate(COMPANY), "rules: [{id: no, level: forbidden}]"
    follow(gate, text)
    company, team = load_policy(COMPANY, "").version, load_policy(text, "", team="billing").version
    ours, theirs = propose(gate, "read"), propose(gate, "read", "helper")
    assert (ours.status, ours.policy_version) == ("blocked", f"{company}+{team}")
    assert (theirs.status, theirs.policy_version) == ("approved", company)
    assert team != load_policy(text, "", team="support").version


def test_waiting_and_cleared_actions_are_judged_again():
    gate = SimulatedGate(COMPANY)
    follow(gate)
    waiting, cleared = propose(gate, "refund"), propose(gate, "read")
    snapshot = follow(gate, "rules: [{action: refund, approvers: [finance]}, {action: read, level: forbidden}]")
    assert gate.get(waiting.id).terms.approvers == ("approver", "finance")
    assert snapshot.settings_version > cleared.settings_version
    returned = {"status": Status.PENDING_APPROVAL, "settings_version": cleared.settings_version}
    gate.step(Execution(cleared.id, Phase.DO, 1, cleared.digest, gate.now, **returned))
    assert gate.get(cleared.id).status == "blocked"


@pytest.mark.parametrize("damage", [{"billing": "rules: [{level: L9}]"}, {"missing": [policy_key("billing")]}])
def test_a_policy_that_cannot_be_read_stops_its_team_alone(damage):
    gate = SimulatedGate(COMPANY)
    follow(gate, "rules: []")
    waiting = propose(gate, "refund")
    snapshot = follow(gate, **damage)
    assert is_guarded(policy_key("billing"))
    assert [halt.scope for halt in snapshot.halts] == [Scope(team="billing")]
    assert gate.get(waiting.id).status == "pending_approval"
    assert (blocked := propose(gate, "read")).status == "blocked"
    assert "signoff policy publish --team billing" in blocked.reason
    assert propose(gate, "read", "helper").status == "approved"
    follow(gate, "rules: [{action: refund, level: forbidden}]")
    assert gate.get(waiting.id).status == "blocked"
