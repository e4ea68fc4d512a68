"""A role's membership of its consumer group. Faust assigns the partitions, and each gets its lanes."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import faust
from aiokafka.errors import NodeNotReadyError
from faust.auth import SASLCredentials

from signoff.schemas.errors import UserError
from signoff.schemas.topics import Topic
from signoff.streams import patches
from signoff.streams.background import running, uncancelled
from signoff.streams.health import Health
from signoff.streams.kafka.cluster import Cluster, deadline
from signoff.streams.runtime.directories import own_directory
from signoff.streams.runtime.lane import Lane
from signoff.streams.runtime.transactions import Reopen

log = logging.getLogger(__name__)

SESSION_SECONDS = 6  # a dead worker's partitions move after this long
DRAIN_SECONDS = 50  # within the group's time for a rebalance
_JOIN_WITHIN_SECONDS = 120  # twice the group's time for a rebalance
_REOPEN_AFTER_SECONDS = 2  # a fenced lane has probably lost its partition: let the group say so first

Work = Callable[[Lane], Awaitable[None]]


class Worker:
    """Runs each of `work` on every pinned partition, and those named in `on_added_partitions` on later ones too."""

    def __init__(
        self,
        cluster: Cluster,
        role: str,
        topic: Topic,
        work: Mapping[str, Work],
        data_dir: Path,
        on_added_partitions: Collection[str] = (),
    ) -> None:
        self._cluster, self._role, self._topic, self._work = cluster, role, topic, work
        self._on_added_partitions = on_added_partitions
        self._group = f"{cluster.kafka.prefix}.{role}"
        self._parent = data_dir / "lanes" / self._group
        self._lanes: dict[Lane, asyncio.Task[None]] = {}
        self._joined = False

    @property
    def ready(self) -> bool:
        return self._joined and all(lane.ready for lane in self._lanes)

    async def run(self) -> None:
        """Runs until cancelled. It then lets running calls finish before it leaves the group."""
        with (
            own_directory(self._parent) as self._directory,
            closing(Health(f"the {self._role}'s group member")) as health,
        ):
            while True:
                app = self._make_app()
                try:
                    async with health.trying(lambda: self._joined):
                        await self._stay_in_group(app)
                except Exception as error:
                    health.failed(error)
                finally:
                    await self._finish_calls()
                    await self._close(list(self._lanes))
                    with suppress(Exception):
                        await asyncio.wait_for(app.stop(), 5)
                log.warning("%s lost its place in the group, and joins again", self._role)
                await asyncio.sleep(_REOPEN_AFTER_SECONDS)

    async def _stay_in_group(self, app: faust.App) -> None:
        async with deadline(f"joining group {self._group}", _JOIN_WITHIN_SECONDS):
            await app.start()
        while not (app.should_stop or app.crashed):
            async with deadline(f"a rebalance of group {self._group}", _JOIN_WITHIN_SECONDS):
                await asyncio.sleep(1)
                while not (self._joined or app.should_stop or app.crashed):
                    await asyncio.sleep(1)
        if app.crash_reason:
            raise app.crash_reason

    def _make_app(self) -> faust.App:
        app = faust.App(
            self._group,
            broker=[f"kafka://{server}" for server in self._cluster.kafka.bootstrap],
            broker_credentials=_credentials(self._cluster.connection),
            broker_session_timeout=SESSION_SECONDS,
            broker_heartbeat_interval=1,
            consumer_metadata_max_age_ms=10_000,  # how soon a grown topic is noticed
            datadir=self._directory / "faust",
            stream_recovery_delay=0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,  # it would serve on every interface
            loop=asyncio.get_running_loop(),
        )
        patches.fetch_nothing(app)

        async def subscribe(_: Any) -> None:
            await app.wait_until_stopped()

        app.agent(app.topic(self._cluster.name(self._topic)))(subscribe)
        app.on_partitions_revoked.connect(self._on_revoked)
        app.on_partitions_assigned.connect(self._on_assigned)
        return app

    async def _on_revoked(self, *_: Any, **__: Any) -> None:
        # It is not yet known which partitions go, and a new owner fences at once: so no call may be under way.
        await self._finish_calls()

    async def _on_assigned(self, _app: Any, assigned: Any = (), /, *_: Any, **__: Any) -> None:
        mine = {tp.partition for tp in assigned}
        await self._close([lane for lane in self._lanes if lane.partition not in mine])
        for partition in mine - {lane.partition for lane in self._lanes}:
            for name, work in self._work.items():
                if partition < self._cluster.partitions or name in self._on_added_partitions:
                    lane = Lane(self._cluster, name, self._group, partition, self._directory)
                    self._lanes[lane] = asyncio.create_task(self._keep(lane, work))
        for lane in self._lanes:
            lane.may_start.set()
        self._joined = True

    async def _keep(self, lane: Lane, work: Work) -> None:
        async def serve() -> None:
            async with lane.opened(), running(lane.transactions.watch()):
                await work(lane)

        with closing(Health(f"lane {lane}")) as health:
            while True:
                await lane.may_start.wait()
                try:
                    async with health.trying(lambda: lane.ready):
                        await uncancelled(serve())
                except Reopen:
                    continue
                except Exception as error:
                    health.failed(error)
                    await asyncio.sleep(_seconds_to_rest(error))

    async def _finish_calls(self) -> None:
        self._joined = False
        for lane in self._lanes:
            lane.may_start.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_SECONDS):
                await asyncio.gather(*(lane.finish_calls() for lane in self._lanes if lane.finish_calls))

    async def _close(self, lanes: list[Lane]) -> None:
        async def close(lane: Lane, task: asyncio.Task[None]) -> None:
            with suppress(TimeoutError):  # an open transaction would hold up every reader until the next owner
                await asyncio.wait_for(lane.committing.acquire(), 2)
            while not task.done():  # aiokafka swallows a cancellation here and there
                task.cancel()
                await asyncio.wait([task], timeout=3)

        await asyncio.gather(*(close(lane, self._lanes.pop(lane)) for lane in lanes))


def _seconds_to_rest(error: Exception) -> float:
    if isinstance(error, UserError):  # a person has to act first
        return 5
    return 0.5 if isinstance(error, NodeNotReadyError) else _REOPEN_AFTER_SECONDS


def _credentials(connection: Mapping[str, Any]) -> Any:
    context = connection["ssl_context"]
    if "sasl_mechanism" not in connection:
        return context
    username, password = connection["sasl_plain_username"], connection["sasl_plain_password"]
    return SASLCredentials(
        username=username, password=password, ssl_context=context, mechanism=connection["sasl_mechanism"]
    )
