"""A short run, and runs that must fail because a guard is taken away."""

import json
import os
import subprocess
import sys

import pytest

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
