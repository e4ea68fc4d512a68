"""Each fault of aiokafka and Faust that we guard against. Where it can, a test shows that it is still there."""

import asyncio
import importlib.util
from pathlib import Path

import aiokafka.codec
import aiokafka.producer.sender
import pytest
import uvloop
from aiokafka.consumer import fetcher
from aiokafka.errors import (
    KafkaConnectionError,
    KafkaError,
    KafkaTimeoutError,
    MessageSizeTooLargeError,
    ProducerFenced,
)
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.structs import OffsetAndMetadata

from signoff.schemas.errors import UserError
from signoff.schemas.topics import Topic
from signoff.streams import patches
from signoff.streams.kafka.cluster import connect, read_up_to
from signoff.streams.kafka.topics import create_missing
from signoff.streams.runtime import transactions
from signoff.streams.runtime.transactions import Reopen, Transactions
from support.compaction import compact_eagerly
from support.deployment import Deployment
from support.lanes import a_producer, an_open_lane
from support.processes import eventually, running_broker


@pytest.fixture
def gate(deploy):
    return deploy("rules: []", kafka={"partitions": 1, "compression": "none"})


async def commit(lane, *values, topic=Topic.AUDIT, key=b"k"):
    for value in values:
        lane.output.add(topic, key, value)
    return await lane.commit()


def values_on(gate, topic=Topic.AUDIT):
    return [record.value for record in gate.records(topic)]


def test_a_refused_batch_fails_the_whole_commit(gate):
    async def work(cluster):
        async with an_open_lane(cluster) as lane:
            with pytest.raises(MessageSizeTooLargeError):
                await commit(lane, b"fits", bytes(cluster.max_record_bytes + 1))
        async with an_open_lane(cluster) as lane:
            await commit(lane, b"next")

    gate.with_cluster(work)
    assert values_on(gate) == [b"next"]


def test_a_full_batch_starts_another(gate):
    values = [bytes([number]) * 200_000 for number in range(12)]

    async def work(cluster):
        async with an_open_lane(cluster) as lane:
            return await commit(lane, *values)

    assert list(gate.with_cluster(work).values()) == [12]
    assert values_on(gate) == values


def test_a_producer_that_is_fenced_says_so_at_whichever_step_it_notices(gate):
    """aiokafka raises errors that are not Kafka's, for which a gate would take its records one at a time."""

    async def work(cluster):
        several_batches = {cluster.tp(Topic.AUDIT, 0): [(b"k", bytes(500_000), [], None)] * 5}
        async with (old := a_producer(cluster)).started(), Transactions(cluster, old.id, ()).started():
            for _ in range(2):
                with pytest.raises(ProducerFenced):
                    await old.commit(several_batches, {})

    gate.with_cluster(work)


def test_the_offsets_of_two_groups_commit_in_one_transaction(gate):
    async def work(cluster):
        tp, groups = cluster.tp(Topic.PROPOSED, 0), [cluster.group("gate"), cluster.group("executor")]
        async with (transactions := a_producer(cluster)).started():
            for offset in (1, 2):
                await transactions.commit({}, {group: {tp: OffsetAndMetadata(offset, "")} for group in groups})
                await transactions.await_markers()
        return [(await cluster.admin.committed(group, [tp]))[tp].offset for group in groups]

    assert gate.with_cluster(work) == [2, 2]


def test_a_reader_gets_past_the_empty_markers_that_compaction_leaves(gate, monkeypatch):
    async def crash_and_compact(cluster):
        await compact_eagerly(cluster, Topic.AUDIT, **{"delete.retention.ms": "0"})
        async with an_open_lane(cluster) as lane:
            await lane.transactions.producer.begin_transaction()
            await lane.transactions.producer.send_and_wait(cluster.name(Topic.AUDIT), b"aborted", b"k", 0)
            async with an_open_lane(cluster):  # the next owner, which writes nothing here
                pass

    async def write_and_read_unpatched(cluster):
        async with cluster.sending() as producer:
            await producer.send_and_wait(cluster.name(Topic.AUDIT), b"later", b"other", 0)
        with monkeypatch.context() as patched:
            patched.setattr(
                fetcher.PartitionRecords,
                "_contains_abort_marker",
                pristine(fetcher).PartitionRecords._contains_abort_marker,
            )
            tp = cluster.tp(Topic.AUDIT, 0)
            try:
                async with cluster.reader({tp: 0}) as consumer:
                    async for _ in read_up_to(consumer, await cluster.ends([tp])):
                        pass
            except KafkaError as error:
                return "Control batch did not contain any records" in str(error)
        return False

    gate.with_cluster(crash_and_compact)
    eventually(lambda: gate.with_cluster(write_and_read_unpatched), 120)
    assert set(values_on(gate)) == {b"later"}


def pristine(module):
    copy = importlib.util.module_from_spec(module.__spec__)
    module.__spec__.loader.exec_module(copy)
    return copy


def test_zstd_runs_at_its_first_level():
    patches.apply()
    data, encode = Path(__file__).read_bytes(), aiokafka.codec.zstd_encode
    assert encode(data) == encode(data, 1) != pristine(aiokafka.codec).zstd_encode(data)


def test_a_reader_gives_our_own_light_records(gate):
    gate.produce(Topic.AUDIT, b"value", b"key", headers=[("name", b"text")], at=5)
    [record] = gate.records(Topic.AUDIT)
    assert record == patches.Record(
        gate.config.kafka.topic_name(Topic.AUDIT), 0, 0, 5, b"key", b"value", [("name", b"text")]
    )


def test_back_to_back_transactions_never_sleep_for_long(gate, monkeypatch):
    """These follow each other with no wait for the markers, so the coordinator tells them to try again."""
    sleeps, sleep = [], asyncio.sleep

    async def work(cluster):
        records = {cluster.tp(Topic.AUDIT, 0): [(b"k", b"again", [], None)]}
        async with (producer := a_producer(cluster)).started():
            await producer.commit(records, {})
            monkeypatch.setattr(transactions, "_SLOW_AFTER", 3600)
            monkeypatch.setattr(asyncio, "sleep", lambda seconds: sleeps.append(seconds) or sleep(seconds))
            while len(sleeps) < 5:
                await producer.commit(records, {})
            monkeypatch.undo()

    gate.with_cluster(work)
    assert max(sleeps) == 0.001 < pristine(aiokafka.producer.sender).BACKOFF_OVERRIDE


def test_a_commit_has_a_deadline_and_backs_off_when_the_broker_is_away(tmp_path, monkeypatch):
    broker = running_broker(tmp_path / "broker")
    gate = Deployment(tmp_path / "gate", broker.__enter__(), "rules: []").create_topics()

    async def work(cluster):
        async with an_open_lane(cluster) as lane:
            await commit(lane, b"first")
            await lane.commit()  # the first one's markers have been seen
            broker.__exit__(None, None, None)
            await asyncio.sleep(1)
            monkeypatch.setattr(transactions, "COMMIT_DEADLINE_SECONDS", 2)
            with pytest.raises(KafkaTimeoutError, match="a commit took over 2 s"):
                await commit(lane, b"second")
            return lane.transactions.producer._sender._retry_backoff

    assert gate.with_cluster(work) >= 0.1


def test_a_lane_reopens_before_its_sequence_numbers_wrap(gate, monkeypatch):
    assert transactions.MAX_RECORDS < 2**31
    monkeypatch.setattr(transactions, "MAX_RECORDS", 2)

    async def work(cluster):
        async with an_open_lane(cluster) as lane:
            await commit(lane, b"1", b"2", b"3")
            with pytest.raises(Reopen):
                await commit(lane, b"4")

    gate.with_cluster(work)
    assert values_on(gate) == [b"1", b"2", b"3"]


def test_a_topic_that_cannot_be_created_is_an_error(bootstrap, tmp_path):
    with pytest.raises(UserError, match=r"cannot create topic .*replication factor of 3"):
        Deployment(tmp_path, bootstrap, "rules: []", kafka={"replication": 3}).with_cluster(create_missing)


def test_a_consumer_that_has_just_started_stops_quietly(gate):
    async def work(cluster):
        async with cluster.reader({cluster.tp(Topic.AUDIT, 0): 0}) as consumer:
            pass
        return consumer._client._conns

    assert not any(connection.connected() for connection in gate.with_cluster(work).values())


def test_a_connection_that_has_just_closed_is_a_lost_broker_on_uvloop_too(gate):
    async def work():
        async with connect(gate.config) as cluster:
            await cluster.admin.list_topics()
            connection = next(iter(cluster.admin._client._conns.values()))
            connection._writer.transport.abort()
            await asyncio.sleep(0)
            with pytest.raises(KafkaConnectionError):
                await connection.send(MetadataRequest())

    uvloop.run(work())


def test_each_topic_has_an_id_of_its_own(gate):
    async def work(cluster):
        return {await cluster.topic_id(topic) for topic in (*Topic, Topic.AUDIT)}

    assert len(gate.with_cluster(work)) == len(Topic)
