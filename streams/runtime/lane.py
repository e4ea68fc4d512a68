"""One partition of one role. It restores its state, and then adds its work to the transactions of a commit loop."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError
from aiokafka.structs import OffsetAndMetadata

from signoff.schemas.envelope import DeadLetter
from signoff.schemas.topics import Topic
from signoff.streams import metrics
from signoff.streams.background import running
from signoff.streams.clock import now_ms
from signoff.streams.kafka.cluster import Cluster
from signoff.streams.runtime.input_buffer import EarlyInputBuffer, InputBuffer
from signoff.streams.runtime.output_batch import Ends, OutputBatch
from signoff.streams.runtime.state_store import StateStore

log = logging.getLogger(__name__)

Buffer = TypeVar("Buffer", bound=InputBuffer)
Step = Callable[[float], None]  # adds to `Lane.output`, and is told for how many seconds it may take new work

_LAG_EVERY_SECONDS = 10


class Lane:
    def __init__(
        self, cluster: Cluster, role: str, name: str, partition: int, directory: Path, may_start: asyncio.Event
    ) -> None:
        self.cluster, self.role, self.name, self.partition, self.directory = cluster, role, name, partition, directory
        self.may_start = may_start  # clear while partitions change hands, and at shutdown
        self.on_wake: Callable[[Lane], None] = lambda _: None  # set by its commit loop
        self.finish_calls: Callable[[], Awaitable[bool]] | None = None  # says whether no result is left uncommitted
        self._topic_ids: dict[TopicPartition, str] = {}  # committed with each offset, to notice a recreated topic
        self._failure: asyncio.Future[Exception] | None = None
        self._reset()

    def _reset(self) -> None:
        self.output = OutputBatch(self.cluster, self.partition)  # for the next transaction
        self._taken: list[OutputBatch] = []  # in the transaction under way
        self.step: Step | None = None
        self.trailing: Callable[[], dict[TopicPartition, int]] = dict
        self.repeats = False
        self.early_inputs: dict[Topic, EarlyInputBuffer] = {}
        self._offsets: dict[TopicPartition, int] = {}

    def __str__(self) -> str:
        return f"{self.name}-{self.partition}"

    @property
    def ready(self) -> bool:
        return self.step is not None

    @property
    def is_open(self) -> bool:
        return self._failure is not None and not self._failure.done()

    def tp(self, topic: Topic) -> TopicPartition:
        return self.cluster.tp(topic, self.partition)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Nothing in memory outlives this block, so after any error the lane starts from what is committed."""
        self._reset()
        self._failure = asyncio.get_running_loop().create_future()
        async with AsyncExitStack() as self._stack:
            try:
                await self.commit()  # from here on the last owner is fenced, and its last transaction has ended
                yield
            finally:
                self.fail(RuntimeError(f"lane {self} has closed"))

    async def serve(
        self, step: Step, *, trailing: Callable[[], dict[TopicPartition, int]] = dict, repeats: bool = False
    ) -> None:
        """Have `step` run before a commit whenever the lane was woken, until the lane fails.

        `trailing` gives the offsets of inputs that may be read twice, and so need not go with every commit.
        A step that `repeats` may run several times for one transaction.
        """
        assert self._failure
        if self.is_open:
            self.step, self.trailing, self.repeats = step, trailing, repeats
            self.wake()
        try:
            raise await asyncio.shield(self._failure)
        finally:
            self.step = None

    async def commit(self) -> Ends:
        """Returns once all that is in `output` is committed."""
        assert self._failure
        committed = asyncio.get_running_loop().create_future()
        self.output.after_commit.append(committed.set_result)
        self.wake()
        await asyncio.wait([committed, self._failure], return_when=asyncio.FIRST_COMPLETED)
        if self._failure.done():
            raise self._failure.result()
        return committed.result()  # type: ignore[no-any-return]

    def send(self, topic: Topic, key: bytes, message: msgspec.Struct) -> None:
        """For a task of the lane. What it sends without a wait between commits together."""
        self.output.add_json(topic, key, message)
        self.wake()

    def after_commit(self, action: Callable[[], None]) -> None:
        self.output.after_commit.append(lambda _: action())
        self.wake()

    def wake(self) -> None:
        self.on_wake(self)

    def fail(self, error: Exception) -> None:
        """The lane adds nothing more to any transaction, and starts again."""
        if self._failure and not self._failure.done():
            self._failure.set_result(error)
        self._reset()

    def take_output(self) -> OutputBatch:
        output, self.output = self.output, OutputBatch(self.cluster, self.partition)
        self._taken.append(output)
        return output

    def moved(self, offsets: dict[TopicPartition, int]) -> dict[TopicPartition, OffsetAndMetadata]:
        """The offsets to commit: none, if all of them are committed already."""
        if offsets.items() <= self._offsets.items():
            return {}
        self._offsets |= offsets
        return {tp: OffsetAndMetadata(offset, self._topic_ids.get(tp, "")) for tp, offset in offsets.items()}

    def committed(self, ends: Ends) -> None:
        taken, self._taken = self._taken, []
        for output in taken:
            for action in output.after_commit:
                action(ends)

    async def run_beside(self, *work: Coroutine[Any, Any, None]) -> None:
        """Run these until the lane closes. An error in one of them restarts the lane."""
        await self._stack.enter_async_context(running(*work))

    async def open_store(self, changelog: Topic, topic_id: str) -> StateStore:
        name = str(self) if changelog is not Topic.PENDING else f"pending-{self.partition}"
        tp = self.tp(changelog)
        store = StateStore(self.directory / name, topic_id, end=(await self.cluster.ends([tp]))[tp])
        self._stack.callback(store.close)
        await self.run_beside(store.compact_periodically())
        return store

    async def feed(self, topic: Topic) -> InputBuffer:
        """Start reading at the committed offset. Call it after the state is restored."""
        return await self._buffer(topic, InputBuffer)

    async def feed_early(self, topic: Topic) -> InputBuffer:
        """As `feed`, but it takes what a lane of this process writes there before that commits. Its offset trails."""
        self.early_inputs[topic] = buffer = await self._buffer(topic, EarlyInputBuffer)
        return buffer

    async def _buffer(self, topic: Topic, kind: type[Buffer]) -> Buffer:
        tp = self.tp(topic)
        self._topic_ids[tp] = await self.cluster.topic_id(topic)
        start = await self._start_of(tp)
        buffer = kind(await self._stack.enter_async_context(self.cluster.reader({tp: start})), tp, start, self.wake)
        await self.run_beside(buffer.fetch(), self._report_lag(buffer, topic))
        return buffer

    async def _start_of(self, tp: TopicPartition) -> int:
        """The committed offset, if the topic still has it. A dead letter says what was lost."""
        cluster, is_intake = self.cluster, tp == self.tp(Topic.PROPOSED)
        offset, topic_id = (await cluster.admin.committed(cluster.group(self.role), [tp]))[tp]
        first, end = (await cluster.beginnings([tp]))[tp], (await cluster.ends([tp]))[tp]
        offset = max(offset, 0) if topic_id in ("", self._topic_ids[tp]) else 0
        start, reason = max(offset, first), None
        if offset > end:
            reason = f"the topic was cut back from offset {offset} to {end} or below"
            # Our own records can be read again, but a proposal with no key would run again.
            start = end if is_intake and topic_id else first
        elif offset < first and is_intake:
            reason = f"offsets {offset} to {first - 1} were deleted before the gate read them"
        if reason:
            log.error("%s, partition %d: %s", tp.topic, tp.partition, reason)
            self.output.add_dead_letter(DeadLetter(reason, tp.topic, tp.partition, offset, now_ms(), None))
            self.output.offsets[tp] = start
            await self.commit()
        self._offsets[tp] = start
        return start

    async def _report_lag(self, buffer: InputBuffer, topic: Topic) -> None:
        gauge = metrics.LAG.labels(self.name, topic, self.partition)
        try:
            while True:
                with suppress(KafkaError, TimeoutError):
                    gauge.set(await buffer.left_below((await self.cluster.ends([buffer.tp]))[buffer.tp]))
                await asyncio.sleep(_LAG_EVERY_SECONDS)
        finally:  # the partition's next owner reports it
            metrics.LAG.remove(self.name, topic, self.partition)
