"""The order in which actions are reviewed, and what the reviewer holds of them meanwhile."""

from types import SimpleNamespace

from signoff.streams.reviewer.contexts import MAX_BYTES, Contexts
from signoff.streams.reviewer.pending import FairQueue


def test_agents_take_turns():
    queue = FairQueue()
    for action_id in ("a1", "a2", "a3", "a4", "b1", "b2", "c1", "a1"):
        queue.add(action_id[0], action_id)
    queue.discard("a", "a3")
    queue.discard("c", "c1")
    queue.discard("d", "d1")
    assert [queue.take() for _ in range(5)] == ["a1", "b1", "a2", "b2", "a4"]
    assert not queue


async def test_only_the_latest_contexts_stay_in_memory():
    contexts = Contexts(None, 0)
    for offset in range(10):
        contexts.keep(f"key {offset}", SimpleNamespace(offset=offset, value=bytes(MAX_BYTES // 2)))
    assert list(contexts._latest) == ["key 8", "key 9"] and "key 0" in contexts
    contexts.drop("key 0")
    assert await contexts.read("key 0") is None
