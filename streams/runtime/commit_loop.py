"""The loop that steps a process's lanes, and commits all that they did in one transaction."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection, Iterable

from aiokafka import TopicPartition
from aiokafka.structs import OffsetAndMetadata

from signoff.streams.clock import wait_at_most
from signoff.streams.kafka.cluster import Cluster
from signoff.streams.runtime.lane import Lane
from signoff.streams.runtime.output_batch import Ends, Outgoing
from signoff.streams.runtime.transactions import Transactions

WORK_SECONDS = 0.15  # of new work in one transaction, so that a flood holds up no decision or result for longer
_TRAIL_SECONDS = 1


class CommitLoop:
    def __init__(self, cluster: Cluster, transactions: Transactions, lanes: Collection[Lane]) -> None:
        self._cluster, self._transactions, self._lanes = cluster, transactions, lanes
        self._by_partition: dict[int, list[Lane]] = defaultdict(list)
        self._woken: dict[Lane, None] = {}  # in the order of their turns
        self._wanted, self._should_stop, self._trail_at = asyncio.Event(), False, 0.0
        self._begin()
        for lane in lanes:
            self._by_partition[lane.partition].append(lane)
            lane.on_wake = self._wake
            lane.wake()

    async def run(self) -> None:
        """Returns after `stop`, with nothing left half done. After an error, every lane must start again."""
        is_last = False
        while not is_last:
            await wait_at_most(self._wanted, _TRAIL_SECONDS)
            is_last = self._should_stop
            self._step_all()  # executors give their results, and gates take those and new proposals
            self._step_again()  # executors take the clearances
            await asyncio.sleep(0)  # their runners write the claims
            self._step_again()  # executors give the claims
            self._add_trailing_offsets(is_last)
            has_work = self._records or self._offsets
            ends = await self._transactions.commit(self._records, self._offsets) if has_work else {}
            self._tell_lanes(ends)
            await self._transactions.await_markers()

    def stop(self) -> None:
        self._should_stop = True
        self._wanted.set()

    def lanes_that_wrote_to(self, partitions: Iterable[TopicPartition]) -> set[Lane]:
        """In the last transaction."""
        return {lane for tp in partitions for lane in self._writers.get(tp, ())}

    def _wake(self, lane: Lane) -> None:
        self._woken[lane] = None
        self._wanted.set()

    def _begin(self) -> None:
        self._records: dict[TopicPartition, list[Outgoing]] = defaultdict(list)
        self._offsets: dict[str, dict[TopicPartition, OffsetAndMetadata]] = defaultdict(dict)
        self._writers: dict[TopicPartition, list[Lane]] = defaultdict(list)
        self._stepped: set[Lane] = set()

    def _step_all(self) -> None:
        """Under a flood the first lanes get full batches, since a commit's cost follows its partitions."""
        self._begin()
        self._step_again()
        turns = [lane for lane in self._woken if not lane.repeats]
        give_up_at, were_late = time.monotonic() + WORK_SECONDS, []
        for lane in turns:
            if (seconds := give_up_at - time.monotonic()) <= 0:
                were_late.append(lane)
            self._step(lane, seconds)
        self._woken = dict.fromkeys(lane for lane in were_late if lane in self._woken) | self._woken

    def _step_again(self) -> None:
        for lane in [lane for lane in self._woken if lane.repeats]:
            self._step(lane, WORK_SECONDS)

    def _step(self, lane: Lane, seconds: float) -> None:
        """A lane whose step fails adds nothing of it, and the others go on."""
        del self._woken[lane]
        if not lane.is_open:
            return
        try:
            if lane.step:
                lane.step(seconds)
        except Exception as error:
            lane.fail(error)
            return
        output = lane.take_output()
        self._stepped.add(lane)
        self._add_offsets(lane, output.offsets)
        if output.has_dead_letters:  # so that what was refused is not refused again
            self._trail_at = 0
        for (topic, partition), records in output.records.items():
            self._records[tp := self._cluster.tp(topic, partition)] += records
            self._writers[tp].append(lane)
            for reader in self._by_partition.get(partition, ()):
                if topic in reader.early_inputs:
                    reader.early_inputs[topic].offer(records, output)

    def _add_trailing_offsets(self, is_last: bool) -> None:
        if is_last or time.monotonic() > self._trail_at:
            self._trail_at = time.monotonic() + _TRAIL_SECONDS
            for lane in self._lanes:
                if lane.ready:
                    self._add_offsets(lane, lane.trailing())

    def _add_offsets(self, lane: Lane, offsets: dict[TopicPartition, int]) -> None:
        if moved := lane.moved(offsets):
            self._offsets[self._cluster.group(lane.role)] |= moved

    def _tell_lanes(self, ends: Ends) -> None:
        for lane in self._stepped:
            try:
                lane.committed(ends)
            except Exception as error:
                lane.fail(error)
