"""What a consumer decompresses and holds, whatever a batch contains."""

import asyncio
import struct
import tracemalloc

import cramjam
import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition, codec
from aiokafka.consumer import fetcher
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.legacy_records import LegacyRecordBatchBuilder
from aiokafka.record.util import calc_crc32c
from hypothesis import given
from hypothesis import strategies as st

from signoff.schemas.topics import Topic
from signoff.streams import patches

MB = 1024 * 1024
TP = TopicPartition("topic", 0)


def lz4_with_checksums(data):
    packer = cramjam.lz4.Compressor(level=1, content_checksum=True, block_linked=False)
    packer.compress(data)
    return packer.finish()


CODECS = {
    "none": (0, bytes),
    "gzip": (1, lambda data: codec.gzip_encode(data, 1)),
    "snappy": (2, codec.snappy_encode),
    "raw snappy": (2, lambda data: codec.snappy_encode(data, xerial_compatible=False)),
    "lz4": (3, lz4_with_checksums),
    "zstd": (4, codec.zstd_encode),
    "zstd in two frames": (4, lambda data: codec.zstd_encode(data[:9]) + codec.zstd_encode(data[9:])),
}


def a_batch(records, how, spoil=bytes):
    """Of (key, value, headers), at every other offset as after compaction."""
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 2**30)
    for number, (key, value, headers) in enumerate(records):
        builder.append(2 * number, 1000 + number, key, value, headers)
    built, (number, pack) = builder.build(), CODECS[how]
    batch = bytearray(built[:61]) + spoil(bytes(pack(bytes(built[61:]).replace(b"NOT-UTF8", b"\xff" * 8))))
    batch[22] |= number
    struct.pack_into(">i", batch, 8, len(batch) - 12)
    struct.pack_into(">I", batch, 17, calc_crc32c(bytes(batch[21:])))
    return bytes(batch)


def read(batch, start=0):
    patches.apply()
    return fetcher.PartitionRecords(TP, fetcher.MemoryRecords(batch), [], start, None, None, True, 1)


def peak_of(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


fields = st.none() | st.binary(max_size=20) | st.sampled_from([300_000, MB - 20, MB + 1]).map(bytes)
headers = st.lists(st.tuples(st.sampled_from(["", "name", "名", "NOT-UTF8"]), st.none() | st.binary()), max_size=2)


@given(st.lists(st.tuples(fields, fields, headers), min_size=1, max_size=5), st.sampled_from(list(CODECS)), st.data())
def test_every_record_is_read_as_it_was_written(records, how, data):
    start = data.draw(st.integers(0, 2 * len(records) - 2))
    written = [
        patches.Record(*TP, 2 * n, 1000 + n, key, value, [(k.replace("NOT-UTF8", "\ufffd" * 8), v) for k, v in headers])
        for n, (key, value, headers) in enumerate(records)
    ]
    assert list(read(a_batch(records, how), start)) == [record for record in written if record.offset >= start]


@pytest.mark.parametrize("how", ["gzip", "snappy", "lz4", "zstd"])
def test_a_record_that_is_too_large_is_passed_over_unread_and_its_neighbours_are_kept(how):
    batch = a_batch([(b"k", b"before", []), (b"k", b"v", [("h", bytes(40 * MB))]), (b"k", b"after", [])], how)
    records, peak = peak_of(lambda: list(read(batch)))
    assert peak < 8 * MB
    assert [(record.offset, record.value) for record in records] == [(0, b"before"), (2, None), (4, b"after")]
    assert (records[1].key, records[1].headers) == (None, []) and "larger than" in records[1].flaw


def test_the_largest_record_that_any_setting_allows_is_read():
    value = bytes(33 * MB)
    assert [record.value == value for record in read(a_batch([(b"k", value, [])], "zstd"))] == [True]


@pytest.mark.parametrize("count", [1001, 600_000])
def test_a_record_of_very_many_headers_is_passed_over(count):
    batch = a_batch([(b"k", b"v", [("", None)] * count), (b"k", b"v", [("", None)] * 1000)], "zstd")
    records, peak = peak_of(lambda: list(read(batch)))
    assert peak < 8 * MB
    assert [len(record.headers) for record in records] == [0, 1000] and "headers" in records[0].flaw


@pytest.mark.parametrize("how", list(CODECS))
def test_a_batch_that_breaks_off_accounts_for_each_record_and_is_left_behind(how):
    fetched = read(a_batch([(b"k", b"%d" % n * 300, []) for n in range(5)], how, lambda data: data[: len(data) // 2]))
    records = list(fetched)
    assert len(records) == 5 and records[-1].flaw and fetched.next_fetch_offset == 9
    assert all(record.flaw or record.value == b"%d" % n * 300 for n, record in enumerate(records))


def test_what_follows_the_last_record_is_ignored_as_the_broker_ignores_it():
    batch = a_batch([(b"k", b"v", [])], "gzip", lambda data: data + b"more")
    assert [record.value for record in read(batch)] == [b"v"]


def test_the_format_from_before_transactions_is_still_read():
    builder = LegacyRecordBatchBuilder(1, 0, MB)
    builder.append(0, 5, b"k", b"v")
    assert list(read(bytes(builder.build()))) == [patches.Record(*TP, 0, 5, b"k", b"v", [])]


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
