"""The `reviews` topic: samples, blind judgements and probe results. Every reviewer and console holds all of it."""

import asyncio
import logging
from contextlib import suppress

import msgspec

from signoff.schemas.reviewing import Probing, Sample
from signoff.schemas.signing import BadSignature
from signoff.streams.cluster import Cluster, Record, read_up_to
from signoff.streams.config import Topic

log = logging.getLogger(__name__)

_DECODER: msgspec.json.Decoder[Sample | Probing] = msgspec.json.Decoder(Sample | Probing)


class Measures:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._partitions = cluster, cluster.every_partition(Topic.REVIEWS)
        self.unjudged: dict[bytes, Sample] = {}
        self.judged: dict[bytes, Sample] = {}
        self.probings: dict[bytes, Probing] = {}
        self.current = asyncio.Event()

    def judged_of(self, model: str, prompt_version: str) -> list[Sample]:
        return [each for each in self.judged.values() if (each.model, each.prompt_version) == (model, prompt_version)]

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
        """The last record of a key stands, as it will after compaction."""
        for record in records:
            try:
                self._cluster.verify(Topic.REVIEWS, record)
            except BadSignature as error:
                log.warning("ignored a record on %s at offset %d: %s", record.topic, record.offset, error)
                continue
            self.unjudged.pop(record.key, None)
            self.judged.pop(record.key, None)
            match _DECODER.decode(record.value) if record.value else None:
                case Probing() as probing:
                    self.probings[record.key] = probing
                case Sample() as sample:
                    (self.judged if sample.judgement else self.unjudged)[record.key] = sample
