"""A company's forbidding `max` holds for a team that asks a person, by a rule or by a limit of its own."""

import pytest

from signoff.processors.budgets import Budgets
from signoff.processors.gate.deadlines import Changed
from signoff.processors.snapshot import Snapshot
from signoff.schemas.control_records import AGENTS, POLICY, Agents, PolicyText, policy_key
from signoff.schemas.grants import GrantRequest
from signoff.schemas.messages import Amend
from signoff.schemas.teams import Team
from support.simulated_gate import SimulatedGate

COMPANY = """
rules: [{action: coupon, level: L1}]
limits: [{id: one, action: coupon, per: global, max: 1, window: 1d, level: forbidden}]
"""
ASKS = "rules: [{action: coupon, level: L3}]"
WAYS_TO_ASK = [
    ASKS,
    "rules: [{action: coupon, level: L2}]",
    "rules: [{action: coupon, level: L3, veto: 1h}]",
    "limits: [{id: none, action: coupon, max: 0, window: 1d}]",
]


class Gate(SimulatedGate):
    def __init__(self, own):
        super().__init__(COMPANY)
        self.budgets = {}
        self.follow(own)

    def follow(self, own):
        made = {"version": self.setup.settings_version + 1, "at": 0, "by": "lead"}
        settings = {
            POLICY: PolicyText("", "company.yaml", COMPANY, **made),
            AGENTS: Agents(["agent"], True, {"shop": Team(("agent",), ("backend",))}, **made),
            policy_key("shop"): PolicyText("", "shop.yaml", own, "shop", **made),
        }
        self.setup = self.setup.under(Snapshot(settings), 0)

    def count(self):
        while requests := self.changes.charges:
            budgets = Budgets(self.budgets.get, self.snapshot, 0, self.now)
            answers = list(filter(None, map(budgets.handle, requests)))
            self.budgets |= {key: stored.value for key, stored in budgets.changed.items()}
            self.step(*answers)

    def coupon(self):
        reply = self.propose("coupon", args={"order": len(self.stored)}, task={"id": "t"})
        self.count()
        return self.get(reply.outcome.id)


@pytest.mark.parametrize("own", WAYS_TO_ASK)
def test_a_teams_approver_does_not_lift_it(own):
    first = (gate := Gate(own)).coupon()
    assert gate.vote(first).outcome.status == "approved"
    assert gate.coupon().status == "blocked"


def test_a_rejection_gives_its_share_back():
    gate = Gate(ASKS)
    gate.vote(gate.coupon(), "reject")
    gate.count()
    assert gate.coupon().waiting_for == "human"


def test_an_edit_is_counted():
    first = (gate := Gate(ASKS)).coupon()
    gate.step(Amend(first.digest, '{"args": {"order": 9}}', "clerk", ["approver"], "", id=first.id))
    gate.count()
    assert (gate.get(first.id).status, gate.coupon().status) == ("approved", "blocked")


def test_a_grant_does_not_lift_it():
    gate = Gate("rules: [{action: coupon, level: L3, grantable: true}]")
    assert gate.vote(gate.coupon(), grant=GrantRequest()).grants
    assert gate.coupon().status == "blocked"


def test_a_new_policy_does_not_drop_the_question():
    (gate := Gate(ASKS)).coupon()
    second = gate.propose("coupon", args={"order": 9}).outcome
    asked = gate.changes.charges
    gate.follow(ASKS + "\ntimeout: 2h")
    gate.step(Changed(second.id)).charges += asked
    gate.count()
    assert gate.get(second.id).status == "blocked"
