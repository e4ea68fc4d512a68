"""The end of the `outcomes` topic in memory. One reader serves all agents, and runs only while they ask."""

import asyncio
import itertools
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from signoff.console.errors import Problem
from signoff.schemas.envelope import Outcome, Status
from signoff.schemas.serde.codec import OUTCOME
from signoff.schemas.topics import Topic
from signoff.streams.kafka.cluster import Cluster, Record, read_up_to
from signoff.streams.kafka.follower import Follower

PAGE_SIZE = 500
MAX_KEPT_BYTES = 16 * 1024 * 1024
_IDLE_SECONDS = 300
_MAX_REREAD = 20_000  # records for one request
_REREADERS = 4

Cursor = list[int]  # for each partition, the first offset not yet seen


class Item(NamedTuple):
    partition: int
    offset: int
    size: int
    outcome: Outcome


class RecentOutcomes:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._follower = cluster, Follower(cluster, Topic.OUTCOMES)
        self._wanted, self._wanted_at = asyncio.Event(), 0.0
        self._first: Cursor = []  # memory has every item from here to `_next`
        self._next: Cursor = []
        self._items: deque[Item] = deque()
        self._bytes = 0
        self._by_lane: defaultdict[tuple[str, int], deque[Item]] = defaultdict(deque)
        self._news: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._rereading = asyncio.Semaphore(_REREADERS)

    async def now(self) -> Cursor:
        ends = await self._follower.ends()
        return [ends[tp] for tp in self._follower.partitions]

    async def after(self, agent: str, cursor: Cursor, seconds: float) -> tuple[list[Outcome], Cursor]:
        give_up_at = time.monotonic() + seconds
        await self._demand(give_up_at)
        if len(cursor) != len(self._next) or (_is_past(cursor, self._next) and _is_past(cursor, await self.now())):
            raise Problem(422, "cursor: it is not from this deployment", "cursor")
        while not _is_past(self._first, cursor):
            news = self._news[agent]
            items = itertools.chain.from_iterable(self._kept(agent, *place) for place in enumerate(cursor))
            outcomes, cursor = _page(items, cursor, self._next)
            if outcomes or time.monotonic() >= give_up_at:
                return outcomes, cursor
            try:
                await asyncio.wait_for(news.wait(), give_up_at - time.monotonic())
            except TimeoutError:
                if not news.is_set():  # nothing of this agent's has come, whatever memory has dropped meanwhile
                    return [], list(map(max, cursor, self._next))
            await self._demand(give_up_at)
        async with self._rereading:
            return await self._reread(agent, cursor)

    async def follow(self) -> None:
        while True:
            await self._wanted.wait()
            self._first = await self.now()
            self._next = list(self._first)
            async with self._follower.opened(dict(zip(self._follower.partitions, self._first, strict=True))):
                try:
                    await self._follower.keep_reading(self._keep, until=self._is_idle)
                    self._wanted.clear()
                finally:
                    self._forget(0)
                    while self._news:  # whoever waits must look again at what memory covers
                        self._news.popitem()[1].set()

    def _is_idle(self) -> bool:
        return time.monotonic() - self._wanted_at >= _IDLE_SECONDS

    async def _demand(self, until: float) -> None:
        self._wanted_at = max(self._wanted_at, until)
        self._wanted.set()
        try:
            await asyncio.wait_for(self._follower.current.wait(), 15)
        except TimeoutError:
            raise Problem(503, "the console cannot read the outcomes topic; try again shortly") from None

    def _keep(self, records: list[Record]) -> None:
        for item in self._items_in(records):
            self._items.append(item)
            self._bytes += item.size
            self._by_lane[item.outcome.agent, item.partition].append(item)
            if news := self._news.pop(item.outcome.agent, None):
                news.set()
        self._next[records[-1].partition] = records[-1].offset + 1
        self._forget(MAX_KEPT_BYTES)

    def _forget(self, down_to_bytes: int) -> None:
        while self._bytes > down_to_bytes:
            item = self._items.popleft()
            self._bytes -= item.size
            self._first[item.partition] = item.offset + 1
            self._by_lane[lane := (item.outcome.agent, item.partition)].popleft()
            if not self._by_lane[lane]:
                del self._by_lane[lane]

    def _kept(self, agent: str, partition: int, start: int) -> Iterable[Item]:
        newest_first = reversed(self._by_lane.get((agent, partition), ()))
        return reversed(list(itertools.takewhile(lambda item: item.offset >= start, newest_first)))

    async def _reread(self, agent: str, cursor: Cursor) -> tuple[list[Outcome], Cursor]:
        """For a cursor from before what memory holds."""
        cluster, ends = self._cluster, list(map(max, cursor, self._first))
        behind = {cluster.tp(Topic.OUTCOMES, p): start for p, start in enumerate(cursor) if start < ends[p]}
        if any(behind[tp] < oldest for tp, oldest in (await cluster.beginnings(behind)).items()):
            raise Problem(410, "cursor: its outcomes are no longer kept. Take a new one, then read each open action")
        items, reached, count = list[Item](), list(cursor), 0
        async with cluster.reader(behind) as consumer:
            async for records in read_up_to(consumer, {tp: ends[tp.partition] for tp in behind}):
                items += (item for item in self._items_in(records) if item.outcome.agent == agent)
                reached[records[-1].partition], count = records[-1].offset + 1, count + len(records)
                if len(items) > PAGE_SIZE or count >= _MAX_REREAD:
                    return _page(items, cursor, reached)
        return _page(items, cursor, list(map(max, reached, ends)))

    def _items_in(self, records: list[Record]) -> Iterator[Item]:
        """The outcomes that should wake an agent. A replay must not, since each woken run causes another."""
        for record, _ in self._follower.verified(records, warn=True):
            outcome = OUTCOME.decode(record.value)
            if outcome.status is not Status.PENDING_APPROVAL and not outcome.replayed:
                yield Item(record.partition, record.offset, len(record.value), outcome)


def _is_past(one: Cursor, other: Cursor) -> bool:
    """On any partition."""
    return any(mine > theirs for mine, theirs in zip(one, other, strict=True))


def _page(items: Iterable[Item], start: Cursor, end: Cursor) -> tuple[list[Outcome], Cursor]:
    """`items` are all that lie between the two cursors, in order within each partition."""
    outcomes, reached = list[Outcome](), list(start)
    for item in items:
        if len(outcomes) == PAGE_SIZE:
            return outcomes, reached
        outcomes.append(item.outcome)
        reached[item.partition] = item.offset + 1
    return outcomes, list(map(max, start, end))
