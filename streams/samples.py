"""The `reviews` topic: samples, blind judgements and probe results. Every reviewer and console holds all of it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
from aiokafka.errors import KafkaTimeoutError

from signoff.schemas import ids
from signoff.schemas.reviewer import Probing, Sample
from signoff.schemas.topics import Topic
from signoff.streams.background import running
from signoff.streams.checkpoints import REVIEWS, Checkpoint
from signoff.streams.control import Control
from signoff.streams.kafka.cluster import Record
from signoff.streams.kafka.follower import Follower

_DECODER: msgspec.json.Decoder[Sample | Probing] = msgspec.json.Decoder(Sample | Probing)


class Samples:
    def __init__(self, control: Control) -> None:
        self._cluster, self._checkpoints = control.cluster, control.checkpoints
        self._follower = Follower(control.cluster, Topic.REVIEWS)
        self.current, self.catch_up = self._follower.current, self._follower.catch_up
        self.unjudged: dict[bytes, Sample] = {}
        self.judged: dict[bytes, Sample] = {}
        self.probings: dict[bytes, Probing] = {}

    def judged_of(self, model: str, prompt_version: str) -> list[Sample]:
        return [each for each in self.judged.values() if (each.model, each.prompt_version) == (model, prompt_version)]

    def _witness(self, sample: Sample) -> None:
        """Note a stored judgement on `checkpoints`. Several roles write this topic, so no seal can show a loss."""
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

    async def follow(self) -> None:
        for held in (self.unjudged, self.judged, self.probings):
            held.clear()
        await self._follower.follow(self._accept)

    def _accept(self, records: list[Record]) -> None:
        """A key's last record wins, as it will after compaction, except that a judged sample stays judged."""
        for record, _ in self._follower.verified(records, warn=True):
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
    samples = Samples(control)
    async with running(samples.follow()):
        await samples.current.wait()
        yield samples
