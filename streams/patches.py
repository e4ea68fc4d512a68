"""Every place where we reach inside aiokafka or Faust. Each has a test that fails without it."""

import asyncio
import random
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import aiokafka.codec
import aiokafka.consumer.fetcher
import aiokafka.producer.sender
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import AIOKafkaConnection, CloseReason
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.errors import CoordinatorNotAvailableError, for_code
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import Boolean, CompactArray, CompactString, Int16, Int32, Int64, Schema, TaggedFields
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from aiokafka.record.default_records import _DefaultRecordBatchPy
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.structs import OffsetAndMetadata
from msgspec import Struct

_BATCH_HEAD = struct.Struct(">qi")  # its first offset, and the length of the rest
_ON_JOIN_COMPLETE = GroupCoordinator._on_join_complete


def _contains_abort_marker(_: Any, batch: Any) -> bool:
    marker = next(batch, None)
    return marker is not None and bool(ControlRecord.parse(marker.key) == ABORT_MARKER)


class _LenientText(bytes):
    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return _LenientText(found) if isinstance(index, slice) else found

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


class _Batch:
    """A batch whose records can be read even if the name of a header is not UTF-8."""

    def __init__(self, batch: Any, fetched: bytes) -> None:
        self._batch, self._fetched = batch, fetched

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __iter__(self) -> Iterator[Any]:
        try:
            return iter(list(self._batch))
        except UnicodeDecodeError:
            position = 0
            while (head := _BATCH_HEAD.unpack_from(self._fetched, position))[0] != self._batch.base_offset:
                position += _BATCH_HEAD.size + head[1]
            batch = _DefaultRecordBatchPy(self._fetched[position : position + _BATCH_HEAD.size + head[1]])
            batch._maybe_uncompress()
            batch._buffer = _LenientText(batch._buffer)
            return iter(list(batch))


class _Batches:
    def __init__(self, fetched: bytes) -> None:
        self._fetched, self._records = fetched, MemoryRecords(fetched)
        self.has_next, self.size_in_bytes = self._records.has_next, self._records.size_in_bytes

    def next_batch(self) -> Any:
        batch = self._records.next_batch()
        return batch if batch.is_control_batch else _Batch(batch, self._fetched)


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


def _consumer_record(_: Any, tp: TopicPartition, raw: Any) -> Record:
    return Record(tp[0], tp[1], raw.offset, raw.timestamp, raw.key, raw.value, raw.headers)


def _send(connection: Any, *arguments: Any, _original: Any = AIOKafkaConnection.send, **options: Any) -> Any:
    if connection._writer and connection._writer.is_closing():
        connection.close(reason=CloseReason.CONNECTION_BROKEN)
    return _original(connection, *arguments, **options)


async def _on_join_complete(coordinator: GroupCoordinator, *joined: Any) -> None:
    coordinator._start_heartbeat_task()
    await _ON_JOIN_COMPLETE(coordinator, *joined)


def apply() -> None:
    # The broker accepts any bytes as a header's name, and one such record would stop its partition for good.
    aiokafka.consumer.fetcher.MemoryRecords = _Batches
    # On a closed connection uvloop raises RuntimeError, which aiokafka takes for a bug and not for a lost broker.
    AIOKafkaConnection.send = _send
    # Compaction leaves empty control batches, on which a read_committed consumer would stop for good.
    PartitionRecords._contains_abort_marker = _contains_abort_marker
    # Every action is read four times on its way.
    PartitionRecords._consumer_record = _consumer_record
    # Heartbeats would wait for the assignment callback. A busy worker then loses the partitions that it just got,
    # which makes the next worker busy.
    GroupCoordinator._on_join_complete = _on_join_complete
    # A transaction that follows another at once is told to wait; 20 ms would be most of a commit's time.
    aiokafka.producer.sender.BACKOFF_OVERRIDE = 0.001
    # No option sets the level. On our records, 1 packs as tightly as 3 in half the time.
    aiokafka.codec.zstd_encode.__defaults__ = (1,)


class Admin(AIOKafkaAdminClient):  # type: ignore[misc]
    """A dead broker stays in the metadata for seconds, and aiokafka gives up if it happens to pick that one."""

    async def _send_request(self, request: Any, node_id: int | None = None) -> Any:
        if node_id is None:
            nodes = [broker.nodeId for broker in self._client.cluster.brokers()]
            for node in random.sample(nodes, len(nodes)):
                if await self._client.ready(node):
                    return await super()._send_request(request, node)
        return await super()._send_request(request, node_id)

    async def committed(self, group: str, partitions: list[TopicPartition]) -> dict[TopicPartition, OffsetAndMetadata]:
        """-1 where there is none. aiokafka reads the refusal of a coordinator that is moving as "none at all"."""
        found = await self.list_consumer_group_offsets(group, partitions=partitions)
        if found.keys() != set(partitions):
            raise CoordinatorNotAvailableError(f"the offsets of {group} cannot be read yet")
        return dict(found)


def set_backoff(producer: AIOKafkaProducer, seconds: float) -> None:
    producer._sender._retry_backoff = seconds


def add_to_transaction(producer: AIOKafkaProducer, partitions: Iterable[TopicPartition], group: str | None) -> None:
    """Has the open transaction name these to its coordinator now, and not with their first record or offset."""
    manager = producer._txn_manager
    if group:

        def group_to_add() -> str | None:
            return group if manager.is_in_transaction() and not manager._txn_consumer_group else None

        manager.consumer_group_to_add = group_to_add
    for tp in partitions:
        manager.maybe_add_partition_to_txn(tp)


async def stop(client: AIOKafkaConsumer | AIOKafkaProducer) -> None:
    """A fenced producer's `stop` hangs or raises, and that of a consumer that just started raises CancelledError."""
    stopping = asyncio.ensure_future(client.stop())
    stopping.add_done_callback(lambda task: task.cancelled() or task.exception())
    try:
        await asyncio.wait([stopping], timeout=2)
    finally:
        stopping.cancel()
        inner = client.client if isinstance(client, AIOKafkaProducer) else client._client
        await asyncio.gather(inner.close(), return_exceptions=True)  # it may await what was just cancelled


async def until_broken(producer: AIOKafkaProducer) -> None:
    """After a fatal error a producer refuses every send, for good. This raises that error."""
    await asyncio.shield(producer._sender.sender_task)


def fetch_nothing(app: Any) -> None:
    """Faust joins the group and assigns partitions; each lane reads its own records."""
    from faust.transport.consumer import Fetcher

    class NoFetcher(Fetcher):
        async def on_start(self) -> None:
            app.consumer._drain_messages = lambda _: self.wait_until_stopped()

    NoFetcher.logger = Fetcher.logger
    app.transport.Fetcher = NoFetcher


_TEXT, _TAGS = CompactString("utf-8"), ("tags", TaggedFields)
_ID = (("id_high", Int64), ("id_low", Int64))


class _TopicIdResponse(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 10
    SCHEMA = Schema(  # only as far as the first topic's id
        ("throttle_time_ms", Int32),
        ("brokers", CompactArray(("node_id", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), _TAGS)),
        ("cluster_id", _TEXT),
        ("controller_id", Int32),
        ("topics", CompactArray(("error_code", Int16), ("name", _TEXT), *_ID)),
    )


class _TopicIdStruct(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, FLEXIBLE_VERSION, RESPONSE_TYPE = 3, 10, True, _TopicIdResponse
    SCHEMA = Schema(
        ("topics", CompactArray(*_ID, ("name", _TEXT), _TAGS)),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_authorized_operations", Boolean),
        ("include_topic_authorized_operations", Boolean),
        _TAGS,
    )


class _TopicIdRequest(Request[_TopicIdStruct]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, topic: str) -> None:
        self._topic = topic

    def build(self, request_struct_class: Any) -> Any:
        return request_struct_class([(0, 0, self._topic, {})], False, False, False, {})


async def topic_id(admin: AIOKafkaAdminClient, topic: str) -> str:
    """It changes when a topic is deleted and made again. aiokafka stops at a Metadata version that lacks it."""
    [(error_code, _, high, low)] = (await admin._send_request(_TopicIdRequest(topic))).topics
    if error_code:
        raise for_code(error_code)(topic)
    return f"{high % 2**64:016x}{low % 2**64:016x}"
