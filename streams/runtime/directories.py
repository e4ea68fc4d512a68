"""The folders under data_dir in which a process keeps its local state."""

import fcntl
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def own_directory(parent: Path) -> Iterator[Path]:
    """The first numbered folder that no other process holds, so that copies can share one data_dir."""
    for number in itertools.count():
        (directory := parent / str(number)).mkdir(parents=True, exist_ok=True)
        with (directory / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield directory
            return
