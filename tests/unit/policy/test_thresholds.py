"""A comparison of an argument with a number skips CEL, and must give what CEL gives."""

import json

import pytest

from signoff.processors.policy import load_policy
from signoff.schemas.proposal import proposal_from

VALUES = [0, -0.0, 99, 100, 100.0, 100.5, 101, -3, 2**53 - 1, 2**53 + 1, 1e300, True, None, "101", [101], {"a": 1}]
OTHERS = [{}, {"note": "a\0b"}, {"other": 10**30}, {"other": [10**30]}, {"other": None, "flag": False}]


@pytest.mark.parametrize("sign", ["<", "<=", ">", ">="])
@pytest.mark.parametrize("bound", ["100", "100.5", "-3", "0"])
def test_a_threshold_is_judged_as_cel_judges_it(sign, bound):
    short, by_cel = (
        load_policy(json.dumps({"rules": [{"level": "L0"}, {"when": when, "level": "forbidden"}]}), "policy")
        for when in (f"args.n {sign} {bound}", f"(args.n {sign} {bound})")
    )
    for args in [*OTHERS, *({"n": value} | other for value in VALUES for other in OTHERS)]:
        proposal = proposal_from({"type": "order.create", "args": args})
        assert short.classify(proposal) == by_cel.classify(proposal)
