"""Where the machine's CPU time goes while a job runs."""

import time
from contextlib import contextmanager

import psutil


def _seconds(load):
    """The load is this process and the one with that id. Of the others below it, all but Java are ours."""
    me = psutil.Process()
    spent = {"signoff": 0.0, "broker": 0.0, "load": time.process_time(), "idle": psutil.cpu_times().idle}
    for child in me.children(recursive=True):
        whose = "load" if child.pid == load else "broker" if child.name() == "java" else "signoff"
        spent[whose] += sum(child.cpu_times()[:2])
    return spent


@contextmanager
def metering(actions, load=None):
    """Gives a dict that holds the figures once the block has ended."""
    figures, before, began = {"n": actions}, _seconds(load), time.monotonic()
    yield figures
    figures["actions_per_s"] = round(actions / (time.monotonic() - began))
    spent = {name: seconds - before[name] for name, seconds in _seconds(load).items()}
    figures["cpu_us_per_action"] = {name: round(seconds / actions * 1e6) for name, seconds in spent.items()}
