"""Kafka's own log of transactions. It still says how one ended after a fencing has reset the coordinator's state."""

from io import BytesIO

from aiokafka import TopicPartition
from aiokafka.protocol.types import Array, Int8, Int16, Int32, Int64, Schema, String

from signoff.processors.hanging_transactions import OFFSETS_TOPIC, Part
from signoff.streams.kafka.cluster import Cluster, read_up_to
from signoff.streams.kafka.kafka_requests import PARTITIONS

TOPIC = "__transaction_state"
_PREPARE_COMMIT, _PREPARE_ABORT = 2, 3
_HEAD = Schema(("version", Int16), ("producer_id", Int64), ("epoch", Int16), ("timeout", Int32), ("state", Int8))
_PARTITIONS_BY_VERSION = {0: Array(("name", String("utf-8")), ("partitions", Array(Int32))), 1: PARTITIONS}


async def was_committed(cluster: Cluster, transactional_id: str, producer_id: int, part: Part) -> bool | None:
    """Whether the last transaction with that part committed. None if compaction or ACLs hide the answer."""
    if not (numbers := cluster.client.cluster.partitions_for_topic(TOPIC)):
        return None
    tp = TopicPartition(TOPIC, abs(_java_hash(transactional_id)) % len(numbers))
    key, committed = Int16.encode(0) + String("utf-8").encode(transactional_id), None
    async with cluster.reader(await cluster.beginnings([tp])) as consumer:
        async for records in read_up_to(consumer, await cluster.ends([tp])):
            for value in (BytesIO(record.value) for record in records if record.key == key and record.value):
                version, producer, _, _, state = _HEAD.decode(value)
                if version not in _PARTITIONS_BY_VERSION:
                    return None
                if producer == producer_id and state in (_PREPARE_COMMIT, _PREPARE_ABORT):
                    named = {topic: numbers for topic, numbers, *_ in _PARTITIONS_BY_VERSION[version].decode(value)}
                    if OFFSETS_TOPIC in named if part.is_input else part.partition in named.get(part.topic, ()):
                        committed = state == _PREPARE_COMMIT
    return committed


def _java_hash(text: str) -> int:
    """String.hashCode, by which Kafka places a transactional id."""
    code = 0
    for character in text:
        code = (31 * code + ord(character)) % 2**32
    return int.from_bytes(code.to_bytes(4), signed=True)
