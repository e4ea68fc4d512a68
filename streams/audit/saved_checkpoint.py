"""A checkpoint of the audit log that is kept outside Kafka, and so outlives the loss of every topic."""

import msgspec

from signoff.processors.gate.lifecycle import MAX_HISTORY
from signoff.schemas.envelope import Envelope
from signoff.schemas.serde.codec import ENVELOPE
from signoff.streams.runtime.mirror import BrokenLog, Mirror


class Landmark(msgspec.Struct, forbid_unknown_fields=True):
    version: int
    at: int  # of the last entry in its history

    def led_to(self, envelope: Envelope) -> bool:
        """Whether the envelope descends from this one. After a rollback, a version alone does not show that."""
        history = envelope.history
        return envelope.version >= self.version and (
            len(history) >= MAX_HISTORY or any(entry.at == self.at for entry in history)  # a full one drops entries
        )


class SavedCheckpoint(msgspec.Struct, forbid_unknown_fields=True):
    """What a partition had reached."""

    topic: str
    partition: int
    sequence: int
    envelopes: int
    landmarks: dict[str, Landmark]  # the last envelopes written

    @classmethod
    def of(cls, mirror: Mirror) -> "SavedCheckpoint":
        tally, latest = mirror.seal.tally, map(ENVELOPE.decode, mirror.latest)
        landmarks = {envelope.id: Landmark(envelope.version, envelope.history[-1].at) for envelope in latest}
        return cls(mirror.tp.topic, mirror.tp.partition, tally.sequence, tally.count, landmarks)

    def check(self, mirror: Mirror) -> None:
        # Check the last envelopes too: after a rollback, the counts catch up again as the gate writes on.
        stored = ((mirror.value(name.encode()), landmark) for name, landmark in self.landmarks.items())
        lost = not all(value and landmark.led_to(ENVELOPE.decode(value)) for value, landmark in stored)
        if lost or mirror.seal.tally.sequence < self.sequence or mirror.seal.tally.count < self.envelopes:
            flaw = f"its tail was cut: records that the checkpoint saw at seal {self.sequence} are gone"
            raise BrokenLog(mirror.tp, flaw)
