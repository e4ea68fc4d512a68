"""The lanes of one process: it opens those of the partitions that it is given, and keeps a commit loop over them."""

import asyncio
import itertools
import secrets
import socket
import time
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import NamedTuple

from aiokafka.errors import NodeNotReadyError

from signoff.schemas.errors import UserError
from signoff.schemas.topics import Topic
from signoff.streams.background import cancel, running, uncancelled
from signoff.streams.control import Control
from signoff.streams.health import Health
from signoff.streams.kafka import kafka_requests
from signoff.streams.kafka.acls import transactional_id_prefix, written_by
from signoff.streams.runtime.commit_loop import CommitLoop
from signoff.streams.runtime.directories import own_directory
from signoff.streams.runtime.group_member import Assignment, GroupMember
from signoff.streams.runtime.lane import Lane
from signoff.streams.runtime.takeover import Takeover
from signoff.streams.runtime.transactions import Reopen, Transactions

DRAIN_SECONDS = 50  # within the group's time for a rebalance
APART_SECONDS = 60  # for how long a partition commits alone after it has failed a transaction
_STOP_WITHIN_SECONDS = 5
_REST_SECONDS = 2

Work = Callable[[Lane], Awaitable[None]]


class Role(NamedTuple):
    """Each of `work` runs on every pinned partition of `topic`, and `on_added_partitions` on later ones too."""

    name: str
    topic: Topic
    work: Mapping[str, Work]
    on_added_partitions: Collection[str] = ()


class Worker:
    def __init__(self, control: Control, roles: Sequence[Role], data_dir: Path) -> None:
        self._control, self._cluster, self._roles, self._data_dir = control, control.cluster, roles, data_dir
        self._members: dict[str, GroupMember] = {}
        self._lanes: dict[Lane, asyncio.Task[None]] = {}
        self._loops: dict[asyncio.Task[None], CommitLoop | None] = {}  # None while it takes over
        self._apart: dict[int, float] = {}  # partitions, and when each last failed a transaction
        self._may_start, self._changed, self._is_stale = asyncio.Event(), asyncio.Event(), asyncio.Event()
        names = [role.name for role in roles]
        self._id_prefix = f"{transactional_id_prefix(self._cluster.kafka, names)}{secrets.token_hex(8)}-"
        self._numbers, self._topics = itertools.count(1), written_by(names)

    @property
    def ready(self) -> bool:
        return self._may_start.is_set() and all(lane.ready for lane in self._lanes)

    async def run(self) -> None:
        """Runs until cancelled. It then lets running calls finish before it leaves its groups."""
        with ExitStack() as stack:
            cluster, parent = self._cluster, self._data_dir / "lanes"
            self._directories = {
                role.name: stack.enter_context(own_directory(parent / cluster.group(role.name))) for role in self._roles
            }
            name = f"{socket.gethostname()} {self._directories[self._roles[0].name].absolute()}"
            for role, topic, *_ in self._roles:
                callbacks = self._finish_calls, self._changed.set
                self._members[role] = GroupMember(cluster, role, topic, name, self._directories[role], *callbacks)
            async with running(*(member.run() for member in self._members.values())):
                try:
                    await self._follow_assignments()
                finally:
                    if self._loops:
                        await self._finish_calls()
                    await self._stop_loops()
                    await self._close(list(self._lanes))

    async def _follow_assignments(self) -> None:
        """Each change takes a new transactional id, since the new owner of any partition fences the old one."""
        while True:
            self._changed.clear()
            await self._stop_loops()
            assignments = {role: member.assignment for role, member in self._members.items()}
            await self._close([lane for lane in self._lanes if lane.partition not in assignments[lane.role].partitions])
            self._open_lanes(assignments)
            if self._changed.is_set():
                continue
            self._is_stale.clear()
            if not any(member.is_rebalancing for member in self._members.values()):
                self._may_start.set()
            for apart in {None, *self._apart}:
                if lanes := [each for each in self._lanes if self._apart_as(each) == apart]:
                    self._loops[asyncio.create_task(self._keep_committing(lanes, assignments))] = None
            await self._until_changed()

    def _apart_as(self, lane: Lane) -> int | None:
        return lane.partition if lane.partition in self._apart else None

    async def _until_changed(self) -> None:
        while not self._changed.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(APART_SECONDS / 4):
                    await self._changed.wait()
            for partition, failed_at in list(self._apart.items()):
                if time.monotonic() - failed_at > APART_SECONDS:
                    del self._apart[partition]
                    self._changed.set()

    def _open_lanes(self, assignments: Mapping[str, Assignment]) -> None:
        for role in self._roles:
            held = {lane.partition for lane in self._lanes if lane.role == role.name}
            for partition, name in itertools.product(sorted(assignments[role.name].partitions - held), role.work):
                if partition < self._cluster.partitions or name in role.on_added_partitions:
                    directory = self._directories[role.name]
                    lane = Lane(self._cluster, role.name, name, partition, directory, self._may_start)
                    self._lanes[lane] = asyncio.create_task(_keep_open(lane, role.work[name]))

    async def _keep_committing(self, lanes: list[Lane], assignments: Mapping[str, Assignment]) -> None:
        task = asyncio.current_task()
        while task in self._loops:
            transactions = Transactions(self._cluster, f"{self._id_prefix}{next(self._numbers)}", self._topics)
            loop = CommitLoop(self._cluster, transactions, lanes)
            takeover = Takeover(self._control, transactions, {(lane.role, lane.partition) for lane in lanes})
            self._loops[task] = loop
            try:
                await uncancelled(self._commit(transactions, takeover, loop, lanes, assignments))
            except kafka_requests.STALE_MEMBER:  # the group is about to say what is ours
                self._is_stale.set()
                await loop.rest(_REST_SECONDS)
            except Exception as error:
                blamed = loop.lanes_that_wrote_to(transactions.at_fault)
                self._fail(lanes, blamed | {each for each in lanes if each.partition in takeover.leaderless}, error)
                await loop.rest(_seconds_to_rest(error))
            except asyncio.CancelledError:  # a commit may have been cut off
                self._fail(lanes, (), Reopen())
                raise

    async def _commit(
        self,
        transactions: Transactions,
        takeover: Takeover,
        loop: CommitLoop,
        lanes: list[Lane],
        assignments: Mapping[str, Assignment],
    ) -> None:
        async def confirm() -> None:
            for role in {lane.role for lane in lanes}:
                generation, member_id, _ = assignments[role]
                await kafka_requests.heartbeat(self._cluster.client, self._cluster.group(role), generation, member_id)

        async with transactions.started():
            earlier = await takeover.run(confirm)
            for lane in lanes:  # one keeps its state if no other process can have written since its last commit
                owners = earlier[lane.role, lane.partition]
                if lane.owner and not (lane.owner in owners and all(o.startswith(self._id_prefix) for o in owners)):
                    lane.fail(Reopen())
            async with running(takeover.settle()):
                await loop.run()

    def _fail(self, lanes: Collection[Lane], blamed: Collection[Lane], error: Exception) -> None:
        """All the lanes of a transaction start again. Partitions that caused its failure then commit apart."""
        for lane in lanes:
            lane.fail(error if lane in blamed or not blamed else Reopen())
        at_fault = {lane.partition for lane in blamed}
        if at_fault and at_fault < {lane.partition for lane in lanes}:
            self._changed.set()
        else:
            at_fault &= self._apart.keys()
        self._apart |= dict.fromkeys(at_fault, time.monotonic())

    async def _stop_loops(self) -> None:
        """An open transaction would hold up every reader until the next owner, so each gets time to end."""
        loops, self._loops = self._loops, {}
        for loop in filter(None, loops.values()):
            loop.stop()
        if loops:
            await asyncio.wait(loops, timeout=_STOP_WITHIN_SECONDS)
            await asyncio.gather(*map(cancel, loops))

    async def _finish_calls(self) -> None:
        """It is not yet known which partitions go, and a new owner fences at once: so no call may be under way."""
        self._may_start.clear()

        async def finish() -> None:
            await asyncio.gather(*(lane.finish_calls() for lane in self._lanes if lane.finish_calls))

        async with running() as tasks:
            waits = [tasks.create_task(finish()), tasks.create_task(self._is_stale.wait())]
            await asyncio.wait(waits, timeout=DRAIN_SECONDS, return_when=asyncio.FIRST_COMPLETED)

    async def _close(self, lanes: list[Lane]) -> None:
        await asyncio.gather(*(cancel(self._lanes.pop(lane)) for lane in lanes))


async def _keep_open(lane: Lane, work: Work) -> None:
    async def serve() -> None:
        async with lane.opened():
            await work(lane)

    with closing(Health(f"lane {lane}")) as health:
        while True:
            try:
                async with health.trying(lambda: lane.ready):
                    await uncancelled(serve())
            except Reopen:
                continue
            except Exception as error:
                health.failed(error)
                await asyncio.sleep(_seconds_to_rest(error))


def _seconds_to_rest(error: Exception) -> float:
    if isinstance(error, UserError):  # a person has to act first
        return 5
    if isinstance(error, Reopen):
        return 0
    return 0.5 if isinstance(error, NodeNotReadyError) else _REST_SECONDS
