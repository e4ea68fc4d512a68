from hypothesis import given
from hypothesis import strategies as st

from signoff.processors.limits import SLICES, all_spent, spend
from signoff.schemas.verdict import Charge, Level

WINDOW = 10_000


def charge(amount, most=500):
    return Charge("daily", "c-1", amount, most, WINDOW, Level.L3, "")


@given(st.lists(st.tuples(st.integers(0, WINDOW // 2), st.integers(0, 300)), max_size=60))
def test_no_window_holds_more_than_the_budget_and_little_is_wasted(requests):
    spent, now, granted = [], 0, []
    for pause, amount in requests:
        now += pause
        after = spend(spent, charge(amount), now)
        if after is None:
            assert amount + sum(each for at, each in granted if at > now - WINDOW - WINDOW // SLICES) > 500
        else:
            spent = after
            granted.append((now, amount))
            assert sum(each for at, each in granted if at > now - WINDOW) <= 500
        assert len(spent) <= SLICES + 2


def test_cents_add_up_and_a_negative_charge_is_refused():
    assert spend(spend([], charge(0.1, 0.3), 0), charge(0.2, 0.3), 0) is not None
    assert spend([], charge(-1), 0) is None


def test_a_count_that_may_have_been_erased_lets_nothing_through_for_a_window():
    assert spend(all_spent(0), charge(1), WINDOW - 1) is None
    assert spend(all_spent(0), charge(1), WINDOW) is not None
