"""Programs that some tests need, and that a fresh machine may lack."""

import os
import shutil

import pytest


def program(name, also_in=()):
    """Its path. Without it the test is skipped, except in CI."""
    path = shutil.which(name) or shutil.which(name, path=os.pathsep.join(map(str, also_in)))
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path
