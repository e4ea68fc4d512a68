"""JSON has one kind of number, however it is spelt."""

import json
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from signoff.processors.policy import load_policy
from signoff.schemas.proposal import parse_proposal


def when(condition):
    return load_policy(json.dumps({"rules": [{"level": "L0"}, {"when": condition, "level": "L2"}]}), "p")


def level(policy, args, type_="act"):
    return policy.classify(parse_proposal(f'{{"type": "{type_}", "args": {args}}}'.encode())).level


@pytest.mark.parametrize(
    "condition",
    [
        "args.a / args.b >= 0.3",
        "args.a / 100 == 0.9 && args.a / 4 == 22.5 && int(args.a / 4) == 22",
        "args.a > args.b * 0.3 && args.b * 0.5 == 50 && args.a * 2 > 179.5",
        "args.a + 1 == 91 && args.a + 0.5 == 90.5 && args.a - 0.5 < args.a",
        "args.a % 7 == 6 && args.b / 2 % 7 == 1 && args.a * 0.5 % 2 == 1",
        "['x', 'y'][args.b - 99] == 'y' && 'xyz'.substring(args.b / 50) == 'z'",
        "math.round(args.a) == 90.0 && math.ceil(args.a / 4) == 23.0 && !math.isNaN(args.a)",
        "type(args.a) == int && string(args.a) == '90' && args.a in [90] && double(args.a) / 2.0 == 45.0",
        "args.rows.map(row, row.n / 20)[0] == 4.5 && 'a/b' + '_/_' == 'a/b_/_'",
    ],
)
def test_arithmetic_holds_in_every_spelling(condition):
    policy = when(condition)
    for a, b in [("90", "100"), ("90.0", "100.0"), ("90", "1e2"), ("9E+1", "100")]:
        assert level(policy, f'{{"a": {a}, "b": {b}, "rows": [{{"n": {a}}}]}}') == "L2", (a, b)


@pytest.mark.parametrize("condition", ["args.n == N", "args.n > N - 1", "args.n + 1 > N", "args.n * 2 / 2 == N"])
def test_large_integers_are_exact(condition):
    policy = when(condition.replace("N", str(2**53 + 1)))
    assert [level(policy, f'{{"n": {n}}}') for n in (2**53 + 1, 2**53, f"{2**53}.0")] == ["L2", "L0", "L0"]


def test_a_large_number_is_the_one_that_was_written():
    assert level(when("args.n % 1000 == 0"), '{"n": 1.234567890123457e18}') == "L2"


@pytest.mark.parametrize("zero", ["0", "0.0", "-0.0"])
def test_dividing_by_zero_asks_a_person(zero):
    assert level(when("args.a / args.b > 0.3"), f'{{"a": {zero}, "b": {zero}}}') == "L3"


@pytest.mark.parametrize(
    ("name", "spellings", "expected"),
    [
        ("x", ["4111111111111111", "4111111111111111.0", "4.111111111111111e15"], "L2"),
        ("delete_after", ["0", "0.0"], "L0"),
        ("password", ["123", "123.0"], "L0"),
    ],
)
def test_findings_and_switches_read_every_spelling_alike(name, spellings, expected):
    policy = load_policy("packs: [general]", "p")
    assert {level(policy, f'{{"{name}": {number}}}', "get_order") for number in spellings} == {expected}


RATIO = when("args.a / args.b >= 0.25")


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.integers(-1000, 1000), st.integers(1, 1000), st.lists(st.sampled_from(["", ".0", "e0"]), min_size=2))
def test_a_ratio_agrees_with_exact_arithmetic(a, b, endings):
    expected = "L2" if Fraction(a, b) >= Fraction(1, 4) else "L0"
    assert level(RATIO, f'{{"a": {a}{endings[0]}, "b": {b}{endings[1]}}}') == expected
