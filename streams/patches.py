"""Every place where we reach inside aiokafka or Faust. Each has a test that fails without it."""

import asyncio
from typing import Any

import aiokafka.producer.sender
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import for_code
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import Boolean, CompactArray, CompactString, Int16, Int32, Int64, Schema, TaggedFields
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord


def _contains_abort_marker(_: Any, batch: Any) -> bool:
    marker = next(batch, None)
    return marker is not None and bool(ControlRecord.parse(marker.key) == ABORT_MARKER)


def apply() -> None:
    # Compaction leaves empty control batches, on which a read_committed consumer would stop for good.
    PartitionRecords._contains_abort_marker = _contains_abort_marker
    # A transaction that follows another at once is told to wait; 20 ms would be most of a commit's time.
    aiokafka.producer.sender.BACKOFF_OVERRIDE = 0.001


def set_backoff(producer: AIOKafkaProducer, seconds: float) -> None:
    producer._sender._retry_backoff = seconds


async def stop(client: AIOKafkaConsumer | AIOKafkaProducer) -> None:
    """A fenced producer's `stop` hangs or raises, and that of a consumer that just started raises CancelledError."""
    stopping = asyncio.ensure_future(client.stop())
    stopping.add_done_callback(lambda task: task.cancelled() or task.exception())
    try:
        await asyncio.wait([stopping], timeout=2)
    finally:
        stopping.cancel()
        await (client.client if isinstance(client, AIOKafkaProducer) else client._client).close()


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
