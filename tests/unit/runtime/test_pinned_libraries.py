"""What we declare and document because of faults in aiokafka and Faust."""

import subprocess
import sys
import tomllib
from importlib.metadata import requires, version

import pytest
from packaging.requirements import Requirement

from support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DECLARED = {each.name: each.specifier for each in map(Requirement, PROJECT["dependencies"])}


@pytest.mark.parametrize("library", ["aiokafka", "faust-streaming"])
def test_a_patched_library_is_pinned_to_the_version_that_these_tests_run_on(library):
    assert str(DECLARED[library]) == f"=={version(library)}"


def test_we_declare_packaging_because_faust_needs_it_and_does_not():
    without = "import sys, aiokafka; sys.modules['packaging.version'] = None; import faust.transport.drivers.aiokafka"
    failure = subprocess.run([sys.executable, "-c", without], capture_output=True, text=True).stderr
    assert "ModuleNotFoundError" in failure and "packaging" in failure
    assert "packaging" not in {each.name for each in map(Requirement, requires("faust-streaming")) if not each.marker}
    assert "packaging" in DECLARED


@pytest.mark.parametrize("advice", ["isolation.level=read_committed", "Control batch did not contain any records"])
def test_the_manual_warns_those_who_read_our_topics(advice):
    assert any(advice in page.read_text(encoding="utf-8") for page in (ROOT / "docs").rglob("*.md"))
