"""An action keeps its team, and runs only on a connector that this team still has."""

import json

import pytest
from msgspec.structs import replace

from signoff.processors import halts
from signoff.processors.executor import ledger
from signoff.processors.gate import stages
from signoff.processors.gate.operator_log import Operation
from signoff.processors.snapshot import Snapshot, is_guarded
from signoff.schemas.control_records import AGENTS, Agents, Halt, Scope, halt_key, halted_scope
from signoff.schemas.envelope import Inverse, Phase, Status
from signoff.schemas.messages import Amend, PermitClaim, PermitResult, Retry, UndoRequest
from signoff.schemas.route import Route
from signoff.schemas.teams import Team, Teams
from support.simulated_gate import SimulatedGate

POLICY = "rules: [{action: ask, level: L3}, {action: run, level: L1}]"
HAS_SHOP = {"billing": Team(("agent",), ("shop",))}
MOVED = {"billing": Team((), ("shop",)), "support": Team(("agent",), ("shop",))}
LOSSES = [({"billing": Team(("agent",))}, "team billing no longer has connector shop"), ({}, "team billing is removed")]
APPROVER = ["billing/approver"]


def a_gate(**route):
    shop = Route("shop", preflights=False, undoes="everything", **route)
    return SimulatedGate(
        POLICY, teams=Teams(HAS_SHOP), route=lambda _, among: shop if among is None or "shop" in among else None
    )


def change(gate, teams):
    gate.setup = replace(gate.setup, teams=Teams(teams), settings_version=gate.setup.settings_version + 1)


def a_halt(scope):
    return Halt(scope, True, "", version=1, at=1, by="lead")


@pytest.mark.parametrize(("teams", "reason"), LOSSES)
def test_what_waits_or_is_cleared_is_blocked_when_its_team_loses_the_connector(teams, reason):
    gate = a_gate()
    waiting, cleared = gate.propose("ask").outcome, gate.propose("run").outcome
    change(gate, teams)
    gate.vote(waiting, roles=APPROVER)
    assert not gate.changes.clearances
    gate.finish(cleared, Status.PENDING_APPROVAL, settings_version=1)  # the executor hands it back
    assert not gate.changes.clearances
    for envelope in map(gate.get, (waiting.id, cleared.id)):
        assert (envelope.status, envelope.reason, envelope.team) == (Status.BLOCKED, reason, "billing")


@pytest.mark.parametrize(("teams", "reason"), LOSSES)
def test_no_undo_reaches_a_lost_connector(teams, reason):
    gate = a_gate()
    action = gate.propose("run").outcome
    gate.finish(action, inverse=Inverse("{}", "target"))
    queued = replace(stages.clearance(gate.get(action.id)), phase=Phase.UNDO)
    change(gate, teams)
    [reply] = gate.step(UndoRequest(1, "lead", "", True, id=action.id, request="r")).replies
    assert (reply.detail, gate.changes.clearances) == (f"it cannot be undone: {reason}", [])

    snapshot = Snapshot({AGENTS: Agents([], False, teams, version=1, at=1, by="")})
    ending = ledger.next_move(queued, None, gate.now, 0, ledger.blocker(snapshot, queued), None)
    assert (ending.status, ending.reason) == (Status.REJECTED, reason)


def test_a_lost_connector_stops_a_permits_claim_but_not_its_report():
    gate = a_gate(report_within_ms=1000)
    claimed, unclaimed = (gate.propose("run", idempotency_key=key).outcome for key in "ab")
    gate.step(PermitClaim("agent", claimed.digest, id=claimed.id))
    change(gate, LOSSES[0][0])
    gate.step(PermitClaim("agent", unclaimed.digest, id=unclaimed.id))
    gate.step(PermitResult("agent", claimed.digest, "executed", None, "", id=claimed.id))
    assert (gate.get(claimed.id).status, gate.get(unclaimed.id).status) == (Status.EXECUTED, Status.BLOCKED)


def test_a_type_outside_the_team_is_blocked_with_that_reason():
    gate = a_gate()
    change(gate, LOSSES[0][0])
    assert gate.propose("run").outcome.reason == "team billing has no connector that takes actions of type run"


def test_the_old_team_still_decides_and_edits_what_a_moved_agent_left():
    gate = a_gate()
    action = gate.propose("ask", args={"n": 1}).outcome
    change(gate, MOVED)
    assert gate.vote(action, roles=["support/approver"]).refusal
    edit = Amend(action.digest, json.dumps({"args": {"n": 2}}), "clerk", APPROVER, "", id=action.id)
    assert [clearance.team for clearance in gate.step(edit).clearances] == ["billing"]


def test_a_moved_agent_gets_its_replays_but_revises_and_retries_nothing():
    gate = a_gate()
    keyed, keyless = gate.propose("run", idempotency_key="k").outcome, gate.propose("ask").outcome
    gate.finish(keyed, Status.FAILED)
    change(gate, MOVED)
    for earlier, again in ((keyed, gate.propose("run", idempotency_key="k")), (keyless, gate.propose("ask"))):
        assert (again.outcome.id, again.outcome.replayed, again.outcome.team) == (earlier.id, True, "billing")
    revision = gate.propose("run", idempotency_key="k", args={"n": 2}, revises=keyed.digest)
    [retry] = gate.step(Retry(keyed.digest, "agent", id=keyed.id, request="r")).replies
    assert "has changed teams" in revision.detail
    assert "has changed teams" in retry.detail
    assert gate.propose("run", idempotency_key="new").outcome.team == "support"


@pytest.mark.parametrize("scope", [Scope(), Scope("agent", "team"), Scope(team="all"), Scope("type", "a.*", "billing")])
def test_a_lost_halt_keeps_its_scope_and_the_audit_log_has_its_team(scope):
    key = halt_key(scope)
    assert is_guarded(key)
    assert halted_scope(key) == Snapshot(missing={key: 1}).halts[0].scope == scope
    [envelope] = a_gate().step(Operation(key, a_halt(scope))).envelopes.values()
    assert (envelope.team, json.loads(envelope.proposal)["args"]["scope"]["kind"]) == (scope.team, scope.kind)


def test_a_teams_halt_holds_only_that_teams_permits():
    gate = a_gate(report_within_ms=1000)
    action = gate.propose("run").outcome
    for team, is_claimed in (("billing", False), ("support", True)):
        gate.setup = replace(gate.setup, halts=[a_halt(Scope("agent", "*", team))])
        gate.step(PermitClaim("agent", action.digest, id=action.id))
        assert gate.get(action.id).claimed is is_claimed


@pytest.mark.parametrize(
    ("kind", "bearing", "others"),
    [
        ("agent", ["billing-7", "*", "bill*", "*-bot", "auditor", "a*"], ["support-7", "support-*", "billing"]),
        ("type", ["shop.refund", "*.refund", "*"], ["crm.update", "crm.*"]),
        ("connector", ["shop", "s*"], ["crm", "c*"]),
    ],
)
def test_a_halt_bears_on_a_team_only_if_it_could_hold_its_actions(kind, bearing, others):
    team, types = Team(("billing-*", "auditor"), ("shop",)), {"shop": ["shop.*"], "crm": ["crm.*"]}
    assert [name for name in bearing + others if halts.bears_on(Scope(kind, name), team, types)] == bearing
