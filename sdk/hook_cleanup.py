"""Cleaning up after a hook that is killed. No process can do that for itself, so a child of the hook does."""

import os
import select
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_STDOUT = 1
_PARENT_WAITS_SECONDS = 1  # Claude Code sends SIGKILL a second and a half after SIGTERM
_CHILD_LIVES_SECONDS = 60


@contextmanager
def if_abandoned(clean_up: Callable[[], None]) -> Iterator[None]:
    """Calls `clean_up` in a child if the block raises, this process dies in it, or nobody reads its output any more."""
    if not hasattr(os, "fork"):
        yield
        return
    to_child, to_parent = socket.socketpair()
    if os.fork() == 0:
        try:
            to_child.close()
            os.setsid()  # Claude Code signals the hook's whole process group
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            if not _finishes(to_parent):
                _detach()
                clean_up()
        finally:
            os._exit(0)
    to_parent.close()
    with to_child:
        try:
            yield
        except BaseException:
            with suppress(OSError):
                to_child.shutdown(socket.SHUT_WR)
                to_child.settimeout(_PARENT_WAITS_SECONDS)
                to_child.recv(1)
            raise
        with suppress(OSError):
            to_child.send(b".")


def _finishes(parent: socket.socket) -> bool:
    watched = select.poll()
    watched.register(parent, select.POLLIN)
    watched.register(_STDOUT, 0)  # it reports an error or a hang-up all the same
    events = dict(watched.poll())
    if parent.fileno() not in events and events[_STDOUT] & (select.POLLERR | select.POLLHUP):
        return False
    return bool(parent.recv(1))


def _detach() -> None:
    """Claude Code waits until the hook's output is closed."""
    signal.alarm(_CHILD_LIVES_SECONDS)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nowhere, stream)
