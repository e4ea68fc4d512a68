"""The preview of an undo on a console whose configuration is older than the gates'."""

from types import SimpleNamespace

import pytest

from signoff.config.settings import Config
from signoff.console.api.undo import _check_each
from signoff.processors.undo_plan import Step
from signoff.schemas.teams import Team, Teams


@pytest.mark.parametrize(("team", "outlook"), [(None, "unchecked"), ("billing", "unchecked"), ("gone", "irreversible")])
async def test_a_connector_that_the_console_lacks_does_not_make_it_irreversible(team, outlook):
    snapshot = SimpleNamespace(teams=Teams({"billing": Team(connectors=("new",))}))
    console = SimpleNamespace(config=Config(), control=SimpleNamespace(snapshot=snapshot))
    step = Step(SimpleNamespace(connector="new", team=team), None, {})
    await _check_each(console, iter([step]), 0)
    assert step.outlook == outlook
