"""The records of one Kafka batch, read in slices, so that no batch costs more memory than its largest record."""

import struct
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from operator import attrgetter
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import CorruptRecordException
from aiokafka.record.default_records import DefaultRecordBatch
from aiokafka.record.util import decode_varint, decode_varint_py
from msgspec import Struct

from signoff.streams.kafka.decompression import decompressed

MAX_RECORD_BYTES = 34 * 1024 * 1024  # above `max_record_bytes` at any setting, so lowering that loses no old record
MAX_HEADERS = 1000
_SLICE_BYTES = 1024 * 1024
_RECORDS_PER_PART = 500
_RECORD_COST, _HEADER_COST = 256, 128  # about what their objects take, in bytes
_HEADERS = attrgetter("headers")
_HEAD_BYTES = 61
_ATTRIBUTES = 22  # where a batch's head has its codec
_CODEC = 0x07
_INT32 = struct.Struct(">i")
_TOO_LARGE = f"the record is larger than {MAX_RECORD_BYTES} bytes once it is decompressed"
_TOO_MANY_HEADERS = f"the record has more than {MAX_HEADERS} headers"
_UNREADABLE = "the record's batch cannot be decompressed or parsed"


class Record(Struct, gc=False):
    """All that we read of aiokafka's ConsumerRecord, at a third of the cost."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: Any  # bytes or None
    value: Any
    headers: Sequence[tuple[str, bytes | None]]
    flaw: str | None = None  # why it was not read; it then has no key, value or headers


Part = tuple[list[Record], int]  # some records or none, and about how many bytes it took to read them


def parts_of(tp: TopicPartition, batch: Any, data: memoryview) -> Iterator[Part]:
    """`batch` is aiokafka's view of `data`. A part comes at least once a slice, so that the reader can pause."""
    if batch.producer_id is None:  # a format from before transactions, which none of our topics has
        return iter([([Record(tp[0], tp[1], raw.offset, raw.timestamp, raw.key, raw.value, []) for raw in batch], 0)])
    return iter(_Reader(tp, batch, data))


class _Reader:
    def __init__(self, tp: TopicPartition, batch: Any, data: memoryview) -> None:
        self._topic, self._partition = tp
        self._batch, self._head = batch, bytearray(data[:_HEAD_BYTES])
        self._chunks = decompressed(self._head[_ATTRIBUTES] & _CODEC, data[_HEAD_BYTES:])
        self._head[_ATTRIBUTES] &= ~_CODEC
        self._buffer = bytearray()
        self._left: int = _INT32.unpack_from(data, _HEAD_BYTES - 4)[0]
        self._next_offset: int = batch.base_offset

    def __iter__(self) -> Iterator[Part]:
        try:
            while self._left > 0:
                if not self._fill(_SLICE_BYTES + 10):  # room for a length that starts at the slice's end
                    yield from self._slice(self._left, len(self._buffer))
                elif (whole := self._whole_records())[0]:
                    yield from self._slice(*whole)
                else:
                    yield from self._one_record()
        except (ValueError, IndexError):
            for offset in range(self._next_offset, min(self._next_offset + self._left, self._batch.next_offset)):
                yield [self._flawed(offset, self._batch.max_timestamp, _UNREADABLE)], _RECORD_COST

    def _fill(self, size: int) -> bool:
        """False if the batch ends before the buffer holds that much."""
        while len(self._buffer) < size:
            if (chunk := next(self._chunks, None)) is None:
                return False
            self._buffer += chunk
        return True

    def _whole_records(self) -> tuple[int, int]:
        """How many records at the start of the buffer fit in a slice, and their size."""
        buffer, count, size = self._buffer, 0, 0
        while count < self._left:
            length, start = decode_varint(buffer, size)
            if length <= 0 or start + length > _SLICE_BYTES:
                break
            count, size = count + 1, start + length
        return count, size

    def _slice(self, count: int, size: int) -> Iterator[Part]:
        """By aiokafka's parser, which is written in C, as an uncompressed batch of their own."""
        _INT32.pack_into(self._head, _HEAD_BYTES - 4, count)
        topic, partition, done, cost = self._topic, self._partition, 0, size
        # That parser allows `iter` only once, and `islice` would call it for each part.
        parsed = chain(DefaultRecordBatch(b"".join((self._head, memoryview(self._buffer)[:size]))))
        try:
            while done < count:
                records = [
                    Record(topic, partition, raw.offset, raw.timestamp, raw.key, raw.value, raw.headers)
                    for raw in islice(parsed, min(_RECORDS_PER_PART, count - done))
                ]
                if (headers := sum(map(len, map(_HEADERS, records)))) > MAX_HEADERS:
                    records = [self._within_bounds(record) for record in records]
                done += len(records)
                self._left, self._next_offset = self._left - len(records), records[-1].offset + 1
                yield records, cost + _RECORD_COST * len(records) + _HEADER_COST * headers
                cost = 0
            del self._buffer[:size]
        except (UnicodeDecodeError, CorruptRecordException):  # the broker accepts any bytes as a header's name
            for _ in range(done):
                del self._buffer[: sum(decode_varint_py(self._buffer, 0))]
            for _ in range(count - done):
                yield from self._one_record()

    def _within_bounds(self, record: Record) -> Record:
        fits = len(record.headers) <= MAX_HEADERS
        return record if fits else self._flawed(record.offset, record.timestamp, _TOO_MANY_HEADERS)

    def _one_record(self) -> Iterator[Part]:
        """One that is too large is passed over a chunk at a time."""
        size = sum(decode_varint_py(self._buffer, 0))
        if size <= MAX_RECORD_BYTES:
            self._fill(size)
        records = [self._first_record()]
        while True:
            passed = min(size, len(self._buffer))
            del self._buffer[:passed]
            yield records, passed + sum(_RECORD_COST + _HEADER_COST * len(record.headers) for record in records)
            records, size = [], size - passed
            if not (size and self._left and self._fill(1)):
                return

    def _first_record(self) -> Record:
        """Slower than a slice, but it reads a record's size and its number of headers before it builds them."""
        batch, fields = self._batch, _Fields(self._buffer)
        size = fields.number() + fields.position
        fields.position += 1  # attributes
        timestamp, offset = batch.first_timestamp + fields.number(), batch.base_offset + fields.number()
        timestamp = batch.max_timestamp if batch.timestamp_type else timestamp
        if size > MAX_RECORD_BYTES:
            record = self._flawed(offset, timestamp, _TOO_LARGE)
        else:
            key, value, count = fields.data(), fields.data(), fields.number()
            if count > MAX_HEADERS:
                record = self._flawed(offset, timestamp, _TOO_MANY_HEADERS)
            else:
                headers = [((fields.data() or b"").decode(errors="replace"), fields.data()) for _ in range(count)]
                if fields.position != size or size > len(self._buffer):
                    raise ValueError("a record's fields do not match its length")
                record = Record(self._topic, self._partition, offset, timestamp, key, value, headers)
        self._left, self._next_offset = self._left - 1, offset + 1
        return record

    def _flawed(self, offset: int, timestamp: int, flaw: str) -> Record:
        return Record(self._topic, self._partition, offset, timestamp, None, None, [], flaw)


class _Fields:
    def __init__(self, buffer: bytearray) -> None:
        self._buffer, self.position = buffer, 0

    def number(self) -> int:
        number: int
        number, self.position = decode_varint_py(self._buffer, self.position)
        return number

    def data(self) -> bytes | None:
        if (length := self.number()) < 0:
            return None
        self.position += length
        return bytes(memoryview(self._buffer)[self.position - length : self.position])
