"""Reads the data tables that ship in this package."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any


@cache
def table(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath(name).read_text(encoding="utf-8"))


def words(text: str) -> list[str]:
    """Tables write a list as one string with spaces, which is easier on the eye than quotes and commas."""
    return text.split()
