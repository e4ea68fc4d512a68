"""One agent's flood does not keep the others' actions from their preflight."""

import asyncio

from signoff.connectors.base import Action, Checked
from signoff.connectors.none import NoneSettings, Nothing
from signoff.streams.clock import now_ms
from signoff.streams.executor.preflight import _check
from signoff.streams.executor.preflight_backlog import MAX_BYTES, MAX_OF_ONE_AGENT, PreflightBacklog
from signoff.streams.executor.targets import Target


def test_a_flood_leaves_room_for_others_and_is_bounded_in_bytes():
    backlog, large = PreflightBacklog(), 1024 * 1024
    assert sum(backlog.admit(offset, "flood", 100) for offset in range(6000)) == MAX_OF_ONE_AGENT
    assert backlog.admit(6000, "quiet", 100)
    for offset in list(backlog.by_offset):
        backlog.remove(offset)
    admitted = sum(backlog.admit(offset, f"agent-{offset % 3}", large) for offset in range(200))
    assert MAX_BYTES / 2 < admitted * large < MAX_BYTES and backlog.admit(200, "quiet", large)


async def test_agents_take_turns():
    checked = []

    class Noting(Nothing):
        async def check(self, action):
            checked.append(action.agent)
            return await asyncio.sleep(0, Checked())

    target = Target("crm", NoneSettings(kind="none", actions=["*"], max_in_flight=2), Noting())
    actions = [Action("id", "key", agent, "{}") for agent in ["flood"] * 50 + ["quiet"]]
    await asyncio.gather(*(_check(action, target, now_ms() + 600_000) for action in actions))
    assert len(checked) == 51 and checked.index("quiet") <= 4
