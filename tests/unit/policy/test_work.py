"""Legal proposals that are made to be slow. Their work is bounded, and past the bound nothing runs."""

import json
import sys

import pytest

from signoff.processors.policy import load_policy
from signoff.processors.policy.loading import pack_names
from signoff.processors.presentation.changes import changes_in
from signoff.schemas.proposal import parse_proposal

EVERY_PACK = load_policy(f"packs: {pack_names()}", "p")
SECRET = "Xk3j9dkq2"
NESTED_ARRAYS = "select " + "array[" * 20 + "1" + "]" * 20 + ",1" * 900
SLOW = {
    "many values": ("get_item", {"x": [1] * 120_000, "by": "a@b.test"}),
    "many keys": ("get_item", {f"{n:x}": "a@b.cc" for n in range(15_000)}),
    "near-cards": ("get_item", {"x": "1111 " * 48_000}),
    "near-secrets": ("get_item", {"x": "--pwd " * 40_000}),
    "disguised text": ("get_item", {"x": "ａ" * 80_000, "key": "ghp_" + SECRET * 4}),
    "address lists": ("get_item", {"to": ['"a" ' * 400 + "<a@b.cc>"] * 100}),
    "paths": ("get_file", {"paths": [f"{n}" for n in range(9000)]}),
    "globs": ("get_file", {"glob": [f"{{a,b}}{{c,d}}{{e,f}}*{n}" for n in range(500)]}),
    "queries": ("get_item", {"sql": [f"select {'1,' * 990}1"] * 8}),
    "queries in a command": ("shell.run", {"command": f"psql -c '{NESTED_ARRAYS}';" * 8}),
    "a map in a condition": ("app.deploy", {"target": {f"k{n}": 1 for n in range(9000)}}),
    "a long key over many values": ("get_item", {"k" * 20_000: dict.fromkeys(map(str, range(10_000)), 1)}),
}


def proposal(type_, args, **fields):
    document = {"type": type_, "args": args} | fields
    return parse_proposal(json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode())


@pytest.mark.parametrize("shape", SLOW)
def test_a_slow_proposal_runs_out_and_does_not_run(shape):
    verdict = EVERY_PACK.classify(proposal(*SLOW[shape]))
    assert verdict.level >= "L3"
    assert any("work" in error for error in verdict.errors)
    assert SECRET not in repr(verdict)


def test_what_could_not_be_searched_is_not_stored():
    slow = proposal(*SLOW["near-cards"], context=f"password={SECRET}", labels={"password": SECRET, "run": "7"})
    verdict = EVERY_PACK.classify(slow)
    assert (verdict.level, verdict.rules) == ("forbidden", ["builtin.too-complex"])
    assert (verdict.proposal.digest, verdict.proposal.labels["run"]) == (slow.digest, "7")
    assert SECRET not in repr(verdict)
    assert parse_proposal(verdict.proposal.canonical).type == "get_item"


def test_padding_hides_no_push_to_main():
    push = {"command": "git push origin main"}
    for values in range(56_000, 64_000, 2000):  # on both sides of the bound
        assert EVERY_PACK.classify(proposal("shell.run", push, context=["@"] + [1] * values)).level == "forbidden"


def test_a_loop_whose_patterns_run_out_is_not_false():
    when = "args.rows.exists(row, args.text.matches('x$'))"
    policy = load_policy(json.dumps({"rules": [{"level": "L0"}, {"when": when, "level": "forbidden"}]}), "p")
    levels = [policy.classify(proposal("act", {"rows": [1] * n, "text": "a" * 100_000})).level for n in (10, 200)]
    assert levels == ["L0", "forbidden"]


def test_the_count_does_not_depend_on_what_is_cached(monkeypatch):
    from signoff.processors.work_limit import Allowance

    left, leave = [], Allowance.__exit__
    monkeypatch.setattr(Allowance, "__exit__", lambda self, *rest: (left.append(self.left), leave(self, *rest))[1])
    args = {"ｕｎｓｅｅｎ": "a@b.test", "AB12CDEFGHIJ": 1, "glob": "*.unseen", "sql": "select unseen", "path": "a/b"}
    counts = []
    for _ in range(2):
        EVERY_PACK.classify(proposal("get_unseen_file", args))
        counts.append(left[-1])
    assert counts[0] == counts[1]


@pytest.mark.parametrize(
    "args",
    [
        {"body": 'token = read("Call 312-555-0142 or a@b.test about order 4000123412341230.")\n' * 1500},
        {"rows": [{"sku": f"A-{n}", "qty": n, "price": 1.5} for n in range(6000)], "note": "a@b.test"},
        {"notes": [{"name": f"Ann {n}", "text": f"u{n}@b.test +1 415 555 {n:04}"} for n in range(1500)]},
    ],
    ids=["text", "rows", "contacts"],
)
def test_large_ordinary_proposals_fit(args):
    assert EVERY_PACK.classify(proposal("create_items", args)).level == "L2"


def test_a_card_compares_only_so_many_words():
    diff = {f"f{n}": {"from": "x" + ".," * 148 + "y", "to": "z" + "..," * 99 + "w"} for n in range(20)}
    rounds = []
    sys.setprofile(lambda frame, event, _: event == "call" and rounds.append(frame.f_code.co_name))
    try:
        changes = changes_in(diff, {})
    finally:
        sys.setprofile(None)
    assert rounds.count("find_longest_match") < 200
    assert [change["new"] for change in changes] == [[(diff["f0"]["to"], True)]] * 20
