"""Each process's report on its health. It goes through Kafka, so that `doctor` reads it from any machine."""

import asyncio
import logging
import socket
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress

import msgspec
from aiokafka.errors import KafkaError

from signoff.schemas.topics import Topic
from signoff.streams import health
from signoff.streams.background import running, uncancelled
from signoff.streams.clock import now_ms
from signoff.streams.health import Outage
from signoff.streams.kafka.cluster import Cluster, deadline
from signoff.streams.kafka.follower import latest_values

log = logging.getLogger(__name__)

REPORT_EVERY_SECONDS, SILENT_AFTER_SECONDS = 30, 75
_LOOK_EVERY_SECONDS, _LAST_REPORT_SECONDS = 2, 1
_PREFIX = b"status "


class ProcessStatus(msgspec.Struct, frozen=True):
    process: str  # its host, and the port of its metrics
    roles: list[str]
    at: int
    down: dict[str, Outage]

    def is_current(self, now: int) -> bool:
        return now - self.at < SILENT_AFTER_SECONDS * 1000


async def read_statuses(cluster: Cluster) -> list[ProcessStatus]:
    """The last report of each process, except those that stopped cleanly."""
    return [
        msgspec.json.decode(value, type=ProcessStatus) for value in (await latest_values(cluster, _PREFIX)).values()
    ]


@asynccontextmanager
async def reporting(cluster: Cluster, roles: Collection[str], metrics_port: int) -> AsyncIterator[None]:
    process = f"{socket.gethostname()}:{metrics_port}"

    async def send(value: bytes | None) -> None:
        async with cluster.sending() as producer:
            await cluster.send(producer, Topic.CHECKPOINTS, 0, _PREFIX + process.encode(), value)

    async def keep_reporting() -> None:
        reported, due_at = None, 0.0
        while True:
            down = {each.part: outage for each, outage in health.outages.items()}
            if down != reported or time.monotonic() > due_at:
                try:
                    await uncancelled(send(msgspec.json.encode(ProcessStatus(process, list(roles), now_ms(), down))))
                    reported, due_at = down, time.monotonic() + REPORT_EVERY_SECONDS
                except Exception as error:  # a report that fails must not end the process
                    log.debug("cannot report this process's status: %r", error)
            await asyncio.sleep(_LOOK_EVERY_SECONDS)

    try:
        async with running(keep_reporting()):
            yield
    except asyncio.CancelledError:  # it was asked to stop
        with suppress(KafkaError):
            async with deadline("the last report", _LAST_REPORT_SECONDS):
                await send(None)
        raise
