"""Starting `signoff` as a user would."""

import itertools
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from signoff.streams.kafka.embedded_broker import free_port

SIGNOFF = str(Path(sys.executable).with_name("signoff"))
_BROKER_WITHOUT_FSYNC = Path(__file__).with_name("broker_without_fsync.py")

# Below the range that the kernel hands to outgoing connections, so a port stays free until it is used.
_PORTS = itertools.cycle([10_000 + (os.getpid() * 211 + step) % 20_000 for step in range(20_000)])


def a_port():
    return next(filter(free_port, _PORTS))


def eventually(probe, seconds=60):
    """What `probe` returns, once that is truthy."""
    give_up_at = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < give_up_at, f"still {found!r} after {seconds} s"
        time.sleep(0.05)
    return found


def signoff(*arguments, cwd=None, env=None, stdin="", timeout=180):
    command = [SIGNOFF, *map(str, arguments)]
    return subprocess.run(
        command, cwd=cwd, env=os.environ | (env or {}), input=stdin, capture_output=True, text=True, timeout=timeout
    )


def one_line_error(result):
    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    return result.stderr


class Process:
    def __init__(self, *arguments, log, env=None, command=(SIGNOFF,)):
        self.log = log
        with log.open("w") as file:
            self.popen = subprocess.Popen(
                [*command, *map(str, arguments)], stdout=file, stderr=file, env=os.environ | (env or {}), cwd=log.parent
            )

    def until_it_says(self, text, seconds=120):
        eventually(lambda: text in self.log.read_text() or self.popen.poll() is not None, seconds)
        assert text in self.log.read_text(), self.log.read_text()
        return self

    def stop(self):
        self.popen.send_signal(signal.SIGCONT)
        self.popen.terminate()
        try:
            return self.popen.wait(70)
        finally:
            self.kill()

    def kill(self):
        self.popen.kill()
        self.popen.wait()


@contextmanager
def running_broker(directory, fsync=True):
    directory.mkdir(exist_ok=True)
    data, port, log = directory / "kafka", a_port(), directory / "broker.out"
    if fsync:
        process = Process("broker", "--dir", data, "--port", port, log=log)
    else:
        process = Process(data, port, log=log, command=(sys.executable, "-P", _BROKER_WITHOUT_FSYNC))
    try:
        process.until_it_says("is ready", seconds=600)
        yield f"127.0.0.1:{port}"
    finally:
        process.kill()  # its watchdog ends the broker
