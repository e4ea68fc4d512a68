"""Reading a partition of the audit topic into a store, and checking it against its seal."""

import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from signoff.processors.seal import LEAF_BYTES, STAMP, Seal, Tally
from signoff.schemas.codec import ENVELOPE
from signoff.schemas.envelope import Envelope
from signoff.schemas.errors import UserError
from signoff.schemas.signing import OUR_SIGNATURE, BadSignature, UnknownKey
from signoff.streams.cluster import Cluster, Record, read_up_to
from signoff.streams.config import Topic
from signoff.streams.store import Store

_HEAD = LEAF_BYTES + 8  # a stored value starts with its leaf and its version
_ROUNDS_TO_CATCH_UP = 20
_LANDMARKS = 16

Progress = Callable[[int], None]  # given the number of offsets just read


class BrokenLog(UserError):
    def __init__(self, topic: str, partition: int, flaw: str) -> None:
        super().__init__(f"{topic}, partition {partition}: {flaw}")
        self.partition, self.flaw = partition, flaw


class Checkpoint(msgspec.Struct, forbid_unknown_fields=True):
    """What a partition had reached. Kept outside Kafka, it shows a tail that was cut off later."""

    topic: str
    partition: int
    sequence: int
    envelopes: int
    landmarks: dict[str, int]  # the versions of the last envelopes written


class Mirror:
    """The latest envelope of each action on one partition."""

    def __init__(self, cluster: Cluster, partition: int, store: Store, *, keep_values: bool = True) -> None:
        self._cluster, self._tp, self.store = cluster, cluster.tp(Topic.AUDIT, partition), store
        self._signer, self._keep_values = cluster.signer(Topic.AUDIT, partition), keep_values
        self._latest: deque[tuple[bytes, int]] = deque(maxlen=_LANDMARKS)
        self.accepted_below = cluster.accepted_below(Topic.AUDIT, partition)
        tally = msgspec.json.decode(store.summary, type=Tally) if store.summary else Tally()
        self.seal = Seal(cluster.config.signing_key, cluster.config.kafka.prefix, partition, tally)

    @property
    def awaits_reseal(self) -> bool:
        return self.seal.tally.resealed < self.accepted_below and self.seal.tally.count > 0

    def value(self, key: bytes) -> bytes | None:
        stored = self.store.get(key)
        return stored and stored[_HEAD:]

    def envelopes(self) -> Iterator[Envelope]:
        return (ENVELOPE.decode(self.value(key) or b"") for key in self.store.keys())  # noqa: SIM118 - not a dict

    def put(self, key: bytes, value: bytes, signature: bytes, version: int, deadline: int | None) -> bool:
        """False, and nothing changes, if the version is not newer than the one held."""
        old = self.store.get(key)
        if old and int.from_bytes(old[LEAF_BYTES:_HEAD]) >= version:
            return False
        leaf = self.seal.replace(old and old[:LEAF_BYTES], signature)
        self.store.put(key, b"".join((leaf, version.to_bytes(8), value)), deadline)
        return True

    def reached(self, offset: int) -> None:
        self.store.reached(offset, msgspec.json.encode(self.seal.tally))

    async def catch_up(self, progress: Progress = lambda _: None) -> int:
        """Read to the end, which is returned. Raises BrokenLog unless what was read is what was sealed."""
        cluster, tp = self._cluster, self._tp
        ends, start = await cluster.ends([tp]), max(self.store.offset, (await cluster.beginnings([tp]))[tp])
        first_end = ends[tp]
        async with cluster.reader({tp: start}) as consumer:
            # While the gate writes, compaction may take a record whose successor lies past the end that we knew.
            for _ in range(_ROUNDS_TO_CATCH_UP):
                async for records in read_up_to(consumer, ends):
                    for record in records:
                        self._apply(record)
                        if record.offset >= first_end and not self.seal.flaw():
                            self.reached(record.offset + 1)
                            return self.store.offset
                    progress(records[-1].offset + 1 - start)
                    self.reached(start := records[-1].offset + 1)
                if self.awaits_reseal or not self.seal.flaw():
                    return ends[tp]
                if ends == (ends := await cluster.ends([tp])):
                    break
        raise self.broken(self.seal.flaw() or "")

    def checkpoint(self) -> Checkpoint:
        tally, landmarks = self.seal.tally, {key.decode(): version for key, version in self._latest}
        return Checkpoint(self._tp.topic, self._tp.partition, tally.sequence, tally.count, landmarks)

    def check_against(self, earlier: Checkpoint) -> None:
        # The numbers alone would recover once the gate wrote on after a cut; the envelopes that were cut do not.
        stored = ((self.store.get(name.encode()) or b"", version) for name, version in earlier.landmarks.items())
        lost = any(int.from_bytes(value[LEAF_BYTES:_HEAD]) < version for value, version in stored)
        if lost or self.seal.tally.sequence < earlier.sequence or self.seal.tally.count < earlier.envelopes:
            raise self.broken(f"its tail was cut: records that the checkpoint saw at seal {earlier.sequence} are gone")

    def broken(self, flaw: str) -> BrokenLog:
        return BrokenLog(self._tp.topic, self._tp.partition, flaw)

    def _apply(self, record: Record) -> None:
        try:
            version, deadline = map(int, self._signer.verify(record.key, record.value, record.headers).split())
            headers, value = dict(record.headers), record.value if self._keep_values else b""
            if not self.put(record.key, value, headers[OUR_SIGNATURE], version, deadline or None):
                raise BadSignature("an old envelope was written again")
        except BadSignature as error:
            if record.offset >= self.accepted_below:
                what = "an envelope was removed by a tombstone" if record.value is None else error
                advice = "; if that key was ours, put it back" if isinstance(error, UnknownKey) else ""
                raise self.broken(f"at offset {record.offset}, {what}{advice}") from None
        else:
            self.seal.saw(headers.get(STAMP) or b"")
            self._latest.append((record.key, version))


@contextmanager
def copy_of(cluster: Cluster, partition: int, *, keep_values: bool = True) -> Iterator[Mirror]:
    """An empty mirror in a temporary folder, so that a long log needs disk and not memory."""
    with (
        tempfile.TemporaryDirectory(prefix="signoff-audit-") as directory,
        closing(Store(Path(directory) / "store", "")) as store,
    ):
        yield Mirror(cluster, partition, store, keep_values=keep_values)
