import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from signoff.processors.policy import load_policy
from signoff.processors.policy.loading import pack_names
from signoff.schemas.proposal import parse_proposal, proposal_from

ANYTHING = "rules: [{id: anything, level: L0}]\n"
KEY = "ghp_" + "q7Rw2Zk9Lm4Xv8Tb1Nc6Hd3Js5Fy0Ga2Ue7P"


@pytest.mark.parametrize(
    "fields", [{}, {"args": {}}, {"target": "Continue processing."}, {"args": {"step": "我将继续处理", "more": None}}]
)
def test_a_vague_action_is_blocked_unless_a_rule_names_its_type(judge, fields):
    fields = {"target": None} | fields
    verdict = judge(ANYTHING, **fields)
    assert (verdict.level, verdict.rules[0]) == ("forbidden", "builtin.vague")
    assert "`target`" in verdict.safe_alternative
    assert judge("rules: [{action: act, level: L0}]", **fields).level == "L0"


@pytest.mark.parametrize(
    ("fields", "level"),
    [({"target": None}, "L0"), ({"target": None, "args": {"path": "."}}, "L0"), ({"target": "Continue"}, "L3")],
)
def test_a_named_tool_is_never_blocked_as_vague(judge, fields, level):
    assert judge(ANYTHING, "wizard.click", **fields).level == level


@pytest.mark.parametrize(
    ("task", "level"),
    [
        ({"allow": ["mail.*"]}, "L0"),
        ({"allow": ["crm.*"]}, "forbidden"),
        ({"allow": []}, "forbidden"),
        ({"allow": ["*"], "deny": ["*.send"]}, "forbidden"),
        ({"allow": None, "deny": []}, "L0"),
    ],
)
def test_the_task_tightens(judge, task, level):
    assert judge(ANYTHING, "mail.send", task=task).level == level


def test_the_task_loosens_nothing(judge):
    assert judge("rules: []", task={"allow": ["*"]}, reversible=True).level == "L3"


@pytest.mark.parametrize(
    ("account", "level"),
    [({"reversible": False}, "L3"), ({"risk_notes": "May be wrong"}, "L2"), ({"risk_notes": "None."}, "L0")],
)
def test_the_agents_own_account_raises(judge, account, level):
    assert judge(ANYTHING, **account).level == level


def test_a_secret_blocks_and_is_masked_beside_the_original_digest(judge):
    verdict = judge(ANYTHING, args={"text": KEY})
    assert (verdict.level, verdict.rules[0]) == ("forbidden", "builtin.secret")
    assert KEY not in repr(verdict)
    assert verdict.proposal.digest == proposal_from({"type": "act", "target": "thing-1", "args": {"text": KEY}}).digest


def test_a_rule_can_let_a_secret_through(judge):
    verdict = judge("rules: [{level: L3, overrides: builtin.secret}]", args={"text": KEY})
    assert (verdict.level, verdict.proposal.content["args"]) == ("L3", {"text": KEY})


def test_background_findings_raise_nothing(judge):
    policy = "rules: [{level: L0}, {contains: [email, secret], level: L3}]"
    verdict = judge(policy, evidence={"quote": f"ann@example.com sent {KEY}"})
    assert (verdict.level, {finding.kind for finding in verdict.findings}) == ("L0", {"email", "secret"})
    assert KEY not in repr(verdict)


@pytest.mark.parametrize(
    ("type_", "args", "level"),
    [
        ("send_note", {"to": "ann@asked.test"}, "L0"),
        ("send_note", {"to": "bo@listed.test"}, "L0"),
        ("send_note", {"to": "eve@other.test"}, "L3"),
        ("upload", {"url": "https://other.test/in"}, "L3"),
        ("get_page", {"url": "https://other.test/news"}, "L0"),
        ("get_page", {"url": "https://other.test/?notes=private"}, "L3"),
        ("get_user", {"email": "eve@other.test"}, "L0"),
    ],
)
def test_unknown_destinations(judge, type_, args, level):
    policy = ANYTHING + "known: {domains: [listed.test]}"
    assert judge(policy, type_, args=args, task={"goal": "Tell ann@asked.test"}).level == level


def test_destinations_are_judged_once_there_is_something_to_compare_them_with(judge):
    mail = {"type_": "send_note", "args": {"to": "eve@other.test"}}
    assert judge(ANYTHING, **mail).level == "L0"
    assert judge(ANYTHING, **mail, task={"goal": "Sort my notes"}).level == "L3"
    assert judge(ANYTHING + "known: {domains: []}", **mail).level == "L3"


def test_risk_is_a_product(judge):
    policy = ANYTHING + "error_chance: [{action: act, chance: 0.2}, {agent: novice, chance: 0.5}]"
    assert judge(policy, args={"amount_cents": 100_000}).risk.score == pytest.approx(1 * 10 * 0.2)
    assert judge(policy, args={"ids": [1, 2, 3]}, agent="novice", undoable=True).risk.score == pytest.approx(
        0.2 * 3 * 0.5
    )
    assert judge(policy, reversible=True).risk.irreversibility == 1
    assert judge(policy, reversible=False, undoable=True).risk.irreversibility == 1


def test_a_fault_of_ours_asks_a_person(judge, monkeypatch):
    monkeypatch.setattr("signoff.processors.policy.policy.assess", None)
    verdict = judge(ANYTHING)
    assert (verdict.level, verdict.rules) == ("L3", ["builtin.error", "anything"])


@pytest.mark.parametrize("broken", ["assess", "inspect"])
@pytest.mark.parametrize(("field", "level"), [("args", "forbidden"), ("evidence", "L3"), ("context", "L3")])
def test_a_fault_of_ours_stores_no_secret(judge, monkeypatch, broken, field, level):
    monkeypatch.setattr(f"signoff.processors.policy.policy.{broken}", None)
    verdict = judge(ANYTHING, **{field: {"quote": f"password=Tr0ub4dor3\n{KEY}"}})
    assert verdict.level == level
    assert "password=[masked]" in repr(verdict)
    assert "Tr0ub4dor3" not in repr(verdict) and KEY not in repr(verdict)


EVERY_PACK = load_policy(
    f"packs: {pack_names()}\nlimits: [{{id: l, per: args.to, sum: args.amount, max: 9, window: 1h, action: pay}}]", "p"
)
TYPES = ["send_email", "files.move", "crm.deal.update", "shell.run", "sql.run", "fetch", "pay", "code.edit", "x"]
keys = st.sampled_from(["to", "amount", "path", "url", "command", "query", "Name", "method"]) | st.text(max_size=5)
leaves = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False, allow_infinity=False)
values = st.recursive(leaves | st.text(), lambda v: st.lists(v, max_size=3) | st.dictionaries(keys, v, max_size=3))
proposals = st.fixed_dictionaries(
    {"type": st.sampled_from(TYPES)},
    optional={
        "target": st.text(),
        "args": st.dictionaries(keys, values, max_size=3),
        "diff": st.dictionaries(keys, st.fixed_dictionaries({"to": values}), max_size=2),
    },
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(proposals, st.booleans(), values)
def test_any_proposal_is_judged_and_its_own_account_never_lowers_it(document, reversible, notes):
    plain, with_account = (
        EVERY_PACK.classify(parse_proposal(json.dumps(each).encode()))
        for each in (document, document | {"reversible": reversible, "risk_notes": notes})
    )
    assert "builtin.error" not in plain.rules + with_account.rules
    assert with_account.level >= plain.level
