"""Rules that only add terms, terms that need a requester, and published policies that would now be refused."""

import pytest

from signoff.processors.policy import load_policy
from signoff.schemas.proposal import proposal_from

BILLING = """
rules:
  - {id: team, agent: billing-*, approvers: [billing]}
  - {action: look, level: L0}
  - {action: refund, level: L3}
  - {action: wire, level: forbidden}
"""


@pytest.mark.parametrize(("type_", "level"), [("look", "L0"), ("refund", "L3"), ("wire", "forbidden"), ("new", "L3")])
def test_a_rule_with_no_level_adds_its_terms_and_changes_no_level(judge, type_, level):
    ours, theirs = (judge(BILLING, type_, agent=agent) for agent in ("billing-1", "sales-1"))
    assert (ours.level, ours.reason, ours.terms.approvers) == (level, theirs.reason, ("billing",))
    assert (theirs.level, theirs.terms.approvers) == (level, ("approver",))


def test_a_rule_with_no_level_covers_no_field_and_excuses_no_vagueness(judge):
    terms, diff = "rules:\n  - {action: act, fields: Owner, approvers: [boss]}\n", {"Owner": {"to": 1}, "A": {"to": 1}}
    assert judge(terms + "  - {level: L1}", diff=diff).level == "L1"
    verdict = judge(terms + "  - {fields: A, level: L1}", diff=diff)
    assert (verdict.rules[0], verdict.terms.approvers) == ("builtin.unnamed-field", ("boss",))
    assert judge(terms, target=None).rules[0] == "builtin.vague"


def test_a_rule_with_no_level_can_require_a_field(judge):
    policy = "rules: [{require: evidence}]"
    assert [judge(policy, evidence=each).level for each in (None, {"quote": "Yes."})] == ["forbidden", "L3"]


@pytest.mark.parametrize("demand", ["excluded", "required"])
@pytest.mark.parametrize("level", ["level: L2", "level: L3", "level: L3, veto: 1h"])
@pytest.mark.parametrize("task", [None, {"id": 7}, {"requested_by": None}, {"requested_by": " "}])
def test_a_rule_about_the_requester_needs_one(judge, demand, level, task):
    policy = f"rules: [{{id: own, {level}, requester: {demand}}}]"
    verdict = judge(policy, task=task)
    assert (verdict.level, verdict.reason) == ("forbidden", "Rule own requires task.requested_by.")
    assert judge(policy, task={"requested_by": "ann"}).level < "forbidden"


def test_what_runs_at_once_needs_no_requester(judge):
    assert judge("rules: [{requester: excluded}, {level: L1}]").level == "L1"


def published(text, type_, **fields):
    return load_policy(text, "p", published=True).classify(proposal_from({"type": type_, "target": "t"} | fields))


def test_a_published_rule_whose_terms_cannot_apply_asks_a_person():
    text = BILLING.replace("id: team,", "id: team, level: L0,").replace("forbidden", "forbidden, timeout: 1h")
    verdict = published(text, "new", agent="billing-1")
    assert (verdict.level, verdict.terms.approvers) == ("L3", ("billing",))
    assert "`approvers` cannot apply at level L0" in verdict.reason
    assert [published(text, type_).level for type_ in ("look", "wire")] == ["L0", "forbidden"]


def test_a_published_misspelt_var_asks_a_person_wherever_it_would_count():
    text = "packs: [code]\nvars: {protected_branch: [release]}"
    release, main = (published(text, "git.push", args={"branch": branch}) for branch in ("release", "main"))
    assert (release.level, main.level, published(text, "git.status").level) == ("L3", "forbidden", "L0")
    assert "vars.protected_branch," in release.reason


def test_a_published_empty_policy_asks_a_person():
    assert published("", "look").level == "L3"


@pytest.mark.parametrize(
    "text",
    [
        "vars: {my_branches: &mine [a], protected_branches: *mine}",
        "vars: {protected_users: [a]}\nrules: [{when: agent in vars.protected_users, level: L3}]",
        "vars: {protected-users: [a]}\nrules: [{when: \"agent in vars['protected-users']\", level: L3}]",
    ],
)
def test_a_var_that_is_used_may_resemble_a_packs(judge, text):
    assert judge(f"packs: [code]\n{text}", "git.status").level == "L0"
