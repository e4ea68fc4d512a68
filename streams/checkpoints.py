"""The `checkpoints` topic: how far each other compacted topic had come, and who owns each partition.

A topic that was rolled back still holds validly signed records, so only another topic can show the loss.
"""

import asyncio
from collections.abc import Iterable

import msgspec
from aiokafka import AIOKafkaProducer

from signoff.schemas.signing import BadSignature
from signoff.schemas.topics import Topic
from signoff.streams.clock import wait_at_most
from signoff.streams.kafka.cluster import Cluster, Record, deadline

SEAL, CONTROL, REVIEWS, USED = "seal ", "control ", "reviews ", "used "  # each key starts with one of these
OWNER = b"owner "
WRITE_EVERY_SECONDS = 0.25
_ANSWER_WITHIN_SECONDS = 10


class Checkpoint(msgspec.Struct, frozen=True, order=True, kw_only=True, omit_defaults=True):
    epoch: int = 0  # when an operator last accepted damage there; a later epoch outranks any version
    version: int
    stamp: str = ""


class Owner(msgspec.Struct, frozen=True):
    """A producer that may commit for one partition of one role, until a later one has fenced it."""

    role: str
    partition: int
    transactional_id: str
    epoch: int
    is_fenced: bool = False  # it stays named while its last transaction may hang on a partition with no leader

    @property
    def place(self) -> tuple[str, int]:
        return self.role, self.partition

    @property
    def key(self) -> bytes:
        return OWNER + f"{self.role} {self.partition} {self.transactional_id}".encode()


class Checkpoints:
    """Holds each key's highest checkpoint. One is written outside any transaction, after the data it describes."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._held: dict[str, dict[str, Checkpoint]] = {kind: {} for kind in (SEAL, CONTROL, REVIEWS, USED)}
        self.owners: dict[bytes, Owner] = {}  # in the order in which they were written
        self._overwritten_owners: set[bytes] = set()
        self._unwritten: set[tuple[str, str]] = set()
        self._noted = asyncio.Event()

    def of(self, kind: str) -> dict[str, Checkpoint]:
        return self._held[kind]

    def note(self, kind: str, name: str, checkpoint: Checkpoint) -> None:
        if (held := self._held[kind].get(name)) is None or checkpoint > held:
            self._held[kind][name] = checkpoint
            self._owe(kind, name)

    def owe_all(self) -> None:
        for kind, held in self._held.items():
            for name in held:
                self._owe(kind, name)

    def read(self, records: Iterable[Record]) -> set[str]:
        """Returns the keys of `control` that were witnessed.

        Compaction keeps a key's last record, so a checkpoint that a lower one follows is written again.
        """
        witnessed = set()
        for record in records:
            if (record.key or b"").startswith(OWNER):
                self._read_owner(record)
            first, space, name = (record.key or b"").decode(errors="replace").partition(" ")
            if (held := self._held.get(kind := first + space)) is None:
                continue
            try:
                self._cluster.verify(Topic.CHECKPOINTS, record)
                found = msgspec.json.decode(record.value, type=Checkpoint)
            except (BadSignature, msgspec.DecodeError):
                found = None
            if found and (name not in held or found >= held[name]):
                held[name] = found
                self._unwritten.discard((kind, name))
                if kind == CONTROL:
                    witnessed.add(name)
            elif name in held:
                self._owe(kind, name)
        return witnessed

    async def write(self) -> None:
        """Write the checkpoints that are not stored yet. Raises KafkaError."""
        if self._unwritten:
            async with deadline("writing checkpoints", _ANSWER_WITHIN_SECONDS), self._cluster.sending() as producer:
                await self._send(producer)

    async def keep_writing(self) -> None:
        async with self._cluster.sending() as producer:
            while True:
                await self._send(producer)
                await asyncio.sleep(WRITE_EVERY_SECONDS)
                await wait_at_most(self._noted, 3600)

    def is_named(self, owner: Owner) -> bool:
        """Whether that name is stored, and safe from compaction."""
        return owner.key in self.owners and owner.key not in self._overwritten_owners

    def _read_owner(self, record: Record) -> None:
        try:
            self._cluster.verify(Topic.CHECKPOINTS, record)
        except BadSignature:
            self._overwritten_owners |= self.owners.keys() & {record.key}
            return
        self._overwritten_owners.discard(record.key)
        self.owners.pop(record.key, None)
        if record.value:
            self.owners[record.key] = msgspec.json.decode(record.value, type=Owner)

    def _owe(self, kind: str, name: str) -> None:
        self._unwritten.add((kind, name))
        self._noted.set()

    async def _send(self, producer: AIOKafkaProducer) -> None:
        async def send(kind: str, name: str) -> None:
            checkpoint, key = self._held[kind][name], (kind + name).encode()
            await self._cluster.send(producer, Topic.CHECKPOINTS, 0, key, msgspec.json.encode(checkpoint))
            if self._held[kind][name] == checkpoint:
                self._unwritten.discard((kind, name))

        await asyncio.gather(*(send(*each) for each in list(self._unwritten)))
