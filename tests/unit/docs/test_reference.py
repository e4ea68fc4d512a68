import subprocess
import sys

from support import ROOT

REFERENCE = ROOT / "docs" / "reference"


def pages_in(folder):
    return {page.name: page.read_text(encoding="utf-8") for page in folder.glob("*.md")}


def test_the_reference_is_what_the_code_generates(tmp_path):
    subprocess.run([sys.executable, REFERENCE / "generator", tmp_path], check=True)
    assert pages_in(REFERENCE) == pages_in(tmp_path), "run `make reference`"
