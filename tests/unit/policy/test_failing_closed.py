"""An error only adds to what the other rules demand."""

import pytest

from signoff.processors.policy import load_policy
from signoff.schemas.errors import InvalidProposal
from signoff.schemas.proposal import proposal_from

PATHS = {"paths": [f"tmp/{n}.log" for n in range(12_000)]}
ROWS = {"rows": list(range(101))}
EACH_PATH = "args.paths.exists(p, p == 'keep')"
EACH_PAIR = "args.rows.exists(a, args.rows.exists(b, a + b < 0))"
TOO_LONG = pytest.mark.parametrize(("when", "args"), [(EACH_PATH, PATHS), (EACH_PAIR, ROWS)], ids=["paths", "rows"])


def rules(*entries):
    return "rules:\n" + "".join(f"  - {{{entry}}}\n" for entry in entries)


def test_deleting_12_000_paths_is_still_forbidden(judge):
    verdict = judge("packs: [general, files]", "files.delete", args=PATHS)
    assert (verdict.level, verdict.rules[0]) == ("forbidden", "files.delete")


@TOO_LONG
def test_a_rule_that_runs_out_leaves_the_others_standing(judge, when, args):
    looping = f'id: loop, when: "{when}", level: L2'
    assert judge(rules(looping, "level: forbidden"), args=args).level == "forbidden"
    assert judge(rules(looping), args=args, task={"deny": ["act"]}).rules[0] == "builtin.task"
    verdict = judge(rules(looping, "level: L3, approvers: [approver, finance]"), args=args)
    assert (verdict.level, verdict.terms.approvers) == ("L3", ("approver", "finance"))


@TOO_LONG
def test_a_rule_that_runs_out_keeps_its_approvers(judge, when, args):
    verdict = judge(rules("level: L0", f'id: loop, when: "{when}", level: L3, approvers: [a, b]'), args=args)
    assert (verdict.level, verdict.terms.approvers) == ("L3", ("a", "b"))
    assert verdict.errors == ("Rule loop could not be evaluated: its loops take more than 10,000 turns.",)


@pytest.mark.parametrize(
    ("when", "args"),
    [
        (EACH_PATH, PATHS),
        (EACH_PAIR, ROWS),
        ("args.force == true", {"force": True, "note": "\0"}),
        ("args.amount * 100 > 5000", {"amount": 2**62}),
        ("destinations.exists(d, d.domain == 'rival.test')", {"to": ["a@b.test"] * 1001 + ["a@rival.test"]}),
    ],
    ids=["paths", "rows", "NUL", "overflow", "destinations"],
)
def test_what_forbids_and_is_cut_short_counts_as_matched(judge, when, args):
    assert judge(rules("level: L0", f'when: "{when}", level: forbidden'), args=args).level == "forbidden"
    limit = f'limits: [{{id: none, when: "{when}", max: 0, window: 1h, level: forbidden}}]'
    assert judge(rules("level: L0") + limit, args=args).level == "forbidden"


def test_text_about_nul_is_not_a_nul(judge):
    assert judge(rules("when: size(args) == 1, level: L0"), args={"code": r"end = '\u0000'"}).level == "L0"


def test_a_failed_rule_takes_no_seat_or_time_from_another(judge):
    policy = rules("level: L3", "when: args.n < 5, level: L3, approvers: [intern], timeout: 9d")
    sound, failed = (judge(policy, args={"n": n}).terms for n in (9, "9"))
    assert (failed.approvers, failed.timeout_ms) == (("approver", "intern"), sound.timeout_ms)


@pytest.mark.parametrize("broken", ["assess", "inspect"])
def test_a_fault_of_ours_leaves_the_rules_standing(judge, monkeypatch, broken):
    monkeypatch.setattr(f"signoff.processors.policy.policy.{broken}", None)
    for forbidding in ("action: act", "contains: card", "when: risk.score > 9", "when: target == 'thing-1'"):
        assert judge(rules(f"{forbidding}, level: forbidden")).level == "forbidden"
    assert judge(rules("level: L0"), task={"deny": ["act"]}).level == "forbidden"
    verdict = judge(rules("level: L3, approvers: [a, b]", "when: target == 'other', level: forbidden"))
    assert (verdict.level, verdict.terms.approvers) == ("L3", ("a", "b"))
    assert "TypeError in signoff.processors.policy.policy" in verdict.errors[0]


def test_a_fault_that_keeps_every_rule_from_being_applied_blocks(judge, monkeypatch):
    monkeypatch.setattr("signoff.processors.policy.policy.decide", None)
    verdict = judge(rules("level: L0"), args={"password": "Tr0ub4dor3"})
    assert (verdict.level, verdict.rules) == ("forbidden", ["builtin.error"])
    assert "Tr0ub4dor3" not in repr(verdict)


@pytest.mark.parametrize("when", ["labels[args.password] == ''", "agent.matches(args.password)"])
def test_the_cause_of_a_failure_quotes_nothing_of_the_proposal(judge, when):
    policy = rules("level: L3, overrides: builtin.secret", f'when: "{when}", level: L3')
    verdict = judge(policy.replace("L3", "L1", 1), args={"password": "(Tr0ub4dor3"})
    assert "could not be evaluated" in verdict.reason
    assert "Tr0ub4dor3" not in verdict.reason
    assert verdict.errors == (verdict.reason,)


@pytest.mark.parametrize("key", ["password=Tr0ub4dor3", "job/ghp_" + "aB3" * 12, "https://ann:Tr0ub4dor3@db.test"])
def test_a_secret_in_the_idempotency_key_is_refused(key):
    with pytest.raises(InvalidProposal, match="holds a secret") as raised:
        load_policy("rules: []", "p").classify(proposal_from({"type": "a", "target": "t", "idempotency_key": key}))
    assert key not in str(raised.value)
