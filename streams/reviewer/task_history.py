"""What each task has done so far. Its actions lie on every partition, so this follows the whole audit topic."""

import asyncio
import json
from collections import OrderedDict
from dataclasses import dataclass, field

from signoff.processors.review.cases import MAX_EARLIER, in_brief
from signoff.schemas.envelope import Envelope
from signoff.schemas.serde.codec import ENVELOPE
from signoff.schemas.signing import BadSignature
from signoff.schemas.strict_json import Json
from signoff.schemas.topics import Topic
from signoff.streams.clock import now_ms
from signoff.streams.kafka.cluster import Cluster, Record

LOOK_BACK_MS = 24 * 3_600_000  # at a start
MAX_ACTIONS = 50_000  # past it, the task that has been idle longest is forgotten


@dataclass
class _Task:
    actions: dict[str, tuple[int, Json]] = field(default_factory=dict)  # when it was proposed, and its brief
    has_more: bool = False


class TaskHistory:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._following = cluster, asyncio.Event()
        self._tasks: OrderedDict[tuple[str, str], _Task] = OrderedDict()
        self._held: dict[bytes, _Task] = {}  # by action id

    async def before(self, envelope: Envelope) -> tuple[dict[str, Json], bool]:
        """The latest other actions of this agent's task, by id and oldest first, and whether it had more."""
        if (name := _task_of(envelope, json.loads(envelope.proposal))) is None:
            return {}, False
        await self._following.wait()
        for tp, end in (await self._cluster.ends(self._cluster.every_partition(Topic.AUDIT))).items():
            while await self._consumer.position(tp) < end:
                await asyncio.sleep(0.005)
        task = self._tasks.get(name, _Task())
        oldest_first = sorted(task.actions.items(), key=lambda entry: entry[1][0])
        return {other: brief for other, (_, brief) in oldest_first if other != envelope.id}, task.has_more

    async def follow(self) -> None:
        cluster, partitions = self._cluster, self._cluster.every_partition(Topic.AUDIT)
        self._tasks.clear()
        self._held.clear()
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
        for key, record in {each.key: each for each in records if each.value}.items():
            if b'"task":' not in record.value and key not in self._held:
                continue
            try:
                self._cluster.verify(Topic.AUDIT, record)
            except BadSignature:
                continue
            proposal = json.loads((envelope := ENVELOPE.decode(record.value)).proposal)
            if earlier := self._held.pop(key, None):  # a revision may leave its task, and an erased action has none
                del earlier.actions[envelope.id]
            if name := _task_of(envelope, proposal):
                self._note(name, envelope, proposal)

    def _note(self, name: tuple[str, str], envelope: Envelope, proposal: Json) -> None:
        task = self._held[envelope.id.encode()] = self._tasks.setdefault(name, _Task())
        self._tasks.move_to_end(name)
        task.actions[envelope.id] = envelope.history[0].at, in_brief(proposal, envelope.status.value)
        if len(task.actions) > MAX_EARLIER:
            oldest = min(task.actions, key=lambda action_id: task.actions[action_id][0])
            del task.actions[oldest], self._held[oldest.encode()]
            task.has_more = True
        while max(len(self._held), len(self._tasks)) > MAX_ACTIONS:
            for action_id in self._tasks.popitem(last=False)[1].actions:
                del self._held[action_id.encode()]


def _task_of(envelope: Envelope, proposal: Json) -> tuple[str, str] | None:
    task_id = proposal.get("task", {}).get("id")
    return None if task_id is None else (envelope.agent, str(task_id)[:200])
