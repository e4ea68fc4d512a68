"""The chaos run's checker and its plan of faults."""

import msgspec
import pytest
from chaos import faults, script
from chaos.checker import DO, Action, Checker
from chaos.script import Story
from chaos.targets import Effect


def an_effect(story, **changes):
    return Effect(1, script.target_of(0), msgspec.json.encode(script.content(0, story) | changes))


@pytest.mark.parametrize(
    ("allowed", "effects", "status", "flaws"),
    [
        (True, [{}], "executed", set()),
        (True, [{}], "in_doubt", set()),
        (True, [{}, {}], "executed", {"effects_twice"}),
        (False, [{}], "executed", {"effects_without_approval"}),
        (True, [{"args": {"number": 0, "revision": 2}}], "executed", {"effects_without_approval"}),
        (True, [{"target": {"id": "another"}}], "executed", {"effects_without_approval"}),
        (True, [{}], None, {"without_outcome"}),
        (True, [], "executed", {"wrong_outcomes"}),
        (True, [{}], "failed", {"wrong_outcomes"}),
    ],
)
def test_the_checker_names_each_flaw(allowed, effects, status, flaws):
    checker = Checker()
    checker.actions.append(Action(0, Story.APPROVED, allowed=((DO, 1),) if allowed else (), status=status))
    for changes in effects:
        checker.saw_effect(an_effect(Story.APPROVED, **changes))
    checker.conclude(None)
    assert checker.flaws.keys() == flaws


def test_a_single_node_is_killed_in_every_round():
    plan = faults.plan(1, 125, ["separate"], single_node=True)
    killed = [[fault.number for fault in each.faults if fault.role == faults.BROKER] for each in plan]
    assert killed == [[0]] * 100


@pytest.mark.parametrize("layout", ["separate", "combined"])
def test_a_plan_follows_from_its_seed_and_never_freezes_a_whole_role(layout):
    plan = faults.plan(7, 100, [layout])
    assert plan == faults.plan(7, 100, [layout]) != faults.plan(8, 100, [layout])
    assert sum(len(each.faults) for each in plan) == 100
    for each in plan:
        frozen = [fault.role for fault in each.faults if fault.kind == "freeze"]
        assert len(frozen) == len(set(frozen))
