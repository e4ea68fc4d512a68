"""How much one poll of a real broker holds, whatever a batch contains."""

import asyncio

import pytest
from aiokafka import AIOKafkaConsumer

from signoff.schemas.topics import Topic
from signoff.streams import patches

MB = 1024 * 1024


@pytest.fixture(scope="module")
def gate(deploy_for_module):
    return deploy_for_module("rules: []", kafka={"partitions": 1})


async def send(cluster, topic, *batches):
    producer = cluster.producer()
    await producer.start()
    try:
        for values in batches:
            producer._message_accumulator._batch_size = 2**30  # aiokafka counts a batch before it is compressed
            batch = producer.create_batch()
            for value in values:
                batch.append(key=None, value=value, timestamp=None)
            await (await producer.send_batch(batch, cluster.name(topic), partition=0))
    finally:
        await patches.stop(producer)


async def polls(cluster, topic, start, count):
    """The sizes of the values in each poll, and how often another task ran meanwhile."""
    tp, found, turns = cluster.tp(topic, 0), [], 0

    async def count_turns():
        nonlocal turns
        while True:
            await asyncio.sleep(0)
            turns += bool(found)

    async with cluster.reader({tp: start}) as consumer:
        counting = asyncio.create_task(count_turns())
        while sum(map(len, found)) < count:
            records = (await consumer.getmany(timeout_ms=3_600_000))[tp]
            found.append([len(record.value or b"") for record in records])
        counting.cancel()
    return found, turns


def test_one_poll_holds_a_bounded_part_of_a_fetch_and_other_tasks_run_between_the_parts(gate):
    async def work(cluster):
        await send(cluster, Topic.PROPOSED, *[[bytes(5 * MB)]] * 20, [bytes(MB // 4)] * 400)
        return await polls(cluster, Topic.PROPOSED, 0, 420)

    found, turns = gate.with_cluster(work)
    assert [size for poll in found for size in poll] == [5 * MB] * 20 + [MB // 4] * 400
    assert max(map(sum, found)) <= 21 * MB and turns >= len(found) - 1


def test_one_poll_holds_a_bounded_part_of_a_batch_of_tiny_records(gate):
    async def work(cluster):
        await send(cluster, Topic.DECISIONS, [b""] * 200_000)
        return await polls(cluster, Topic.DECISIONS, 0, 200_000)

    counts = [len(poll) for poll in gate.with_cluster(work)[0]]
    assert sum(counts) == 200_000 and max(counts) < 70_000


def test_a_reader_that_starts_deep_in_a_large_batch_gets_there(gate):
    async def work(cluster):
        await send(cluster, Topic.OUTCOMES, [bytes(MB)] * 50 + [b"last"])
        consumer, tp = AIOKafkaConsumer(**cluster.connection), cluster.tp(Topic.OUTCOMES, 0)
        async with consumer:
            consumer.assign([tp])
            consumer.seek(tp, 50)
            one = await consumer.getone()
            consumer.seek(tp, 48)
            two = (await consumer.getmany(timeout_ms=3_600_000, max_records=1))[tp]
        return one.value, [record.offset for record in two], (await polls(cluster, Topic.OUTCOMES, 50, 1))[0]

    assert gate.with_cluster(work) == (b"last", [48], [[4]])
