"""A short run, and the checker on effects that no run should produce."""

import json
import os
import subprocess
import sys

import msgspec
import pytest

from chaos import faults, script
from chaos.checker import DO, Action, Checker
from chaos.script import Story
from chaos.targets import Effect
from support import ROOT

_SLOW = pytest.mark.timeout(900)


def chaos(*arguments):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    run = subprocess.run([sys.executable, "-m", "chaos", *arguments], env=environment, stdout=subprocess.PIPE)
    figures = json.loads(run.stdout)
    assert run.returncode == bool(figures["broken"])
    return figures


@_SLOW
def test_a_short_run_keeps_the_promises():
    figures = chaos("--actions=3000", "--faults=5")
    assert figures["broken"] == [], figures
    assert figures["faults"] == 5
    assert figures["audit_offsets_compacted"] > 0
    assert figures["sent"].keys() == {"approvals", "rejections", "revisions", "undos", "repeats"}


@_SLOW
@pytest.mark.skipif("CHAOS_MUTANTS" not in os.environ, reason="three more runs; set CHAOS_MUTANTS=1")
@pytest.mark.parametrize(
    ("guard", "faults", "signs"),
    [
        ("digest", 0, {"effects_without_approval"}),
        ("ledger", 3, {"effects_twice"}),
        ("fencing", 3, {"effects_twice", "log_verifies"}),
    ],
)
def test_a_run_fails_without_a_guard(guard, faults, signs):
    figures = chaos(f"--without={guard}", f"--faults={faults}", "--no-rolling-restart", "--patience=40")
    assert signs & set(figures["broken"]), figures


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
    plan = faults.plan(1, 125, single_node=True)
    killed = [[fault.number for fault in each.faults if fault.role == faults.BROKER] for each in plan]
    assert killed == [[0]] * 100


def test_a_plan_follows_from_its_seed_and_never_freezes_a_whole_role():
    plan = faults.plan(7, 100)
    assert plan == faults.plan(7, 100) != faults.plan(8, 100)
    assert sum(len(each.faults) for each in plan) == 100
    for each in plan:
        frozen = [fault.role for fault in each.faults if fault.kind == "freeze"]
        assert len(frozen) == len(set(frozen))
