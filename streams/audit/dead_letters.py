"""Reading the dead letters, and the records that they name."""

from collections.abc import AsyncIterator
from contextlib import suppress

from signoff.schemas.envelope import DeadLetter
from signoff.schemas.serde.codec import DEAD_LETTER
from signoff.schemas.signing import BadSignature
from signoff.schemas.topics import Topic
from signoff.streams.kafka.cluster import Cluster, Record, read_up_to


async def every_letter(cluster: Cluster) -> AsyncIterator[DeadLetter]:
    """Those that we wrote: a forged one could name a record that has already run."""
    partitions = cluster.every_partition(Topic.DEAD_LETTER)
    async with cluster.reader(await cluster.beginnings(partitions)) as consumer:
        async for records in read_up_to(consumer, await cluster.ends(partitions)):
            for record in records:
                with suppress(BadSignature):
                    cluster.verify(Topic.DEAD_LETTER, record)
                    yield DEAD_LETTER.decode(record.value)


async def sources(cluster: Cluster, letters: list[DeadLetter]) -> AsyncIterator[tuple[DeadLetter, Record | None]]:
    """Each letter's proposal, while it is retained. The letter's own copy is masked and cut, so it must never run."""
    for partition in sorted({letter.partition for letter in letters}):
        tp = cluster.tp(Topic.PROPOSED, partition)
        first, end = (await cluster.beginnings([tp]))[tp], (await cluster.ends([tp]))[tp]
        fetched: dict[int, Record] = {}
        async with cluster.reader({tp: end}) as consumer:
            for letter in sorted((each for each in letters if each.partition == partition), key=lambda e: e.offset):
                if first <= letter.offset < end and letter.offset not in fetched:
                    consumer.seek(tp, letter.offset)
                    batch: list[Record] = await anext(read_up_to(consumer, {tp: letter.offset + 1}), [])
                    fetched = {record.offset: record for record in batch}
                yield letter, fetched.get(letter.offset)
