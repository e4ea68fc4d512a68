"""What the console knows of each action. It follows `audit` in memory, and writes the SQL table behind."""

import asyncio
import itertools
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from aiokafka.errors import KafkaError

from signoff.console.views.action_table import Rebuilding, Table
from signoff.processors.audit.filter import Filter
from signoff.schemas import ids
from signoff.schemas.envelope import Envelope
from signoff.schemas.serde.codec import ENVELOPE
from signoff.schemas.topics import Topic
from signoff.streams.background import running
from signoff.streams.clock import wait_at_most
from signoff.streams.control import Control
from signoff.streams.gate.envelope_store import version_in
from signoff.streams.kafka.cluster import Record
from signoff.streams.kafka.follower import Follower

T = TypeVar("T")

_MAX_UNSAVED_BYTES = 128 * 1024 * 1024
_ROWS_PER_SAVE = 2000
_SAVE_AFTER_SECONDS = 0.5  # most actions have ended by then, and are written once
_CHECK_EVERY_SECONDS = 2
_REBUILT_WITHIN_SECONDS = 5  # how long a read that meets damage waits, before it is told to try again


class View:
    def __init__(self, control: Control, table: Table) -> None:
        self._cluster, self._control, self.table = control.cluster, control, table
        self._unsaved: dict[str, tuple[int, bytes]] = {}  # version and value
        self._unsaved_bytes = 0
        self._last_saved: dict[str, int] = {}  # versions, for a reply that comes a moment after its envelope
        self._read: dict[int, int] = {}
        self._watchers: defaultdict[str, set[asyncio.Event]] = defaultdict(set)
        self._arrived, self._saving = asyncio.Event(), asyncio.Lock()
        self._follower, self._suspect = Follower(self._cluster, Topic.AUDIT), asyncio.Event()
        self._source = ""

    async def get(self, action_id: str) -> Envelope | None:
        return await self._despite_damage(lambda: self._get(action_id))

    async def until(self, action_id: str, holds: Callable[[Envelope], bool], seconds: float) -> Envelope | None:
        """The envelope once `holds` is true of it, or as it is when the time is up."""
        with self._watching(action_id) as changed:
            envelope = await self.get(action_id)
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while not (envelope and holds(envelope)):
                        await changed.wait()
                        changed.clear()
                        envelope = await self.get(action_id)
            return envelope

    async def expect(self, action_id: str, version: int, seconds: float = 1) -> None:
        """Wait briefly for this version to arrive from `audit`. Unlike `until`, it does not read the table."""
        with self._watching(action_id) as changed, suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while max(self._unsaved.get(action_id, (0,))[0], self._last_saved.get(action_id, 0)) < version:
                    await changed.wait()
                    changed.clear()

    async def catch_up(self, seconds: float, action_id: str | None = None) -> bool:
        """Whether everything that is on the topic now, or on one action's partition, was read in time."""
        if self.table.damage:
            self._start_again()
        return await self._follower.catch_up(seconds, lambda each: not action_id or each == ids.partition_of(action_id))

    async def search(self, search: Filter, limit: int) -> list[Envelope]:
        async def read() -> list[Envelope]:
            await self.refresh()
            return await asyncio.to_thread(self.table.search, search, limit)

        return await self._despite_damage(read)

    async def refresh(self) -> None:
        with suppress(TimeoutError):  # under a flood the table may lag
            async with asyncio.timeout(2):
                await self.catch_up(1)
                await asyncio.shield(self._save())

    async def follow(self) -> None:
        async with self._saving:
            self._suspect.clear()
            source = await self._source_now()
            if source != self._source:
                self._forget()
            self._source, read_before = source, self._read
            self._read = await asyncio.to_thread(self.table.positions, source)
            if await self._is_cut_back(self._read, read_before):
                self._forget()
                self.table.damage = "the audit topic was cut back"
                self._read = await asyncio.to_thread(self.table.positions, source)
        firsts = await self._cluster.beginnings(self._follower.partitions)
        starts = {tp: max(first, self._read.get(tp.partition, 0)) for tp, first in firsts.items()}
        async with self._follower.opened(starts), running(self._keep_saving(), self._keep_checking()):
            await self._follower.keep_reading(self._accept, then=self._save_if_full)

    async def _get(self, action_id: str) -> Envelope | None:
        unsaved = ENVELOPE.decode(self._unsaved[action_id][1]) if action_id in self._unsaved else None
        if unsaved and unsaved.history[0].at > self.table.newest:
            return unsaved
        # What arrived last may be an old record that was copied back onto the topic.
        if self.table.database.is_remote:
            saved = await asyncio.to_thread(self.table.get, action_id)
        else:
            saved = self.table.get(action_id)
        return unsaved if unsaved and (not saved or unsaved.version >= saved.version) else saved

    async def _despite_damage(self, read: Callable[[], Awaitable[T]]) -> T:
        try:
            return await read()
        except Rebuilding:
            self._start_again()
            if not await self.catch_up(_REBUILT_WITHIN_SECONDS):
                raise
            return await read()

    def _start_again(self) -> None:
        if self._follower.current.is_set():
            self._follower.current.clear()
            self._suspect.set()

    async def _source_now(self) -> str:
        """An id of the audit log. A reseal changes it, since the topic may then hold less than the table does."""
        topic_id = await self._cluster.topic_id(Topic.AUDIT)
        resealed = sum(
            self._control.snapshot.accepted_below(Topic.AUDIT, each) for each in range(self._cluster.partitions)
        )
        return f"{topic_id} {resealed}" if resealed else topic_id

    async def _is_cut_back(self, *positions: dict[int, int]) -> bool:
        reached = [pair for each in positions for pair in each.items()]  # before the ends, since reading goes on
        ends = await self._follower.ends()
        return any(tp.partition == partition and end < at for tp, end in ends.items() for partition, at in reached)

    def _forget(self) -> None:
        self._unsaved, self._unsaved_bytes, self._last_saved, self._read = {}, 0, {}, {}

    async def _keep_checking(self) -> None:
        """A consumer does not notice that its topic was made again, nor an idle table that it was damaged."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_EVERY_SECONDS):
                    await self._suspect.wait()
                raise Rebuilding
            with suppress(KafkaError):  # while Kafka is away, what we have stays readable
                if await self._source_now() != self._source or await self._is_cut_back(self._read):
                    raise Rebuilding
            async with self._saving:
                await asyncio.to_thread(self.table.check)

    @contextmanager
    def _watching(self, action_id: str) -> Iterator[asyncio.Event]:
        self._watchers[action_id].add(changed := asyncio.Event())
        try:
            yield changed
        finally:
            self._watchers[action_id].discard(changed)
            if not self._watchers[action_id]:
                del self._watchers[action_id]

    def _accept(self, records: list[Record]) -> None:
        for record, state in self._follower.verified(records, warn=True):
            action_id, version = record.key.decode(), version_in(state)
            earlier_version, earlier = self._unsaved.get(action_id, (0, b""))
            if version >= earlier_version:
                self._unsaved[action_id] = version, record.value
                self._unsaved_bytes += len(record.value) - len(earlier)
                for changed in self._watchers.get(action_id, ()):
                    changed.set()
        self._read[records[-1].partition] = records[-1].offset + 1
        self._arrived.set()

    async def _save_if_full(self) -> None:
        if self._unsaved_bytes > _MAX_UNSAVED_BYTES:
            await asyncio.shield(self._save())

    async def _keep_saving(self) -> None:
        while True:
            await wait_at_most(self._arrived, 3600)
            await asyncio.sleep(_SAVE_AFTER_SECONDS)
            await asyncio.shield(self._save())  # its thread would go on, and write into a rebuilt table

    async def _save(self) -> None:
        """Save all unsaved envelopes. The offsets are saved with the last rows, so a crash only repeats work."""
        async with self._saving:
            self._last_saved = {action_id: version for action_id, (version, _) in self._unsaved.items()}
            entries, positions = iter(list(self._unsaved.items())), dict(self._read)
            while chunk := list(itertools.islice(entries, _ROWS_PER_SAVE)):
                last = len(chunk) < _ROWS_PER_SAVE
                values = [entry[1] for _, entry in chunk]
                await asyncio.to_thread(self.table.save, values, positions if last else {})
                for action_id, entry in chunk:
                    if self._unsaved[action_id] is entry:
                        self._unsaved_bytes -= len(self._unsaved.pop(action_id)[1])
