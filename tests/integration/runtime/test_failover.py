"""Faults of aiokafka that show only while a broker or a worker is being replaced."""

import asyncio
from types import SimpleNamespace

import pytest
from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.errors import CoordinatorLoadInProgressError, CoordinatorNotAvailableError
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.structs import BrokerMetadata

from signoff.schemas.topics import Topic
from support.lanes import an_open_lane, commit_offset
from support.processes import a_port


@pytest.fixture(scope="module")
def gate(deploy_for_module):
    return deploy_for_module("rules: []", kafka={"partitions": 1})


def test_a_coordinator_that_is_loading_does_not_send_a_lane_back_to_the_start(gate, monkeypatch):
    """A proposal without a key would run again."""

    async def work(cluster):
        send = cluster.admin._send_request

        async def still_loading(request, node_id=None):
            if isinstance(request, OffsetFetchRequest):  # Kafka refuses for the whole group, and lists no partition
                return SimpleNamespace(error_code=CoordinatorLoadInProgressError.errno, topics=[])
            return await send(request, node_id)

        async with an_open_lane(cluster) as lane:
            await commit_offset(lane, Topic.PROPOSED, 1)
        async with an_open_lane(cluster) as lane:
            assert (await lane.feed(Topic.PROPOSED)).offset == 1
            monkeypatch.setattr(cluster.admin, "_send_request", still_loading)
            with pytest.raises(CoordinatorNotAvailableError):
                await lane.feed(Topic.PROPOSED)

    gate.produce_proposal({"type": "note"})
    gate.with_cluster(work)


def test_a_dead_broker_in_the_metadata_fails_no_question(gate, monkeypatch):
    async def work(cluster):
        metadata, dead = cluster.admin._client.cluster, BrokerMetadata(9, "127.0.0.1", a_port(), None)
        [live] = metadata.brokers()
        monkeypatch.setattr(metadata, "brokers", lambda: {live, dead})
        monkeypatch.setattr(metadata, "broker_metadata", {live.nodeId: live, dead.nodeId: dead}.get)
        return {await cluster.topic_id(Topic.AUDIT) for _ in range(20)}

    assert len(gate.with_cluster(work)) == 1


def test_heartbeats_go_on_during_the_assignment_callback(gate, monkeypatch):
    heard, survived, beat = asyncio.Event(), asyncio.Event(), GroupCoordinator._do_heartbeat

    async def noted(coordinator):
        heard.set()
        return await beat(coordinator)

    class Busy(ConsumerRebalanceListener):
        def on_partitions_revoked(self, revoked):
            pass

        async def on_partitions_assigned(self, assigned):
            await asyncio.wait_for(heard.wait(), 30)
            survived.set()

    async def work(cluster):
        consumer = AIOKafkaConsumer(**cluster.connection, group_id="busy", heartbeat_interval_ms=50)
        consumer.subscribe([cluster.name(Topic.PROPOSED)], listener=Busy())
        async with consumer:
            await asyncio.wait_for(survived.wait(), 60)

    monkeypatch.setattr(GroupCoordinator, "_do_heartbeat", noted)
    gate.with_cluster(work)
