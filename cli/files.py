"""The files that commands are given. `-` is standard input."""

import io
import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from signoff.schemas.errors import UserError
from signoff.schemas.text_files import decoded

_SPACE = re.compile(r"[\s\ufeff]*")  # a byte order mark too, as between files joined with `cat`
_FENCE = re.compile(r"^ *(```|~~~)", re.MULTILINE)  # no line of JSON starts so
# Finds only where a value ends. Its bytes are passed on untouched, for the strict reader to judge.
_skip_value = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode


def read_text(path: Path | str) -> str:
    try:
        return decoded(sys.stdin.buffer.read() if str(path) == "-" else Path(path).read_bytes())
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None


@contextmanager
def writing_whole(path: Path | None, encoding: str = "utf-8") -> Iterator[TextIO]:
    """The file appears only once it is whole, and only its owner can read it. With no path, standard output."""
    if path is None:
        file = io.TextIOWrapper(sys.stdout.buffer, encoding, newline="")
        yield file
        file.detach()
        return
    draft = path.with_name(f"{path.name}.partial")
    try:
        draft.touch(0o600)
        with draft.open("w", encoding=encoding, newline="") as file:
            yield file
        draft.replace(path)
    except OSError as error:
        if error.filename not in (None, str(draft)):  # the caller's own trouble with another file
            raise
        raise UserError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def read_proposals(path: Path | str) -> Iterator[tuple[int, bytes]]:
    """The line and the JSON of each proposal in a file of JSON, a JSON array or JSON Lines.

    What is not JSON is passed on as well, so that the caller reports it like any other bad proposal.
    """
    text = read_text(path)
    if _after_space(text, 0) == len(text):
        raise UserError(f"{path} holds no proposals")
    if fence := _FENCE.search(text):
        line = text.count("\n", 0, fence.start()) + 1
        raise UserError(f"{path}:{line}: this is Markdown; keep only the JSON between the {fence[1]} lines")
    line, counted = 1, 0
    for start, end in _values(text):
        line += text.count("\n", counted, start)
        counted = start
        yield line, text[start:end].encode()


def _values(text: str) -> Iterator[tuple[int, int]]:
    start = _after_space(text, 0)
    while start < len(text):
        try:
            value, end = _skip_value(text, start)
        except (ValueError, RecursionError):
            value, end = None, _end_of_damage(text, start)
        yield from _items(text, start, value) if value and isinstance(value, list) else [(start, end)]
        start = _after_space(text, end)


def _items(text: str, start: int, array: list[Any]) -> Iterator[tuple[int, int]]:
    end = start
    for _ in array:
        start = _after_space(text, _after_space(text, end) + 1)  # past the bracket or the comma
        end = _skip_value(text, start)[1]
        yield start, end


def _end_of_damage(text: str, start: int) -> int:
    """In JSON Lines the next line is a fresh start. In a broken array or indented object, no part can be trusted."""
    line_end = text.find("\n", start)
    first_line = text[start:line_end].strip()
    spans_lines = first_line == "{" or first_line.startswith("[") or text.startswith((" ", "\t"), line_end + 1)
    return len(text) if line_end < 0 or spans_lines else line_end


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position
