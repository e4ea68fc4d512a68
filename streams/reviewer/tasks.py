"""What each task has done so far. Its actions lie on every partition, so this follows the whole audit topic."""

import asyncio
import json
from collections import OrderedDict
from dataclasses import dataclass, field

from signoff.processors.review.cases import MAX_EARLIER, in_brief
from signoff.schemas.codec import ENVELOPE
from signoff.schemas.envelope import Envelope
from signoff.schemas.signing import BadSignature
from signoff.schemas.strict_json import Json
from signoff.streams.clock import now_ms
from signoff.streams.cluster import Cluster, Record
from signoff.streams.config import Topic

LOOK_BACK_MS = 24 * 3_600_000  # at a start
MAX_ACTIONS = 100_000  # past it, the task that has been idle longest is forgotten


@dataclass
class _Task:
    actions: dict[str, tuple[int, Json]] = field(default_factory=dict)  # when it was proposed, and its brief
    forgotten: int = 0


class Tasks:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._following = cluster, asyncio.Event()
        self._tasks: OrderedDict[tuple[str, str], _Task] = OrderedDict()
        self._held = 0

    async def before(self, envelope: Envelope) -> tuple[list[Json], int]:
        """The latest other actions of this agent's task, oldest first, and how many more there were."""
        if (name := _task_of(envelope, json.loads(envelope.proposal))) is None:
            return [], 0
        await self._following.wait()
        for tp, end in (await self._cluster.ends(self._cluster.every_partition(Topic.AUDIT))).items():
            while await self._consumer.position(tp) < end:
                await asyncio.sleep(0.005)
        task = self._tasks.get(name, _Task())
        others = [entry for action_id, entry in task.actions.items() if action_id != envelope.id]
        return [brief for _, brief in sorted(others, key=lambda entry: entry[0])], task.forgotten

    async def follow(self) -> None:
        cluster, partitions = self._cluster, self._cluster.every_partition(Topic.AUDIT)
        self._tasks.clear()
        self._held = 0
        async with cluster.reader(await cluster.ends(partitions)) as self._consumer:
            starts = await self._consumer.offsets_for_times(dict.fromkeys(partitions, now_ms() - LOOK_BACK_MS))
            for tp, start in starts.items():
                if start:
                    self._consumer.seek(tp, start.offset)
            self._following.set()
            try:
                while True:
                    for records in (await self._consumer.getmany(timeout_ms=60_000)).values():
                        self._accept(records)
                    await asyncio.sleep(0)
            finally:
                self._following.clear()

    def _accept(self, records: list[Record]) -> None:
        # Only an action's last record is decoded, and only if it may have a task.
        for record in {each.key: each for each in records if each.value and b'"task":' in each.value}.values():
            try:
                self._cluster.verify(Topic.AUDIT, record)
            except BadSignature:
                continue
            proposal = json.loads((envelope := ENVELOPE.decode(record.value)).proposal)
            if name := _task_of(envelope, proposal):
                self._note(name, envelope, proposal)

    def _note(self, name: tuple[str, str], envelope: Envelope, proposal: Json) -> None:
        task = self._tasks.setdefault(name, _Task())
        self._tasks.move_to_end(name)
        self._held += envelope.id not in task.actions
        task.actions[envelope.id] = envelope.history[0].at, in_brief(proposal, envelope.status.value)
        if len(task.actions) > MAX_EARLIER:
            del task.actions[min(task.actions, key=lambda action_id: task.actions[action_id][0])]
            task.forgotten, self._held = task.forgotten + 1, self._held - 1
        if self._held > MAX_ACTIONS:
            self._held -= len(self._tasks.popitem(last=False)[1].actions)


def _task_of(envelope: Envelope, proposal: Json) -> tuple[str, str] | None:
    task_id = proposal.get("task", {}).get("id")
    return None if task_id is None else (envelope.agent, str(task_id)[:200])
