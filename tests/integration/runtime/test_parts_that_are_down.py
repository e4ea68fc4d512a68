"""A lane or a reader that fails shows in a metric, in `doctor` and in the log."""

import json
import sys

import pytest

from support.processes import eventually

# One lane and one of the console's readers fail for as long as the file `broken` exists.
BREAKABLE = """
from importlib.metadata import entry_points
from pathlib import Path
from signoff.console.views.pending import Queue
from signoff.streams.gate import limits

def breakable(work):
    async def unless_broken(*arguments, **options):
        if Path("broken").exists():
            raise ZeroDivisionError("text of a record")
        await work(*arguments, **options)
    return unless_broken

limits.serve, Queue.follow = breakable(limits.serve), breakable(Queue.follow)
entry_points(group="console_scripts")["signoff"].load()()
"""
PARTS = ("lane limits-0", "the queue")


@pytest.fixture
def gate(deploy):
    return deploy("rules: []", kafka={"partitions": 1})


def finding(gate):
    """`doctor` has only Kafka in common with the process."""
    (gate.directory / "elsewhere.yaml").write_text(json.dumps(gate.settings | {"data_dir": "elsewhere"}))
    lines = gate.command("doctor", "gate", "console", "--json", "--config", "elsewhere.yaml").stdout.splitlines()
    [found] = (each for each in map(json.loads, lines) if each["check"] == "processes")
    return found["state"], found["detail"]


def test_a_part_is_reported_for_as_long_as_it_is_down(gate):
    (gate.directory / "broken").touch()
    process = gate.start("gate", "console", ready=False, command=(sys.executable, "-c", BREAKABLE))
    for part in PARTS:
        process.until_it_says(f"{part} starts again")
    assert "in unless_broken" in process.log.read_text()  # the traceback
    assert [gate.metric(process, "signoff_down", part=part) for part in (*PARTS, "lane gate-0")] == [1, 1, 0]
    assert [gate.metric(process, "signoff_role_running", role=role) for role in ("console", "executor")] == [1, 0]
    state, detail = eventually(lambda: PARTS[0] in (found := finding(gate))[1] and found)
    assert state == "failed" and all(f"{part} on " in detail for part in PARTS)
    assert "ZeroDivisionError" in detail and "text of a record" not in detail

    (gate.directory / "broken").unlink()
    eventually(lambda: gate.metric(process, "signoff_down") == 0)
    eventually(lambda: finding(gate)[0] == "ok")
    process.stop()
    assert finding(gate) == ("warning", "no gate is running\nno console is running")


def test_a_console_that_was_killed_is_missed(gate, monkeypatch):
    from signoff.cli.doctor import running
    from signoff.cli.doctor.results import Doubtful
    from signoff.streams.runtime import process_status

    def look():
        return gate.with_cluster(lambda cluster: running.processes(cluster, ["console"]))

    process = gate.start("console", ready=False)
    eventually(lambda: gate.with_cluster(process_status.read_statuses))
    assert look() == "1 running, and no part of them is down"
    process.kill()
    monkeypatch.setattr(process_status, "SILENT_AFTER_SECONDS", 0)
    with pytest.raises(
        Doubtful, match=f"no console is running: the one on .*:{process.metrics.split(':')[1]} has been"
    ):
        look()
