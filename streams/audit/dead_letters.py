"""Reading the dead letters, and the records that they name."""

from collections.abc import AsyncIterator

from signoff.schemas.envelope import DeadLetter
from signoff.schemas.serde.codec import DEAD_LETTER
from signoff.schemas.topics import Topic
from signoff.streams.kafka.cluster import Cluster, Record, read_up_to
from signoff.streams.kafka.follower import Follower


async def every_letter(cluster: Cluster) -> AsyncIterator[DeadLetter]:
    """Only those that we signed, since a forged one could name a record that has already run."""
    async for record in Follower(cluster, Topic.DEAD_LETTER).read_once(lambda _: True):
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
