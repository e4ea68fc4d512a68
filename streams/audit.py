"""Reading a partition of the audit topic into a store, and checking it against its seal."""

import tempfile
from collections import deque
from collections.abc import Callable, Container, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from signoff.processors.lifecycle import MAX_HISTORY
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


class Landmark(msgspec.Struct, forbid_unknown_fields=True):
    version: int
    at: int  # of the last entry in its history

    def led_to(self, envelope: Envelope) -> bool:
        """After a cut, an action can take another course to the same version."""
        history = envelope.history
        return envelope.version >= self.version and (
            len(history) >= MAX_HISTORY or any(entry.at == self.at for entry in history)  # a full one drops entries
        )


class Checkpoint(msgspec.Struct, forbid_unknown_fields=True):
    """What a partition had reached. Kept outside Kafka, it shows a tail that was cut off later."""

    topic: str
    partition: int
    sequence: int
    envelopes: int
    landmarks: dict[str, Landmark]  # the last envelopes written


class Mirror:
    """The latest envelope of each action on one partition. With `only`, other actions are counted and not kept."""

    def __init__(self, cluster: Cluster, partition: int, store: Store, *, only: Container[bytes] | None = None) -> None:
        self._cluster, self._tp, self.store = cluster, cluster.tp(Topic.AUDIT, partition), store
        self._signer, self._only = cluster.signer(Topic.AUDIT, partition), only
        self._latest: deque[bytes] = deque(maxlen=_LANDMARKS)
        self.accepted_below = cluster.accepted_below(Topic.AUDIT, partition)
        tally = msgspec.json.decode(store.summary, type=Tally) if store.summary else Tally()
        self.seal = Seal(cluster.config.signing_key, cluster.config.kafka.prefix, partition, tally)

    @property
    def awaits_reseal(self) -> bool:
        tally = self.seal.tally
        return tally.count > 0 and (self._is_as_accepted or tally.resealed < self.accepted_below)

    @property
    def _is_as_accepted(self) -> bool:
        """Whether all that was read is older than an order to reseal. A stamp cannot tell: it may be forged or old."""
        return self.store.offset <= self.accepted_below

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
                if self._is_as_accepted or not self.seal.flaw():
                    return ends[tp]
                if ends == (ends := await cluster.ends([tp])):
                    break
        raise self.broken(self.seal.flaw() or "")

    def checkpoint(self) -> Checkpoint:
        tally, latest = self.seal.tally, map(ENVELOPE.decode, self._latest)
        landmarks = {envelope.id: Landmark(envelope.version, envelope.history[-1].at) for envelope in latest}
        return Checkpoint(self._tp.topic, self._tp.partition, tally.sequence, tally.count, landmarks)

    def check_against(self, earlier: Checkpoint) -> None:
        # The numbers alone would recover once the gate wrote on after a cut; the envelopes that were cut do not.
        stored = ((self.value(name.encode()), landmark) for name, landmark in earlier.landmarks.items())
        lost = not all(value and landmark.led_to(ENVELOPE.decode(value)) for value, landmark in stored)
        if lost or self.seal.tally.sequence < earlier.sequence or self.seal.tally.count < earlier.envelopes:
            raise self.broken(f"its tail was cut: records that the checkpoint saw at seal {earlier.sequence} are gone")

    def broken(self, flaw: str) -> BrokenLog:
        return BrokenLog(self._tp.topic, self._tp.partition, flaw)

    def _apply(self, record: Record) -> None:
        try:
            version, deadline = map(int, self._signer.verify(record.key, record.value, record.headers).split())
            is_kept = self._only is None or record.key in self._only
            headers, value = dict(record.headers), record.value if is_kept else b""
            if not self.put(record.key, value, headers[OUR_SIGNATURE] or b"", version, deadline or None):
                raise BadSignature("an old envelope was written again")
        except BadSignature as error:
            if record.offset >= self.accepted_below:
                what = "an envelope was removed by a tombstone" if record.value is None else error
                advice = "; if that key was ours, put it back" if isinstance(error, UnknownKey) else ""
                raise self.broken(f"at offset {record.offset}, {what}{advice}") from None
        else:
            self.seal.saw(headers.get(STAMP) or b"")
            self._latest.append(record.value)


@contextmanager
def copy_of(cluster: Cluster, partition: int, *, only: Container[bytes] | None = None) -> Iterator[Mirror]:
    """An empty mirror in a temporary folder, so that a long log needs disk and not memory."""
    with (
        tempfile.TemporaryDirectory(prefix="signoff-audit-") as directory,
        closing(Store(Path(directory) / "store", "")) as store,
    ):
        yield Mirror(cluster, partition, store, only=only)
