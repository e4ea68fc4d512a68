"""The `reviews` topic: samples, blind judgements and probe results. Every reviewer and console holds all of it."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import msgspec
from aiokafka.errors import KafkaTimeoutError

from signoff.schemas import ids
from signoff.schemas.reviewer import Probing, Sample
from signoff.schemas.signing import BadSignature
from signoff.schemas.topics import Topic
from signoff.streams.background import running
from signoff.streams.checkpoints import REVIEWS, Checkpoint
from signoff.streams.control import Control
from signoff.streams.kafka.cluster import Record, read_up_to

log = logging.getLogger(__name__)

_DECODER: msgspec.json.Decoder[Sample | Probing] = msgspec.json.Decoder(Sample | Probing)


class Samples:
    def __init__(self, control: Control) -> None:
        self._cluster, self._checkpoints = control.cluster, control.checkpoints
        self._partitions = control.cluster.every_partition(Topic.REVIEWS)
        self.unjudged: dict[bytes, Sample] = {}
        self.judged: dict[bytes, Sample] = {}
        self.probings: dict[bytes, Probing] = {}
        self.current = asyncio.Event()

    def judged_of(self, model: str, prompt_version: str) -> list[Sample]:
        return [each for each in self.judged.values() if (each.model, each.prompt_version) == (model, prompt_version)]

    def _witness(self, sample: Sample) -> None:
        """For a judgement that is stored. Several roles write this topic, so it cannot have a seal."""
        if sample.judgement:
            self._checkpoints.note(REVIEWS, sample.key.decode(), Checkpoint(version=sample.judgement.at))

    async def missing_since(self, at: int) -> int:
        """How many judgements from after that time were witnessed, and are gone."""
        witnessed = {name.encode() for name, made in self._checkpoints.of(REVIEWS).items() if made.version > at}
        if witnessed - self.judged.keys() and not await self.catch_up(60):
            raise KafkaTimeoutError(f"{self._cluster.name(Topic.REVIEWS)} cannot be read")
        return len(witnessed - self.judged.keys())

    async def sign_again(self) -> None:
        records: list[Sample | Probing] = [*self.probings.values(), *self.unjudged.values(), *self.judged.values()]
        async with self._cluster.sending() as producer:
            for each in records:
                partition = ids.partition_of(each.action_id) if isinstance(each, Sample) else None
                await self._cluster.send(producer, Topic.REVIEWS, partition or 0, each.key, msgspec.json.encode(each))

    async def catch_up(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.current.wait()
                for tp, end in (await self._cluster.ends(self._partitions)).items():
                    while await self._consumer.position(tp) < end:
                        await asyncio.sleep(0.005)
                return True
        return False

    async def follow(self) -> None:
        cluster = self._cluster
        for held in (self.unjudged, self.judged, self.probings):
            held.clear()
        async with cluster.reader(await cluster.beginnings(self._partitions)) as self._consumer:
            async for records in read_up_to(self._consumer, await cluster.ends(self._partitions)):
                self._accept(records)
            self.current.set()
            try:
                while True:
                    for records in (await self._consumer.getmany(timeout_ms=60_000)).values():
                        self._accept(records)
            finally:
                self.current.clear()

    def _accept(self, records: list[Record]) -> None:
        """The last record of a key stands, as it will after compaction, but nothing takes a judgement back."""
        for record in records:
            try:
                self._cluster.verify(Topic.REVIEWS, record)
            except BadSignature as error:
                log.warning("ignored a record on %s at offset %d: %s", record.topic, record.offset, error)
                continue
            self.unjudged.pop(record.key, None)
            match _DECODER.decode(record.value) if record.value else None:
                case Probing() as probing:
                    self.probings[record.key] = probing
                case Sample(judgement=None) as sample if record.key not in self.judged:
                    self.unjudged[record.key] = sample
                case Sample() as sample if sample.judgement:
                    self.judged[record.key] = sample
                    self._witness(sample)


@asynccontextmanager
async def reading_samples(control: Control) -> AsyncIterator[Samples]:
    """For a command that reads the topic once."""
    measures = Samples(control)
    async with running(measures.follow()):
        await measures.current.wait()
        yield measures
