"""The records of one transaction, signed and in batches."""

import logging
from collections.abc import Callable
from typing import Any

from signoff.schemas.envelope import DeadLetter
from signoff.schemas.serde.codec import DEAD_LETTER
from signoff.schemas.signing import OUR_SIGNATURE
from signoff.schemas.topics import Topic
from signoff.streams.clock import now_ms
from signoff.streams.kafka.cluster import Cluster, Record

log = logging.getLogger(__name__)


class OutputBatch:
    def __init__(self, cluster: Cluster, partition: int, new_batch: Callable[[], Any]) -> None:
        self._cluster, self._partition, self._new_batch = cluster, partition, new_batch
        self.batches: dict[tuple[Topic, int], list[Any]] = {}
        self.dead_letters = 0
        self.frames = registry.frames if (registry := cluster.kafka.registry) else None

    def add(
        self, topic: Topic, key: bytes, value: bytes | None, state: bytes = b"", partition: int | None = None
    ) -> None:
        partition = self._partition if partition is None else partition
        if self.frames and value:
            value = self.frames.prefixed(value)
        signature = self._cluster.signer(topic, partition).sign(key, value, state)
        self.add_as_is(topic, partition, key, value, [(OUR_SIGNATURE, signature)])

    def add_as_is(
        self,
        topic: Topic,
        partition: int,
        key: bytes | None,
        value: bytes | None,
        headers: list[Any],
        at: int | None = None,
    ) -> None:
        if self.frames and value:
            headers = headers + self.frames.headers_for(value)
        batches = self.batches.setdefault((topic, partition), [])
        if not batches or batches[-1].append(key=key, value=value, timestamp=at, headers=headers) is None:  # full
            batches.append(self._new_batch())
            if batches[-1].append(key=key, value=value, timestamp=at, headers=headers) is None:
                raise OverflowError(f"a record does not fit an empty batch on {topic}")

    def add_dead_letter(self, letter: DeadLetter) -> None:
        key = f"{letter.topic} {letter.partition} {letter.offset}".encode()
        value = DEAD_LETTER.encode(letter, self._cluster.kafka.format)
        self.add(Topic.DEAD_LETTER, key, value, partition=self._partition % self._cluster.partitions)
        self.dead_letters += 1

    def refuse(self, record: Record, reason: object) -> None:
        log.warning("refused a record on %s at offset %d: %s", record.topic, record.offset, reason)
        self.add_dead_letter(DeadLetter(str(reason), record.topic, record.partition, record.offset, now_ms(), None))
