import json
from itertools import permutations

import pytest

from signoff.processors.policy import load_policy
from signoff.schemas.errors import InvalidProposal
from signoff.schemas.proposal import parse_proposal
from signoff.schemas.verdict import Terms

HOUR = 3_600_000
OVER_100 = """
rules:
  - {id: refund, action: refund, level: L1}
  - {id: large, action: refund, when: args.amount > 100, level: L3}
"""


def rules(*entries: str) -> str:
    return "rules:\n" + "".join(f"  - {{{entry}}}\n" for entry in entries)


@pytest.mark.parametrize("order", list(permutations(["L0", "L2", "forbidden"])))
def test_the_strictest_rule_wins_in_any_order(judge, order):
    verdict = judge(rules(*(f"id: r-{level}, level: {level}, reason: as {level}" for level in order)))
    assert (verdict.level, verdict.rules, verdict.reason) == (
        "forbidden",
        ["r-forbidden", "r-L2", "r-L0"],
        "as forbidden",
    )


def test_an_unmatched_action_goes_to_a_person(judge):
    verdict = judge(OVER_100, "other", risk_notes="A mild note is no rule.")
    assert (verdict.level, verdict.rules) == ("L3", ["builtin.risk-notes"])


@pytest.mark.parametrize(("amount", "level"), [(100, "L1"), (100.0, "L1"), (100.01, "L3"), (101, "L3")])
def test_a_condition_compares_whole_numbers_and_fractions_alike(judge, amount, level):
    assert judge(OVER_100, "refund", args={"amount": amount}).level == level


@pytest.mark.parametrize("args", [{}, {"amount": "5000"}, {"amount": None}, {"amount": [5]}, {"amount": True}])
def test_an_amount_that_cannot_be_compared_asks_a_person(judge, args):
    verdict = judge(OVER_100, "refund", args=args)
    assert verdict.level == "L3"
    assert verdict.reason.startswith("Rule large could not be evaluated")


@pytest.mark.parametrize("args", ['{"amount": 50', "[]", '{"amount": NaN}', '{"amount": 5000, "amount": 5}'])
def test_arguments_that_readers_could_differ_on_never_reach_the_rules(args):
    with pytest.raises(InvalidProposal):
        parse_proposal(f'{{"type": "refund", "args": {args}}}'.encode())


@pytest.mark.parametrize(
    ("when", "args"),
    [("args.missing", {}), ("args.word", {"word": "yes"}), ("args.path == 'safe'", {"path": "safe\0/../other"})],
)
def test_only_a_true_condition_lets_an_action_run(judge, when, args):
    assert judge(rules(f'when: "{when}", level: L0'), args=args).level == "L3"


@pytest.mark.parametrize(
    "when",
    [
        "type == 'act' && agent == 'bot' && type(args.type) == string",
        "args.type == 'type' && 'type'.matches('^t')",
        "evidence[0].source == 'call' && task.id == 7 && labels.prompt == 'v2'",
        "args.?absent.orValue(1) == 1 && !has(args.absent)",
        "'email' in findings && vars.most == 3",
        "risk.records == vars.most && risk.score > 0",
        "has(args.command) && shell.read_only || true",
    ],
)
def test_what_conditions_can_read(judge, when):
    policy = json.dumps({"vars": {"most": 3}, "rules": [{"when": when, "level": "L0"}]})
    args = {"type": "type", "ids": [1, 2, 3], "body": "ann@example.com"}
    background = {"evidence": {"source": "call"}, "task": {"id": 7}, "labels": {"prompt": "v2"}}
    assert judge(policy, agent="bot", args=args, **background).level == "L0"


@pytest.mark.parametrize(
    ("type_", "agent", "level"),
    [
        ("crm.a.read", "bot-1", "L0"),
        ("ping", "bot-1", "L0"),
        ("crm.a.read", "x", "L3"),
        ("crm.keys.read", "bot-1", "L3"),
    ],
)
def test_scope_by_pattern_and_agent(judge, type_, agent, level):
    policy = rules("action: [crm.*.read, ping], except: crm.keys.*, agent: bot-*, level: L0")
    assert judge(policy, type_, agent=agent).level == level


@pytest.mark.parametrize(
    ("amount", "level", "standing"), [(5, "L1", "small"), (500, "L2", "all"), ("5", "L3", "small")]
)
def test_an_override_holds_only_where_its_rule_matches(judge, amount, level, standing):
    policy = rules("id: all, level: L2", "id: small, when: args.amount < 10, level: L1, overrides: all")
    verdict = judge(policy, args={"amount": amount})
    assert (verdict.level, verdict.rules[0], "all" in verdict.rules) == (level, standing, level != "L1")


@pytest.mark.parametrize(
    ("fields", "level"),
    [
        (["name"], "L1"),
        (["Name", "Budget"], "L2"),
        (["Name", "Owner"], "L3"),
        (["Name", "private_note"], "forbidden"),
        (["Stage"], "L1"),
        (["Stage", "Budget"], "L2"),
    ],
)
def test_each_changed_field_must_be_covered(judge, fields, level):
    policy = rules(
        "fields: [Name], level: L1",
        "id: judged, fields: [Budget, Stage], level: L2",
        "fields: [Private*], level: forbidden",
        "fields: [Stage], level: L1, overrides: judged",
    )
    assert judge(policy, diff={field: {"to": 1} for field in fields}).level == level


def test_an_argument_beside_a_diff_counts_as_a_field(judge):
    policy = rules("fields: [Name, note], level: L1", "fields: Amount, level: L2")
    verdicts = [judge(policy, diff={"Name": {"to": "Ann"}}, args={name: 1}) for name in ("note", "Amount", "Owner")]
    assert [verdict.level for verdict in verdicts] == ["L1", "L2", "L3"]
    assert verdicts[2].reason == "No rule covers the change to args.Owner."


def test_a_field_is_not_covered_by_a_rule_whose_condition_is_false(judge):
    policy = rules("fields: Name, level: L1", "fields: Discount, when: diff.Discount.to < 10, level: L1")
    verdict = judge(policy, diff={"Name": {"to": "Ann"}, "Discount": {"to": 90}})
    assert (verdict.level, verdict.reason) == ("L3", "No rule covers the change to diff.Discount.")


@pytest.mark.parametrize("evidence", [None, [], {"quote": " "}])
def test_what_is_required_and_missing_is_named(judge, evidence):
    verdict = judge(rules("require: [target, evidence, args.n], when: args.n > 0, level: L1"), evidence=evidence)
    assert (verdict.level, verdict.safe_alternative) == ("forbidden", "Propose it again with evidence, args.n.")


def test_zero_is_not_missing(judge):
    assert judge(rules("require: args.n, level: L1"), args={"n": 0}).level == "L1"


@pytest.mark.parametrize(
    ("entries", "terms"),
    [
        (["approvers: [a, a]", "approvers: [a, b]"], Terms(approvers=("a", "a", "b"))),
        (["approvers: [legal]", "reason: silent"], Terms(approvers=("legal",))),
        (["approvers: [a]", "approvers: []"], Terms(approvers=())),
        (["timeout: 72h", "reason: silent"], Terms(timeout_ms=72 * HOUR)),
        (["timeout: 72h", "timeout: 1h"], Terms(timeout_ms=HOUR)),
        (["requester: required", "reason: silent"], Terms(requester="required")),
        (["requester: required", "requester: excluded"], Terms(approvers=(), requester="excluded")),
        (["veto: 1h"], Terms(veto_ms=HOUR)),
        (["veto: 1h", "veto: 2h"], Terms(veto_ms=2 * HOUR)),
        (["veto: 1h", "reason: silent"], Terms()),
        (["veto: 1h, when: args.missing > 1, approvers: [boss]"], Terms(approvers=("boss",))),
    ],
)
def test_terms_merge_to_the_strictest(judge, entries, terms):
    assert judge(rules(*(f"level: L3, {entry}" for entry in entries)), task={"requested_by": "ann"}).terms == terms


def test_a_built_in_check_cancels_a_veto(judge):
    assert judge(rules("level: L3, veto: 1h"), reversible=False).terms.veto_ms is None


SHORT_FORM = """// Who may buy what
{
\t"agent": "buyer",
\t"approval_rules": [
\t\t{"action": "find_goods", "risk": "low", "approval": "none"},  // see https://example.com
\t\t{"action": "buy", "risk": "high", "approval": "human", "timeout": 3600, "on_timeout": "cancel"},
\t\t{"action": "return_goods", "risk": "high", "approval": "human", "require_second_approval": true}
\t]
}"""


@pytest.mark.parametrize(
    ("agent", "type_", "level", "terms"),
    [
        ("buyer", "find_goods", "L0", Terms()),
        ("buyer", "buy", "L3", Terms(timeout_ms=HOUR)),
        ("buyer", "return_goods", "L3", Terms(approvers=("approver", "approver"))),
        ("stranger", "find_goods", "L3", Terms()),
    ],
)
def test_the_short_form(judge, agent, type_, level, terms):
    verdict = judge(SHORT_FORM, type_, agent=agent)
    assert (verdict.level, verdict.terms) == (level, terms)


def test_version_and_roles():
    text = rules("level: L3, approvers: [legal, manager]")
    policy = load_policy(text, "a")
    assert policy.roles == {"legal", "manager"}
    assert policy.version == load_policy("\ufeff" + text.replace("\n", "\r\n"), "b").version
    assert policy.version != load_policy(text + "timeout: 1h", "a").version
