"""A team's policy under the company's: it can tighten, and relaxes only what is delegated."""

import json
import random
from collections import Counter
from datetime import UTC, datetime

import pytest

from signoff.processors.gate.classification import classify
from signoff.processors.policy import load_policy
from signoff.processors.policy import policy as judging
from signoff.processors.policy.backtest import Backtest
from signoff.processors.policy.examples import failed_tests
from signoff.processors.policy.history import PastAction
from signoff.processors.policy.teams import TeamPolicies, TeamPolicy
from signoff.schemas.errors import UserError
from signoff.schemas.proposal import proposal_from
from signoff.schemas.route import Route
from signoff.schemas.verdict import Level, Terms


def both(company, team):
    loaded = load_policy(company, "company.yaml")
    return TeamPolicy(loaded, load_policy(team, "billing.yaml", team="billing", company=loaded))


def action(type_="refund", **fields):
    return proposal_from({"type": type_, "agent": "bot", "args": {"amount": 50}} | fields)


def rule(terms):
    return f"rules: [{{id: r, action: refund, {terms}}}]"


@pytest.mark.parametrize(
    ("company", "team", "level", "terms"),
    [
        ("level: L3", "level: L0", "L3", Terms()),
        ("level: L0", "level: L3, approvers: [finance]", "L3", Terms(("finance",))),
        ("level: L3", "level: L3, approvers: [intern]", "L3", Terms(("approver", "intern"))),
        ("level: L2", "approvers: [intern]", "L2", Terms(("approver", "intern"))),
        ("level: L3, approvers: [finance]", "level: L3", "L3", Terms(("finance",))),
        ("level: L3, approvers: [finance]", "approvers: [approver]", "L3", Terms(("finance", "approver"))),
        ("level: L3", "level: L3, veto: 1s", "L3", Terms()),
        ("level: L2", "level: L3, veto: 1s", "L3", Terms()),
        ("level: L0", "level: L3, veto: 1s", "L3", Terms(veto_ms=1000)),
        ("level: L3, veto: 2s", "level: L3, veto: 1s", "L3", Terms(veto_ms=2000)),
        ("level: L3, veto: 2s", "level: L3", "L3", Terms()),
        ("level: L3, timeout: 1s", "level: L3, timeout: 2s", "L3", Terms(timeout_ms=1000)),
        ("level: L3, timeout: 3d", "level: L3", "L3", Terms(timeout_ms=3 * 86_400_000)),
        ("level: L1", "level: forbidden", "forbidden", Terms()),
    ],
)
def test_the_stricter_verdict_holds(company, team, level, terms):
    verdict = both(rule(company), rule(team)).classify(action())
    assert (verdict.level, verdict.terms) == (level, terms)
    assert sorted(verdict.rules) == ["billing/r", "r"]


def test_the_company_keeps_its_seat_where_a_limit_or_a_connector_would_ask_a_person():
    team = rule("level: L3, veto: 1s, approvers: [intern]")
    limited = both(rule("level: L0") + "\nlimits: [{id: cap, max: 1, window: 1d}]", team).classify(action())
    assert limited.terms.approvers == ("approver", "intern")
    guarded = classify(both(rule("level: L0"), team), action(), Route("shop", least_level=Level.L3), ())
    assert guarded.terms == Terms(("approver", "intern"))


def test_a_demand_on_the_requester_meets_the_other_policys_review():
    policy = both("rules: [{level: L0}, {id: two, requester: excluded}]", rule("level: L3"))
    assert policy.classify(action()).reason == "Rule two requires task.requested_by."
    assert policy.classify(action(task={"requested_by": "ann"})).terms.requester == "excluded"


@pytest.mark.parametrize("team", ["rules: []", "rules: [{action: other, level: L3}]", rule("when: false, level: L3")])
def test_a_teams_silence_adds_nothing(team):
    company = "known: {domains: [acme.test]}\nrules: [{level: L0, overrides: [builtin.irreversible]}]"
    policy = both(company, team)
    mail = action(args={"to": "ann@acme.test"}, task={"goal": "Refund her."}, reversible=False)
    assert policy.classify(mail) == policy.company.classify(mail)
    assert policy.classify(mail).level is Level.L0


def test_a_team_that_names_one_field_says_nothing_of_the_others():
    policy = both("rules: [{level: L0}]", rule("fields: [stage], level: L1"))
    assert policy.classify(action(diff={"stage": {"to": "won"}, "notes": {"to": "Signed."}})).level is Level.L1


def test_a_teams_known_narrows_and_never_widens():
    company = "known: {domains: [acme.test, vendor.test]}\nrules: [{level: L0}]"
    policy = both(company, "known: {domains: [acme.test, evil.test]}")
    levels = [policy.classify(action(args={"to": f"a@{name}.test"})).level for name in ("acme", "vendor", "evil")]
    assert levels == ["L0", "L3", "L3"]


def test_delegation_hands_only_the_companys_silence_to_the_team():
    company = "delegate: ['shop.*']\nrules: [{action: shop.close, level: L3}]"
    policy = both(company, "rules: [{id: ours, except: shop.other, level: L0}]")
    levels = [policy.classify(action(name)).level for name in ("shop.refund", "shop.other", "shop.close", "refund")]
    assert levels == ["L0", "L3", "L3", "L3"]
    assert policy.classify(action("shop.refund")).rules == ["billing/ours", "builtin.delegated"]
    assert policy.classify(action("shop.refund", reversible=False)).level is Level.L3
    assert policy.company.classify(action("shop.refund")).level is Level.L3
    assert both(company, "rules: [{when: args.absent > 1, level: L0}]").classify(action("shop.refund")).level == "L3"


def test_both_sets_of_limits_count_in_budgets_of_their_own():
    limit = "limits: [{id: cap, max: 5, window: 1d}]"
    verdict = both(f"rules: [{{level: L0}}]\n{limit}", limit).classify(action())
    assert (verdict.level, [charge.limit for charge in verdict.charges]) == ("L0", ["cap", "billing/cap"])


def test_ceilings_count_at_every_level():
    limit = "limits: [{id: cap, ceiling: 5, window: 1d}]"
    verdict = both(f"rules: [{{level: L3}}]\n{limit}", limit).classify(action())
    assert [charge.limit for charge in verdict.ceilings] == ["cap", "billing/cap"]


def test_agents_that_the_policy_cannot_tell_apart_share_a_plan():
    policy = load_policy("rules: [{level: L0}, {agent: 'intern-*', level: L3}]", "company.yaml")
    levels = [policy.classify(action(agent=name)).level for name in ("bot-1", "intern-1", "bot-2", "intern-2")]
    assert levels == ["L0", "L3", "L0", "L3"]
    assert policy._plan("refund", "bot-1") is policy._plan("refund", "bot-2")


def test_the_reviewer_gets_both_checklists():
    policy = both("checklists: [{ask: [Is it fair]}]", "checklists: [{ask: [Is it paid, Is it fair]}]")
    assert policy.checklist("refund", "bot") == ["Is it fair", "Is it paid"]


def test_findings_are_looked_for_once(monkeypatch):
    calls, inspect = [], judging.inspect
    monkeypatch.setattr(judging, "inspect", lambda *given: calls.append(given) or inspect(*given))
    verdict = both("rules: [{level: L0}]", rule("contains: email, level: L2")).classify(action(args={"a": "a@b.test"}))
    assert (verdict.level, len(calls)) == ("L2", 1)


def test_a_team_with_no_policy_is_judged_by_the_companys_itself():
    company = load_policy("rules: []", "company.yaml")
    assert TeamPolicies().under(company, "billing") is company


def test_a_teams_tests_expect_the_verdict_of_both():
    tests = "\ntests: [{proposal: {type: refund, args: {amount: 5}}, expect: L1, rules: [r]}]"
    assert failed_tests(both(rule("level: L0"), rule("level: L1") + tests)) == []
    assert failed_tests(both(rule("level: L3"), rule("level: L1") + tests)) == ["tests[0] refund: expected L1, got L3"]


@pytest.mark.parametrize(
    ("team", "error"),
    [
        ("rules:\n- level: L0\n  overrides: [r]", "billing.yaml:3:15: .*cannot override the company's rule `r`"),
        ("rules:\n- level: L0\n  overrides: [builtin.secret]", "billing.yaml:3:15: .*cannot override"),
        ("rules: []\ndelegate: [refund]", "billing.yaml:2:1: only the company's policy can delegate"),
    ],
)
def test_a_team_that_would_relax_the_company_is_refused(team, error):
    with pytest.raises(UserError, match=f"(?s){error}.*Remove it"):
        both(rule("level: L3"), team)


def test_a_team_may_override_its_own_rules():
    team = "rules: [{id: r, level: L3}, {id: small, when: args.amount < 100, level: L0, overrides: [r]}]"
    assert both(rule("level: L1"), team).classify(action()).rules == ["r", "billing/small"]


def test_the_company_cannot_take_a_teams_ids():
    text = "limits: [{id: billing/cap, max: 1, window: 1d}]"
    with pytest.raises(UserError, match="are for that team's policy"):
        load_policy(text, "company.yaml", teams=["billing"])
    with pytest.raises(UserError, match="has the id `billing/cap`"):
        both(text, text.replace("billing/", ""))


TYPES = ("refund", "mail.send", "read_order")


def random_policy(draw):
    rules = []
    for number in range(draw.randrange(4)):
        level = draw.choice([*Level, Level.L3, None])
        made = {"id": f"r{number}", "action": draw.choice([*TYPES, "*"])} | ({"level": level} if level else {})
        options = {"when": ["args.amount > vars.most", "args.absent > 1", "'unknown_destination' in findings"]}
        if level in (Level.L2, Level.L3, None):
            options["approvers"] = [["approver"], ["intern"], ["finance", "finance"]]
            options |= {"requester": ["required", "excluded"], "timeout": ["1m", "9d"]}
        options |= {"veto": ["1s", "1h"]} if level is Level.L3 else {}
        options |= {"overrides": [["r0"]]} if level and number else {}
        made |= {name: draw.choice(values) for name, values in options.items() if draw.random() < 0.4}
        rules.append(made if level else {"timeout": "2h"} | made)
    sections = {
        "known": {"domains": [draw.choice(["acme.test", "evil.test"])]},
        "timeout": draw.choice(["5m", "30d"]),
        "limits": [{"id": "cap", "max": draw.randrange(9), "window": "1d"} | draw.choice([{}, {"ceiling": 20}])],
    }
    given = {name: value for name, value in sections.items() if draw.random() < 0.3}
    return {"rules": rules, "vars": {"most": draw.choice([1, 100])}} | given


@pytest.mark.parametrize("seed", range(4))
def test_it_is_never_milder_than_the_company_alone_unless_delegated(seed):
    draw = random.Random(seed)
    for _ in range(60):
        company = random_policy(draw) | {"delegate": draw.sample(TYPES, draw.randrange(2))}
        policy = both(json.dumps(company), json.dumps(random_policy(draw)))
        for _ in range(12):
            args = {"amount": draw.choice([5, 500]), "to": draw.choice(["a@acme.test", "a@evil.test", "none"])}
            proposal = action(draw.choice(TYPES), args=args, task={"requested_by": draw.choice(["ann", "ann", ""])})
            alone, verdict = policy.company.classify(proposal), policy.classify(proposal)
            assert "builtin.error" not in verdict.rules
            if "builtin.delegated" in verdict.rules:
                assert proposal.type in company["delegate"]
                assert (
                    all(rule.spec.level is None for rule in policy.company.rules if rule.id in alone.rules)
                    or alone.errors
                )
                assert verdict.level >= Level.L3 or not ("builtin.destination" in alone.rules or alone.errors)
                continue
            assert verdict.level >= alone.level
            if verdict.level is not Level.FORBIDDEN:
                assert_terms_hold(alone, verdict)


def assert_terms_hold(alone, verdict):
    was, now = alone.terms, verdict.terms
    assert now.timeout_ms <= was.timeout_ms
    assert was.requester in ("allowed", now.requester)
    if alone.level >= Level.L2 or alone.charges or was.approvers != ("approver",):
        assert not now.approvers or (was.approvers and Counter(now.approvers) >= Counter(was.approvers))
    if alone.level >= Level.L2 and now.veto_ms:
        assert was.veto_ms
        assert now.veto_ms >= was.veto_ms
    assert set(verdict.ceilings) >= set(alone.ceilings)
    if verdict.level < Level.L3 or now.veto_ms:
        assert set(verdict.charges) >= set(alone.charges)


def test_a_backtest_counts_a_teams_ceiling_also_for_what_people_approved():
    policy = both("rules: [{level: L3}]", "limits: [{id: cap, ceiling: 2, window: 1d}]")
    times = [datetime(2027, 1, 1, hour, tzinfo=UTC) for hour in range(4)]
    past = [
        PastAction(action(), str(at.hour), level=Level.L3, charged_at=at, went_no_further=not at.hour) for at in times
    ]
    assert [(each.id, each.after, each.rules[0]) for each in Backtest(policy).replay(past)] == [
        ("3", "forbidden", "billing/cap")
    ]
