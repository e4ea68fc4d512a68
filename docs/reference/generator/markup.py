"""Markdown's pieces, and the prose that the pages are given."""

import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

NOTES = tomllib.loads(Path(__file__).with_name("notes.toml").read_text(encoding="utf-8"))


def notes_on(section: str, names: Iterable[str]) -> dict[str, Any]:
    """One for each name, and none for a name that the code no longer has."""
    if unmatched := NOTES[section].keys() ^ set(names):
        raise SystemExit(f"[{section}] in notes.toml and the code differ on: {', '.join(sorted(unmatched))}")
    return NOTES[section]


def code(value: object) -> str:
    return f"`{value}`"


def codes(values: Iterable[object]) -> str:
    return ", ".join(map(code, values))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"

    return "\n".join(map(line, [header, ["---"] * len(header), *rows]))
