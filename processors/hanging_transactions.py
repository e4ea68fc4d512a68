"""Which records of a producer's transactions hang, and whether they were committed.

A transaction hangs where a partition never got its marker, although the coordinator has ended it. Kafka 4.3 and 4.4
skip the marker of a partition that has no leader (KAFKA-20734). The next marker of the same producer then decides
those records, whichever transaction it belongs to.

The rules rest on two habits of our producers. One never aborts, so every abort comes from the coordinator and raises
the epoch. And it begins no transaction until the markers of its last one have arrived.
"""

from typing import NamedTuple

from msgspec import Struct

OFFSETS_TOPIC = "__consumer_offsets"
ONGOING, COMMITTED, ABORTED, EMPTY = "Ongoing", "CompleteCommit", "CompleteAbort", "Empty"


class Part(NamedTuple):
    """What a producer has written and no marker has ended: records from `offset` on, or an input's next offset."""

    topic: str
    partition: int
    offset: int  # for an input, the one that was committed before
    epoch: int | None  # None for an input, whose offset waits on OFFSETS_TOPIC

    @property
    def is_input(self) -> bool:
        return self.epoch is None

    def __str__(self) -> str:
        place = f"{self.topic}, partition {self.partition}"
        return f"{OFFSETS_TOPIC} (for {place})" if self.is_input else f"{place}, offset {self.offset}"


class Transaction(NamedTuple):
    """The latest one of a transactional id, as its coordinator describes it."""

    producer_id: int
    epoch: int
    state: str
    started_at: int
    partitions: frozenset[tuple[str, int]]  # while it is ongoing

    @property
    def is_ending(self) -> bool:
        return self.state.startswith("Prepare")


class Repair(Struct, frozen=True):
    """Stored before it begins, because the repair overwrites the state from which `commit` was read."""

    producer_id: int
    epoch: int
    parts: frozenset[Part]
    commit: bool


def hanging(transaction: Transaction, open_parts: frozenset[Part]) -> frozenset[Part]:
    if transaction.state != ONGOING:
        return open_parts
    # ACLs hide OFFSETS_TOPIC from the description, so an input always counts as part of the ongoing transaction.
    return frozenset(part for part in open_parts if not part.is_input and part[:2] not in transaction.partitions)


def unfinished(stored: Repair | None, transaction: Transaction, open_parts: frozenset[Part]) -> Repair | None:
    """What is left of a repair that was interrupted. One abort may have raised the epoch since."""
    if stored and stored.producer_id == transaction.producer_id and 0 <= transaction.epoch - stored.epoch <= 1:
        parts = stored.parts & open_parts
        return Repair(stored.producer_id, transaction.epoch, parts, stored.commit) if parts else None
    return None


def was_committed(transaction: Transaction, parts: frozenset[Part], only_epoch: int | None = None) -> bool | None:
    """None if the coordinator's state no longer tells. `only_epoch` is given for an id that wrote under no other."""
    fencings = {transaction.epoch - each for each in (only_epoch, *(part.epoch for part in parts)) if each is not None}
    if transaction.state in (COMMITTED, ONGOING) and fencings <= {0}:
        return True
    if transaction.state == ABORTED and fencings <= {1}:
        return False
    if transaction.state == EMPTY and fencings == {1}:  # an abort would have raised the epoch a second time
        return True
    return None


def is_in_the_way(transaction: Transaction, repair: Repair) -> bool:
    """Whether another transaction is ongoing, of which the repair's marker would commit a part."""
    repaired = {part[:2] for part in repair.parts}
    others = [place for place in transaction.partitions - repaired if place[0] != OFFSETS_TOPIC]
    return transaction.state == ONGOING and bool(others)
