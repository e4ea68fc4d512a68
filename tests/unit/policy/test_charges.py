import pytest

from signoff.processors.policy import load_policy
from signoff.schemas.proposal import proposal_from
from signoff.schemas.verdict import Charge, Level

DAILY = """
rules:
  - {action: refund, level: L1}
  - {action: refund, agent: watched, level: L3}
  - {action: refund, agent: delayed, level: L3, veto: 1h}
limits:
  - {id: daily, action: refund, per: args.customer, sum: args.amount, max: 500, window: 24h, reason: Enough.}
"""


def test_an_action_is_charged_to_its_bucket(judge):
    verdict = judge(DAILY, "refund", args={"customer": "c-1", "amount": 90})
    assert verdict.charges == (Charge("daily", "c-1", 90.0, 500.0, 86_400_000, Level.L3, "Enough."),)


@pytest.mark.parametrize(("agent", "charged"), [("watched", 0), ("delayed", 1)])
def test_only_what_can_run_with_no_person_is_charged(judge, agent, charged):
    assert len(judge(DAILY, "refund", agent=agent, args={"amount": 90}).charges) == charged


@pytest.mark.parametrize("amount", [-1, "90", None, True, [90]])
def test_an_amount_that_cannot_be_counted_asks_a_person(judge, amount):
    verdict = judge(DAILY, "refund", agent="delayed", args={"customer": "c-1", "amount": amount})
    assert (verdict.level, verdict.rules[0], verdict.terms.veto_ms) == ("L3", "daily", None)


@pytest.mark.parametrize("spellings", [[7, 7.0, "7", " 7", [7]], ["Ann", "ann"], [None, "", {"id": 1}, [1, 2]]])
def test_respelling_or_omitting_the_customer_gains_no_new_budget(judge, spellings):
    verdicts = (judge(DAILY, "refund", args={"customer": customer, "amount": 1}) for customer in spellings)
    assert len({verdict.charges[0].bucket for verdict in verdicts}) == 1


def test_unlisted_agents_share_a_bucket(judge):
    policy = "rules: [{level: L0}]\nlimits: [{id: each, per: agent, max: 5, window: 1h}]"
    buckets = [judge(policy, agent=name, agent_listed=name == "a").charges[0].bucket for name in "abc"]
    assert buckets == ["a", "*", "*"]


@pytest.mark.parametrize(("args", "level", "charged"), [({"n": 2}, "L0", 1), ({"n": 0}, "L0", 0), ({}, "L3", 0)])
def test_a_limit_with_a_condition(judge, args, level, charged):
    verdict = judge("rules: [{level: L0}]\nlimits: [{id: some, when: args.n > 1, max: 5, window: 1h}]", args=args)
    assert (verdict.level, len(verdict.charges)) == (level, charged)


def test_a_secret_is_not_the_name_of_a_bucket():
    rules = "rules: [{action: login, level: L1, overrides: [builtin.secret]}]"
    policy = load_policy(rules + "\nlimits: [{id: each, per: args.password, max: 1, window: 1h}]", "policy.yaml")
    [charge] = policy.classify(proposal_from({"type": "login", "args": {"password": "plum-Tree-7"}})).charges
    assert "plum" not in charge.bucket
