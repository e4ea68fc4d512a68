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
    figures = chaos("--actions=3000", "--faults=5", "--roles", "combined", "separate")
    assert figures["broken"] == [], figures
    struck = {"combined_empty_disk", "combined_freeze", "gate_freeze", "broker_kill", "compaction"}
    assert figures["faults_by_kind"] == dict.fromkeys(struck, 1)
    assert figures["audit_offsets_compacted"] > 0
    assert figures["sent"].keys() == {"approvals", "rejections", "revisions", "undos", "repeats"}


@_SLOW
@pytest.mark.skipif("CHAOS_MUTANTS" not in os.environ, reason="five more runs; set CHAOS_MUTANTS=1")
@pytest.mark.parametrize(
    ("guard", "roles", "faults", "signs"),
    [
        ("digest", "combined", 0, {"effects_without_approval"}),
        ("ledger", "combined", 3, {"effects_twice"}),
        ("ledger", "separate", 3, {"effects_twice"}),
        ("fencing", "combined", 3, {"effects_twice", "log_verifies"}),
        ("fencing", "separate", 3, {"effects_twice", "log_verifies"}),
    ],
)
def test_a_run_fails_without_a_guard(guard, roles, faults, signs):
    size = f"--faults={faults}", f"--actions={20_000 if faults else 2000}"  # a fault must meet calls in flight
    figures = chaos(f"--without={guard}", f"--roles={roles}", *size, "--no-rolling-restart", "--patience=40")
    assert signs & set(figures["broken"]), figures
