"""The console's producer. It is replaced after any failed send, since aiokafka would then fail every later one."""

import asyncio

from aiokafka.errors import BrokerResponseError, KafkaError

from signoff.schemas.topics import Topic
from signoff.streams.kafka.cluster import Cluster

NO_ANSWER = "Kafka does not answer"


class KafkaAway(Exception):
    """The record may or may not be stored."""


class Producer:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._open, self._failed = cluster, asyncio.Event(), asyncio.Event()

    async def stay_open(self) -> None:
        """Until a send fails: a batch that the broker refuses leaves a gap in the producer's sequence."""
        self._failed = asyncio.Event()
        async with self._cluster.sending() as self._producer:
            self._open.set()
            try:
                await self._failed.wait()
            finally:
                self._open.clear()

    async def send(self, topic: Topic, partition: int, key: bytes, value: bytes | None, state: bytes = b"") -> None:
        await self._open.wait()
        failed = self._failed
        try:
            await self._cluster.send(self._producer, topic, partition, key, value, state)
        except KafkaError as error:
            if failed is self._failed:  # or that producer has been replaced already
                self._open.clear()
                failed.set()
            refusal = f"Kafka refused a record for {self._cluster.name(topic)} ({type(error).__name__})"
            raise KafkaAway(refusal if isinstance(error, BrokerResponseError) else NO_ANSWER) from None
