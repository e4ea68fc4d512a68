"""Waits on Kafka that aiokafka would keep up for ever, and the embedded broker's start after a crash."""

import asyncio

import pytest
from aiokafka.errors import KafkaTimeoutError

from signoff.schemas.topics import Topic
from signoff.streams.kafka import cluster as clusters
from signoff.streams.kafka.embedded_broker import embedded_broker
from support.deployment import Deployment
from support.lanes import an_open_lane
from support.processes import a_port


def test_a_read_that_a_transaction_holds_up_ends_and_names_the_partition(deploy, monkeypatch):
    monkeypatch.setattr(clusters, "READ_WITHIN_SECONDS", 0.5)

    async def work(cluster):
        async with an_open_lane(cluster) as lane, cluster.reader({(tp := lane.tp(Topic.AUDIT)): 0}) as consumer:
            await lane.transactions.producer.begin_transaction()
            await cluster.send(lane.transactions.producer, Topic.AUDIT, 0, b"k", b"open")
            with pytest.raises(KafkaTimeoutError, match=f"{tp.topic}, partition 0, offset 0"):
                await asyncio.wait_for(anext(clusters.read_up_to(consumer, await cluster.ends([tp]))), 30)

    deploy("rules: []", kafka={"partitions": 1}).with_cluster(work)


async def test_a_send_to_a_killed_broker_ends_and_its_successor_never_acts_as_the_old_one(tmp_path, monkeypatch):
    """A broker that starts with the old one's partitions loses them again, and skips their markers meanwhile."""
    directory, port = tmp_path / "kafka", a_port()
    gate = Deployment(tmp_path / "gate", f"127.0.0.1:{port}", "rules: []", kafka={"partitions": 1})
    async with embedded_broker(directory, port) as broker:
        await asyncio.to_thread(gate.create_topics)
        async with clusters.connect(gate.config) as cluster, cluster.sending() as producer:
            await cluster.send(producer, Topic.REPLIES, 0, b"k", b"before")
            broker.kill()
            await broker.wait()
            with monkeypatch.context() as patched:
                patched.setattr(clusters, "ANSWER_WITHIN_SECONDS", 0.5)
                sending = asyncio.wait_for(cluster.send(producer, Topic.REPLIES, 0, b"k", b"after"), 5)
                [error] = await asyncio.gather(sending, return_exceptions=True)

    async with embedded_broker(directory, port):
        assert [record.value for record in await asyncio.to_thread(gate.records, Topic.REPLIES)] == [b"before"]
        is_fenced_while_it_runs = "Fencing broker 1" in (directory / "broker.log").read_text()
    assert (type(error), is_fenced_while_it_runs) == (KafkaTimeoutError, False)
