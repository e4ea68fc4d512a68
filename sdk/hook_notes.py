"""What the hook remembers. Each event is a new process, so it is kept in small files."""

import hashlib
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

_KEPT_SECONDS = 7 * 86_400


def read(*about: str) -> Any:
    try:
        return json.loads(_path(about).read_text())
    except FileNotFoundError:
        return None


def write(value: Any, *about: str) -> None:
    """Hooks run side by side, so none may see half a note."""
    path = _path(about)
    draft = path.with_suffix(f".{os.getpid()}")
    draft.write_text(json.dumps(value))
    draft.replace(path)


def remove(*about: str) -> None:
    _path(about).unlink(missing_ok=True)


def append(value: Any, *about: str) -> None:
    with _path(about).open("a") as note:
        note.write(json.dumps(value) + "\n")


def take(*about: str) -> list[Any]:
    """Removes the note, and returns all that was appended to it."""
    path = _path(about)
    try:
        lines = path.read_text().splitlines()
        path.unlink()
    except FileNotFoundError:
        return []
    return [json.loads(line) for line in lines]


def forget_old() -> None:
    for note in state_folder("hook").iterdir():
        with suppress(FileNotFoundError):
            if time.time() - note.stat().st_mtime > _KEPT_SECONDS:
                note.unlink()


def _path(about: tuple[str, ...]) -> Path:
    return state_folder("hook") / hashlib.sha256(json.dumps(about).encode()).hexdigest()


def state_folder(name: str) -> Path:
    folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "signoff", name)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
