"""When an executor holds a commit back for more answers."""

import asyncio
from collections import Counter
from types import SimpleNamespace

import pytest

from signoff.streams.executor import dispatcher


@pytest.mark.parametrize(
    ("writers", "queued", "calling", "waits"),
    [
        ({"slow"}, {"slow"}, {"slow"}, True),
        ({"slow"}, set(), {"slow"}, False),
        ({"fast"}, {"slow"}, {"slow", "fast"}, False),
        ({"slow", "fast"}, {"slow", "fast"}, {"slow"}, False),
        (set(), {"slow"}, {"slow"}, False),
    ],
)
async def test_only_targets_with_more_to_come_wait(monkeypatch, writers, queued, calling, waits):
    monkeypatch.setattr(dispatcher, "FILL_FOR_SECONDS", 3600)
    runner = SimpleNamespace(awaiting_commit=writers, calls_out=Counter(calling))
    stand_in = SimpleNamespace(_runner=runner, _queues=Counter(queued))
    filling = asyncio.create_task(dispatcher.Dispatcher.let_commit_fill(stand_in))
    await asyncio.sleep(0)
    assert filling.done() != waits
    runner.calls_out.clear()
    await filling
    assert not writers
