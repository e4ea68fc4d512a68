"""A lane's start, a commit that stalls, and a rebalance."""

import asyncio
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import urllib3
from aiokafka.admin import RecordsToDelete
from aiokafka.consumer.subscription_state import SubscriptionState
from aiokafka.errors import KafkaError, OffsetOutOfRangeError
from faust.transport.consumer import Consumer

from signoff.schemas.topics import Topic
from signoff.streams.background import running
from signoff.streams.control import following_control
from signoff.streams.runtime.changelog import Changelog
from signoff.streams.runtime.mirror import KeyedRecord
from signoff.streams.runtime.worker import Role, Worker
from support.lanes import WITH_A_SHORT_DEADLINE, an_open_lane, commit_offset
from support.processes import eventually

POLICY = "rules: [{id: note, action: note, level: L1}]"
INPUTS = {"gate": Topic.PROPOSED, "executor": Topic.APPROVED}


@pytest.fixture
def gate(deploy):
    return deploy(POLICY, kafka={"partitions": 1})


@contextmanager
def frozen_broker(bootstrap):
    properties = f"PLAINTEXT://{bootstrap},"
    [broker] = [
        child
        for child in psutil.Process().children(recursive=True)
        if "kafka.Kafka" in (command := child.cmdline()) and properties in Path(command[-1]).read_text()
    ]
    broker.suspend()
    try:
        yield
    finally:
        broker.resume()


def test_a_commit_that_stalls_is_reported_and_fails_readyz_until_the_broker_is_back(deploy, bootstrap, target):
    gate = deploy(POLICY, {"backend": target.connector(timeout="5m")}, kafka={"partitions": 1})
    process = gate.start(command=WITH_A_SHORT_DEADLINE)

    def readiness():
        return urllib3.request("GET", f"http://{process.metrics}/readyz", retries=False, timeout=60).status

    target.released.clear()
    action = gate.propose("note", wait=0, args={"behave": "hang"})
    eventually(lambda: target.calls[action["id"]] and readiness() == 200)
    with frozen_broker(bootstrap):
        target.released.set()  # so the executor has a result to commit
        process.until_it_says("lane executor-0 starts again after KafkaTimeoutError", seconds=60)
        assert readiness() == 503
    eventually(lambda: readiness() == 200)
    assert (gate.settled(action)["status"], target.calls[action["id"]]) == ("executed", 1)


def test_a_new_owner_starts_from_the_last_commit_and_not_from_what_was_left_open(gate):
    async def work(cluster):
        async with an_open_lane(cluster) as old:
            changelog = await Changelog.restore(old, old.control, Topic.BUDGETS)
            changelog.write([KeyedRecord(b"limit_1", b"committed", b"")])
            await commit_offset(old, Topic.PROPOSED, 1)
            await (producer := old.transactions.producer).begin_transaction()
            await cluster.send(producer, Topic.BUDGETS, 0, b"limit_1", b"left open")
            await producer.send_offsets_to_transaction({old.tp(Topic.PROPOSED): 2}, cluster.group("gate"))
            async with an_open_lane(cluster) as new:
                restored = (await Changelog.restore(new, new.control, Topic.BUDGETS)).mirror
                return restored.value(b"limit_1"), (await new.feed(Topic.PROPOSED)).offset

    for _ in range(2):
        gate.produce(Topic.PROPOSED, b"{}")
    assert gate.with_cluster(work) == (b"committed", 1)


@pytest.mark.parametrize("committed", [None, 99], ids=["expired", "past the end"])
def test_without_a_usable_offset_a_lane_starts_at_the_beginning(gate, committed):
    async def work(cluster):
        async with an_open_lane(cluster) as lane:
            if committed:
                await commit_offset(lane, Topic.PROPOSED, committed)
            return (await lane.feed(Topic.PROPOSED)).offset

    gate.produce(Topic.PROPOSED, b"{}")
    assert gate.with_cluster(work) == 0


def test_a_reader_that_retention_overtakes_raises_and_does_not_skip_ahead(gate):
    async def work(cluster):
        intake = cluster.tp(Topic.PROPOSED, 0)
        await cluster.admin.delete_records({intake: RecordsToDelete(before_offset=1)})
        async with cluster.reader({intake: 0}) as consumer:
            with pytest.raises(OffsetOutOfRangeError):
                await asyncio.wait_for(consumer.getone(), 60)

    for _ in range(2):
        gate.produce(Topic.PROPOSED, b"{}")
    gate.with_cluster(work)


def test_a_producer_that_has_broken_for_good_stops_whoever_holds_it(gate):
    async def fail(*_, **__):
        raise RuntimeError("aiokafka takes this for a bug, and never sends again")

    async def work(cluster):
        async with cluster.sending() as producer:
            await producer.send_and_wait(cluster.name(Topic.PROPOSED), b"{}", partition=0)
            producer.client.send = fail
            delivery = await producer.send(cluster.name(Topic.PROPOSED), b"{}", partition=0)
            await asyncio.gather(delivery, return_exceptions=True)
            await asyncio.sleep(60)

    with pytest.raises(KafkaError):
        gate.with_cluster(work)


def test_a_rebalance_stops_only_the_lane_that_moves_and_faust_fetches_nothing(deploy, monkeypatch):
    gate = deploy(POLICY, kafka={"partitions": 2})
    started, stopped, fetches, getmany = Counter(), Counter(), [], Consumer.getmany
    monkeypatch.setattr(Consumer, "getmany", lambda self, timeout: fetches.append(self) or getmany(self, timeout))
    monkeypatch.setattr(SubscriptionState, "fetcher_idle_time", 10 * 365 * 86400)  # as after ten years without a poll
    lanes = {}

    def worker(control, name):
        async def restore_for_ever(lane):
            """So this also shows that the assignment does not wait for it."""
            started[name, lane.role, lane.partition] += 1
            lanes[lane.role, lane.partition] = lane
            try:
                await asyncio.Future()
            finally:
                stopped[name, lane.role, lane.partition] += 1

        roles = [Role(role, topic, {role: restore_for_ever}, (), role == "executor") for role, topic in INPUTS.items()]
        return running(Worker(control, roles, gate.config.data_dir).run())

    async def work(cluster):
        async with following_control(cluster) as control, worker(control, "first"):
            await asyncio.to_thread(eventually, lambda: len(started) == 4)
            async with worker(control, "second"):
                await asyncio.to_thread(eventually, lambda: len(started) == 6 and len(stopped) == 2)
                for lane in lanes.values():  # it raises if the lane was told to start again
                    await commit_offset(lane, INPUTS[lane.role], 0)
                return dict(started), dict(stopped)

    starts, stops = gate.with_cluster(work)
    [moved] = {partition for *_, partition in stops}
    owners = [("first", 0), ("first", 1), ("second", moved)]
    assert starts == {(name, role, partition): 1 for name, partition in owners for role in INPUTS}
    assert fetches == []
