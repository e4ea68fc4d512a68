"""A plan's conditions are evaluated together, with the verdict that they would give one by one."""

import json
import random

import pytest

from signoff.processors.policy import load_policy
from signoff.processors.policy.conditions import Batch, Condition
from signoff.processors.policy.loading import pack_names
from signoff.schemas.proposal import proposal_from

CONDITIONS = [
    "args.n > 5",
    "args.n / 2 == 3.5 // a comment, which doesn't end the batch",
    "args.flag",
    "args.n * 4611686018427387904 > 0",
    "args.?text.orValue('').matches('^a')",
    "args.text.count_matches('a') > 1",
    "args.rows.exists(a, args.rows.exists(b, a + b < 0))",
    "args.rows.exists(row, args.text.matches('x$'))",
    "size(args.rows.filter(row, row > 1)) > 3",
    "'card' in findings || type == 'other'",
    "risk.amount > 100",
    "!shell.read_only",
]
VALUES = {
    "n": [1, 7, 7.0, "7"],
    "flag": [True, False, "yes", 0, [True]],
    "text": ["aa", "b" * 2000, "4111 1111 1111 1111", "\0", 5],
    "rows": [[], [1, 2, 3, 4, 5], list(range(80)), list(range(300))],
    "amount": [5, 500, "5.000"],
    "command": ["ls", "rm x"],
}


def one_by_one(monkeypatch, policy, proposal):
    with monkeypatch.context() as patch:
        patch.setattr(Batch, "answers", lambda *_: None)
        return policy.classify(proposal)


@pytest.mark.parametrize("seed", range(20))
def test_random_rules_give_the_same_verdict(monkeypatch, seed):
    draw = random.Random(seed)
    rules = [
        {"when": when, "level": draw.choice(["L1", "L2", "L3", "forbidden"])}
        | ({"contains": "card"} if draw.random() < 0.2 else {})
        for when in draw.sample(CONDITIONS, draw.randint(1, 5))
    ]
    policy = load_policy(json.dumps({"rules": rules}), "p")
    for _ in range(15):
        args = {name: draw.choice(values) for name, values in VALUES.items() if draw.random() < 0.9}
        proposal = proposal_from({"type": "act", "args": args})
        assert policy.classify(proposal) == one_by_one(monkeypatch, policy, proposal)


def test_ordinary_actions_need_no_condition_evaluated_alone(monkeypatch):
    policy = load_policy(f"packs: {pack_names()}", "p")
    holds = Condition.holds
    monkeypatch.setattr(Condition, "holds", lambda self, case: holds(self, case) if self.recalls else 1 / 0)
    for type_, args, level in [
        ("shell.run", {"command": "git status"}, "L0"),
        ("shell.run", {"command": "git push origin main"}, "forbidden"),
        ("code.edit", {"file_path": "a.py", "old_string": "x = 1", "new_string": "x = 2"}, "L2"),
        ("get_weather", {"city": "Oslo"}, "L0"),
    ]:
        verdict = policy.classify(proposal_from({"type": type_, "args": args}))
        assert (verdict.level, verdict.errors) == (level, ())


def test_a_pattern_after_a_comment_with_an_apostrophe_is_not_false_when_it_runs_out():
    when = "// it's slow\nargs.rows.exists(row, args.text.matches('x$'))"
    policy = load_policy(json.dumps({"rules": [{"level": "L0"}, {"when": when, "level": "forbidden"}]}), "p")
    proposal = proposal_from({"type": "act", "args": {"rows": [1] * 200, "text": "a" * 100_000}})
    assert policy.classify(proposal).level == "forbidden"
