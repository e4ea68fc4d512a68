"""Backtests and suggestions, on envelopes that the gate wrote."""

import json
import random

import pytest

from signoff.processors import limits
from signoff.processors.policy import load_policy
from signoff.processors.policy.backtest import Backtest
from signoff.processors.policy.history import past_action
from signoff.processors.policy.suggest import suggest
from signoff.schemas.messages import Charged
from signoff.schemas.route import Route
from signoff.schemas.serde.codec import ENVELOPE
from signoff.schemas.verdict import Level
from support.simulated_gate import SimulatedGate

MINUTE = 60_000
POLICY = """
rules:
  - {action: [refund, wire], level: L1}
  - {action: update, level: L2}
  - {action: deploy, level: L3, veto: 1h}
limits:
  - {id: each, per: args.customer, sum: args.amount, max: 100, window: 10m}
  - {id: all, per: agent, max: 12, window: 20m, level: forbidden}
"""
REWORDED = POLICY + "# The same policy, under another version.\n"


class Deployment(SimulatedGate):
    """With the limits' answers, and an export."""

    def __init__(self, policy=POLICY, **setup):
        super().__init__(policy, agent_keys={"agent": [b"key"]}, **setup)
        self.spent = {}

    def act(self, type_="refund", amount=60, customer="c", **fields):
        args = {"amount": amount, "customer": customer, "n": len(self.stored)}
        self.propose(type_, args=args, **fields)
        while self.changes.charges:
            (request,) = self.changes.charges
            key = request.charge.limit, request.charge.bucket
            spent = limits.spend(self.spent.get(key, []), request.charge, self.now)
            self.spent[key] = spent or self.spent.get(key, [])
            self.step(Charged(request.digest, request.charge.limit, spent is not None, id=request.id))
        self.now += 1
        return self.get(list(self.stored)[-1])

    def export(self):
        return [past_action(json.loads(ENVELOPE.encode(self.get(each), "json"))) for each in self.stored]


def changes(policy, actions, baseline=None):
    run = Backtest(load_policy(policy, "p"), baseline and load_policy(baseline, "b"))
    return [(change.before, change.after) for change in run.replay(actions)]


def test_a_proposal_over_http_keeps_its_agent():
    gate = Deployment("rules: [{level: L1}]")
    assert "agent" not in json.loads(gate.act().proposal)
    assert changes("rules: [{level: L1}, {agent: agent, level: forbidden}]", gate.export()) == [("L1", "forbidden")]


def test_a_suggestion_names_the_agent_of_a_proposal_over_http():
    gate = Deployment("rules: []")
    gate.vote(gate.act())
    assert [each.rule["agent"] for each in suggest(gate.setup.policy, gate.export(), 1)] == ["agent"]


@pytest.mark.parametrize("seed", range(5))
def test_the_unchanged_policy_changes_nothing(seed):
    gate, chance = Deployment(), random.Random(seed)
    for _ in range(80):
        type_ = chance.choice(["refund", "refund", "refund", "update", "deploy"])
        gate.act(type_, chance.randint(1, 70), chance.choice("abc"))
        gate.now += chance.choice([0, 0, MINUTE, 3 * MINUTE])
    actions = gate.export()
    assert {"each", "all"} <= {rule for action in actions for rule in action.rules}
    chance.shuffle(actions)
    assert changes(POLICY, actions) == changes(REWORDED, actions) == changes(REWORDED, actions, POLICY) == []


def test_another_limit_changes_what_it_would_have_counted():
    gate = Deployment()
    assert [gate.act().risk_level for _ in range(3)] == ["L1", "L3", "L3"]
    assert changes(POLICY.replace("max: 100", "max: 120"), gate.export()) == [("L3", "L1")]
    assert changes(POLICY.replace("max: 100", "max: 50"), gate.export()) == [("L1", "L3")]
    assert changes(POLICY.replace("max: 100", "max: 50"), gate.export(), POLICY) == [("L1", "L3")]


def test_an_export_that_lacks_what_spent_the_limit_changes_nothing():
    gate = Deployment()
    gate.act(), gate.act()
    assert changes(POLICY, gate.export()[1:]) == []


def test_what_the_gate_raised_or_turned_away_is_no_change_and_spends_nothing():
    routes = {"wire": Route("bank", least_level=Level.L3), "refund": Route("shop"), "deploy": None}
    gate = Deployment(route=lambda action_type, _: routes[action_type])
    raised = [gate.act("wire"), gate.act(age=gate.setup.max_age_ms + 1)]
    rejected = gate.act(amount=500, idempotency_key="k")
    gate.vote(rejected, "reject")
    raised.append(gate.act(idempotency_key="k", revises=rejected.digest))
    assert [each.risk_level for each in raised] == ["L3"] * 3
    assert (gate.act("deploy").status, gate.act().risk_level) == ("blocked", "L1")
    assert changes(REWORDED, gate.export()) == []


def test_an_observed_agent_spends_nothing():
    gate = Deployment(observed_agents=frozenset({"agent"}))
    gate.act(), gate.act()
    assert changes(REWORDED, gate.export()) == []
