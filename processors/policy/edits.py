"""The lines of code that a write, an edit or a patch changes."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from signoff.processors.policy.source_code import code_lines, syntax_of, without_sentences
from signoff.processors.work_limit import spend
from signoff.schemas.strict_json import Json

MEMBERS = ("kind", "added", "removed", "enclosing", "is_empty")

_before = re.compile(r"old|(?:from|before|find|search|original)(?:_?(?:text|string|content))?$", re.I)
_not_text = re.compile(r"(?:file|notebook)?_?(?:path|name|file)$|(?:description|message|cell_\w+|edit_mode)$", re.I)
_patched_file = re.compile(r"^(?:--- a/|\+\+\+ |\*\*\* \w+ File: )(\S+)", re.M)
_PATCHES = ("patch", "diff")


def edit_facts(content: Json, paths: list[str]) -> Json:
    """See `edit` in docs/policy/packs.md."""
    names = list(paths)
    replacements = list(_replacements([content.get("args"), content.get("diff")], names))
    syntax = syntax_of(names)
    added, removed, enclosing, is_empty = list[str](), list[str](), list[str](), bool(replacements)
    for before, after in replacements:
        old, new = code_lines(before, syntax), code_lines(after, syntax)
        is_empty = is_empty and not before and not new
        if not old or not new:
            removed += old
            added += new
            continue
        spend(3 * (len(old) + len(new)))
        for lines, changed, into in zip((old, new), _changed(old, new), (removed, added), strict=True):
            into += [lines[number] for number in sorted(changed)]
            enclosing += _enclosing(lines, changed)
    parts = {"added": added, "removed": removed, "enclosing": enclosing}
    code = {name: without_sentences("\n".join(lines), syntax) for name, lines in parts.items()}
    return code | {"kind": syntax.kind, "is_empty": is_empty}


def _replacements(node: Any, names: list[str]) -> Iterator[tuple[str, str]]:
    """Each text before and after. The files that a patch names are added to `names`."""
    if isinstance(node, list):
        spend(len(node))
        if lines := [item for item in node if isinstance(item, str)]:
            yield "", "\n".join(lines)
        for item in node:
            yield from _replacements(item, names)
    elif isinstance(node, dict):
        spend(3 * len(node))
        before, after = list[str](), list[str]()
        for key, value in node.items():
            if isinstance(value, list) and _before.match(key):
                before += map(str, value)
            elif not isinstance(value, str):
                yield from _replacements(value, names)
            elif key in _PATCHES:
                spend(len(value) / 20 + 2 * value.count("\n"))
                names += [name for name in _patched_file.findall(value) if name != "/dev/null"]
                yield from ((_side(hunk, "-", "+"), _side(hunk, "+", "-")) for hunk in value.split("\n@@"))
            elif not _not_text.match(key):
                (before if _before.match(key) else after).append(value)
        if before or after:
            yield "\n".join(before), "\n".join(after)


def _side(hunk: str, own: str, other: str) -> str:
    lines = (line for line in hunk.split("\n") if not line.startswith((other, f"{own * 3} ")))
    return "\n".join(line[1:] if line.startswith((own, " ")) else line for line in lines)


def _changed(old: list[str], new: list[str]) -> tuple[set[int], set[int]]:
    """The numbers of the lines that go, and of those that come. A line that moves does both.

    A shortest diff takes quadratic time. This one is linear, and errs by counting more lines as moved.
    """
    start, end = _same_ends(old, new)
    spans = range(start, len(old) - end), range(start, len(new) - end)
    shared = Counter(old[n] for n in spans[0]) & Counter(new[n] for n in spans[1])
    kept_old, kept_new = _among(old, spans[0], shared.copy()), _among(new, spans[1], shared)
    start, end = _same_ends([old[n] for n in kept_old], [new[n] for n in kept_new])
    del kept_old[start : len(kept_old) - end], kept_new[start : len(kept_new) - end]
    return set(spans[0]).difference(kept_old), set(spans[1]).difference(kept_new)


def _same_ends(old: list[str], new: list[str]) -> tuple[int, int]:
    """How many lines are the same at the start, and then at the end."""
    most = min(len(old), len(new))
    start = next((n for n in range(most) if old[n] != new[n]), most)
    return start, next((n for n in range(most - start) if old[-1 - n] != new[-1 - n]), most - start)


def _among(lines: list[str], numbers: range, left: Counter[str]) -> list[int]:
    found = []
    for number in numbers:
        if left[lines[number]]:
            left[lines[number]] -= 1
            found.append(number)
    return found


def _enclosing(lines: list[str], changed: set[int]) -> Iterator[str]:
    """The unchanged lines that open a block with a change in it, going by indentation."""
    depth = 0
    for number in reversed(range(len(lines))):
        indent = len(lines[number]) - len(lines[number].lstrip())
        if number in changed:
            depth = indent
        elif indent < depth:
            depth = indent
            yield lines[number]
