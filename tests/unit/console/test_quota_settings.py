"""Which quota holds for an agent, and how a rate is counted."""

from pathlib import Path

import pytest

from signoff.config.settings import Config, parse_config
from signoff.console.quotas import quota_of
from signoff.processors.quotas import Rates
from signoff.schemas.errors import UserError


def test_the_nearest_setting_holds_one_by_one():
    config = Config(
        quota={"max_pending": 7},
        teams={"billing": {"agents": "bill-*", "quota": {"rate": 2}}},
        agents={"bill-1": {"quota": {"max_pending": 50_000}}, "bill-2": {"quota": {"rate": 3}}},
    )
    found = {
        agent: [quota_of(config, agent, config.all_teams.of(agent), name) for name in ("rate", "max_pending")]
        for agent in ("bill-1", "bill-2", "bill-added-later", "loner")
    }
    assert found == {"bill-1": [2, 50_000], "bill-2": [3, 7], "bill-added-later": [2, 7], "loner": [None, 7]}


@pytest.mark.parametrize("quota", ["{rate: 0}", "{rate: .inf}", "{rate: fast}", "{max_pending: 0}", "{pending: 1}"])
def test_a_bad_quota_is_refused_with_its_place(quota):
    with pytest.raises(UserError, match=r"signoff\.yaml:1:"):
        parse_config(f"quota: {quota}", Path("signoff.yaml"))


def test_a_seconds_worth_may_come_at_once_and_a_refusal_costs_nothing():
    rates = Rates()
    assert [rates.take("a", 4, 100) for _ in range(6)] == [0, 0, 0, 0, 0.25, 0.25]
    assert rates.take("b", 4, 100) == 0
    assert [rates.take("a", 4, 100.5) for _ in range(3)] == [0, 0, 0.25]
    assert sum(not rates.take("a", 4, 5000) for _ in range(99)) == 4


def test_a_rate_below_one_still_lets_one_through():
    rates = Rates()
    assert [rates.take("a", 0.125, now) for now in (0, 2, 8)] == [0, 6, 0]
