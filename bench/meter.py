"""Where the machine's CPU time goes while a job runs."""

import time
from contextlib import contextmanager

import psutil


def _seconds():
    """The load is this process. Of its descendants, the broker is Java, and ours are the rest."""
    me = psutil.Process()
    spent = {"signoff": 0.0, "broker": 0.0, "load": time.process_time(), "idle": psutil.cpu_times().idle}
    for child in me.children(recursive=True):
        spent["broker" if child.name() == "java" else "signoff"] += sum(child.cpu_times()[:2])
    return spent


@contextmanager
def metering(actions):
    """Gives a dict that holds the figures once the block has ended."""
    figures, before, began = {"n": actions}, _seconds(), time.monotonic()
    yield figures
    figures["actions_per_s"] = round(actions / (time.monotonic() - began))
    figures["cpu_us_per_action"] = {name: round((s - before[name]) / actions * 1e6) for name, s in _seconds().items()}
