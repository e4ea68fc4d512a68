"""The gate's state: the latest envelope of each action, with the sealed audit topic as its changelog."""

import itertools
from collections.abc import Collection
from typing import Self

from signoff.processors.seal import STAMP
from signoff.schemas.codec import ENVELOPE
from signoff.schemas.envelope import WITH_PEOPLE, Envelope
from signoff.schemas.errors import UserError
from signoff.schemas.signing import OUR_SIGNATURE
from signoff.streams.audit import BrokenLog, Mirror
from signoff.streams.config import Topic
from signoff.streams.lane import Lane
from signoff.streams.outbox import Outbox
from signoff.streams.transactions import Reopen

NEVER = 2**62
AGAIN_AFTER_MS = 15 * 60_000  # how often an overdue clearance is sent again
_MAX_DECODED, _MAX_DECODED_BYTES = 20_000, 4096
_RESEALED_PER_COMMIT = 1000


def audit_state(envelope: Envelope) -> bytes:
    """`VERSION DEADLINE`, so that a restore decodes nothing."""
    return b"%d %d" % (envelope.version, envelope.expires_at or 0)


def version_in(state: bytes) -> int:
    return int(state.split()[0])


class Envelopes:
    """What `write` changes in memory reaches the disk only through `committed`."""

    def __init__(self, lane: Lane, mirror: Mirror, audit_end: int) -> None:
        self._lane, self._mirror, self._format = lane, mirror, lane.cluster.config.kafka.format
        self._decoded: dict[str, Envelope] = {}  # those that are about to change again
        self._end_less_markers = audit_end - self._markers
        self.next_deadline = min(mirror.store.deadlines.values(), default=NEVER)  # or earlier

    @classmethod
    async def restore(cls, lane: Lane) -> Self:
        mirror = Mirror(lane.cluster, lane.partition, await lane.open_store(Topic.AUDIT))
        try:
            envelopes = cls(lane, mirror, await mirror.catch_up())
        except BrokenLog as error:
            raise UserError(f"{error}. `signoff audit verify` says more, and `signoff audit reseal` goes on.") from None
        if mirror.awaits_reseal:
            await envelopes._reseal()
        mirror.seal.tally.resealed = mirror.accepted_below
        mirror.store.flush()
        return envelopes

    def reopen_if_resealed(self) -> None:
        if self._lane.cluster.accepted_below(Topic.AUDIT, self._lane.partition) > self._mirror.accepted_below:
            raise Reopen

    def get(self, action_id: str) -> Envelope | None:
        if envelope := self._decoded.get(action_id):
            return envelope
        value = self._mirror.value(action_id.encode())
        return ENVELOPE.decode(value) if value else None

    def write(self, outbox: Outbox, envelopes: Collection[Envelope]) -> None:
        partition, mirror, decoded = self._lane.partition, self._mirror, self._decoded
        sign = self._lane.cluster.signer(Topic.AUDIT, partition).sign
        if len(decoded) > _MAX_DECODED:
            decoded.clear()
        for number, envelope in enumerate(envelopes, 1):
            key, value, deadline = envelope.id.encode(), ENVELOPE.encode(envelope, self._format), envelope.expires_at
            if outbox.frames:
                value = outbox.frames.prefixed(value)
            signature = sign(key, value, audit_state(envelope))
            if not mirror.put(key, value, signature, envelope.version, deadline):
                raise RuntimeError(f"{envelope.id} changed without a new version")
            if envelope.erased:
                mirror.store.flush_soon()
            headers = [(OUR_SIGNATURE, signature)]
            if number == len(envelopes):
                headers.append((STAMP, mirror.seal.next_stamp()))
            outbox.add_as_is(Topic.AUDIT, partition, key, value, headers)
            if deadline and deadline < self.next_deadline:
                self.next_deadline = deadline
            if deadline and envelope.waiting_for not in WITH_PEOPLE and len(value) < _MAX_DECODED_BYTES:
                decoded[envelope.id] = envelope
            else:
                decoded.pop(envelope.id, None)
        self._end_less_markers += len(envelopes)

    def committed(self, audit_end: int | None) -> None:
        if audit_end is not None:
            # The last marker follows these records. Any other gap was somebody else's record: read what it was.
            if audit_end + 1 != self._end_less_markers + self._markers:
                raise Reopen
            self._mirror.reached(audit_end)

    def take_due(self, now: int, limit: int) -> list[str]:
        deadlines = self._mirror.store.deadlines
        due = list(itertools.islice((key for key, deadline in deadlines.items() if deadline <= now), limit))
        deadlines.update(dict.fromkeys(due, now + AGAIN_AFTER_MS))  # unless the step gives it another
        self.next_deadline = min(deadlines.values(), default=NEVER)
        return [key.decode() for key in due]

    @property
    def _markers(self) -> int:
        return self._lane.transactions.markers[self._lane.tp(Topic.AUDIT)]

    async def _reseal(self) -> None:
        """Write every envelope again, under the newest key, so that the log is once more what this lane holds."""
        self._mirror.seal.tally.resealed = 0  # until the last commit, whatever a forged stamp said
        held = self._mirror.envelopes()
        following = list(itertools.islice(held, _RESEALED_PER_COMMIT))
        while envelopes := following:
            for envelope in envelopes:
                envelope.version += 1
            if not (following := list(itertools.islice(held, _RESEALED_PER_COMMIT))):
                self._mirror.seal.tally.resealed = self._mirror.accepted_below
            self.write(outbox := self._lane.outbox(), envelopes)
            self.committed((await self._lane.commit(outbox, {}))[Topic.AUDIT])
