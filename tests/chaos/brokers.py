"""Kafka on loopback: three nodes, each a broker and a controller, or the embedded broker as it ships."""

import asyncio
import time
from contextlib import AsyncExitStack, asynccontextmanager

from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import KafkaError

from signoff.streams.kafka.embedded_broker import embedded_broker
from signoff.streams.kafka.topics import settings_for
from support.processes import a_port

REPLICATION = 3
_CLUSTER_ID = "c2lnbm9mZi1jaGFvcy0wMQ"
_SETTINGS = {
    "log.flush.interval.messages": 2**63 - 1,  # Kafka's default: replicas stand in for fsync
    "offsets.topic.replication.factor": REPLICATION,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.replication.factor": REPLICATION,
    "transaction.state.log.min.isr": 2,
    "transaction.state.log.num.partitions": 3,
    "broker.session.timeout.ms": 6000,
    "broker.heartbeat.interval.ms": 1000,
    "leader.imbalance.check.interval.seconds": 20,  # or a broker that came back would lead nothing when next killed
    "num.io.threads": 3,  # all nodes share one machine
    "num.network.threads": 1,
    "log.cleaner.backoff.ms": 500,
    "log.cleaner.min.cleanable.ratio": 0,
}


class Broker:
    def __init__(self, directory, node, port, settings):
        self.directory, self.node, self.port, self._settings = directory, node, port, settings
        self._running = AsyncExitStack()

    async def start(self):
        started = embedded_broker(self.directory, self.port, self._settings, _CLUSTER_ID)
        self._process = await self._running.enter_async_context(started)

    async def kill(self):
        if hasattr(self, "_process") and self._process.returncode is None:
            self._process.kill()
        await self._running.aclose()

    def keep_log(self):
        (self.directory / "broker.log").rename(self.directory / f"broker-until-{time.strftime('%H%M%S')}.log")

    def markers_skipped(self):
        return sum(log.read_text().count("likely deleted") for log in self.directory.glob("broker*.log"))

    def compacted_offsets(self, topic):
        """How far the cleaner has come, by its own checkpoint, over all partitions."""
        path = self.directory / "log" / "cleaner-offset-checkpoint"
        lines = [line.split() for line in path.read_text().splitlines()] if path.exists() else []
        return sum(int(line[2]) for line in lines if line[0] == topic)


@asynccontextmanager
async def three_brokers(directory):
    ports = {node: (a_port(), a_port()) for node in range(1, REPLICATION + 1)}
    voters = ",".join(f"{node}@127.0.0.1:{controller}" for node, (_, controller) in ports.items())
    brokers = []
    for node, (port, controller) in ports.items():
        listeners = f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}"
        own = {"node.id": node, "controller.quorum.voters": voters, "listeners": listeners}
        brokers.append(Broker(directory / f"broker-{node}", node, port, _SETTINGS | own))
    try:
        await asyncio.gather(*(broker.start() for broker in brokers))
        yield brokers
    finally:
        await asyncio.gather(*(broker.kill() for broker in brokers))


@asynccontextmanager
async def one_broker(directory):
    broker = Broker(directory / "broker-1", 1, a_port(), {})
    try:
        await broker.start()
        yield [broker]
    finally:
        await broker.kill()


async def all_in_sync(cluster):
    try:
        topics = await cluster.admin.describe_topics()
    except (KafkaError, TimeoutError):
        return False
    return all(len(each["isr"]) == len(each["replicas"]) for topic in topics for each in topic["partitions"])


async def force_compaction(cluster, topics):
    """Close the segments that are being written. The cleaner takes each closed one at once, and works on."""
    for more in ({"segment.ms": "2000"}, {}):
        resources = [
            ConfigResource(
                ConfigResourceType.TOPIC,
                cluster.name(topic),
                settings_for(topic, cluster.kafka, cluster.max_record_bytes, REPLICATION) | more,
            )
            for topic in topics
        ]
        for response in await cluster.admin.alter_configs(resources):
            if any(code for code, *_ in response.resources):
                raise KafkaError(response)
        await asyncio.sleep(1 if more else 0)
