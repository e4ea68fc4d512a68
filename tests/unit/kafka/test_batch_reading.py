"""What a consumer decompresses and holds, whatever a batch contains."""

import struct
import tracemalloc

import cramjam
import pytest
from aiokafka import TopicPartition, codec
from aiokafka.consumer import fetcher
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.legacy_records import LegacyRecordBatchBuilder
from aiokafka.record.util import calc_crc32c
from hypothesis import given
from hypothesis import strategies as st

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
