"""The task of a proxy's calls. MCP names no conversation, so an agent's proxies on one machine agree on a session.

With an id for each process, mail that is read through one proxy would not mark what is sent through another, and a
call that is repeated after a restart would be a new action.
"""

import hashlib
import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from signoff.hook_notes import state_folder

_REFRESH_SECONDS = 30
OUTLASTS_SECONDS = 600 + _REFRESH_SECONDS  # as long as the gate joins identical calls


@contextmanager
def session(agent_key: str) -> Iterator[str | None]:
    """Joins the agent's session, or starts one. None if it cannot be kept: the calls then have no task."""
    with ExitStack() as stack:
        task_id = None
        with suppress(OSError, ImportError, RuntimeError):  # no folder to write in, no `flock`, or no home
            path = state_folder("mcp") / hashlib.sha256(agent_key.encode()).hexdigest()
            task_id = stack.enter_context(_joined(path))
        yield task_id


@contextmanager
def _joined(path: Path) -> Iterator[str]:
    """Each proxy holds a shared lock on the file while it runs, so one that gets it alone knows that no other runs."""
    import fcntl

    with path.open("a+") as note:
        with path.with_suffix(".joining").open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)  # a client starts all of its servers at once
            with suppress(BlockingIOError):
                fcntl.flock(note, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if time.time() - path.stat().st_mtime > OUTLASTS_SECONDS or not path.stat().st_size:
                    path.write_text(f"mcp-{uuid.uuid4().hex[:16]}")
            fcntl.flock(note, fcntl.LOCK_SH)
            task_id = path.read_text()
        stopped = threading.Event()
        threading.Thread(target=_keep_fresh, args=(path, stopped), daemon=True).start()
        try:
            yield task_id
        finally:
            stopped.set()


def _keep_fresh(path: Path, stopped: threading.Event) -> None:
    """The file's time says when a proxy last ran. A client may kill its servers, so it cannot be set at the end."""
    while True:
        with suppress(OSError):
            os.utime(path)
        if stopped.wait(_REFRESH_SECONDS):
            return
