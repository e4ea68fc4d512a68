"""The gate's state: the latest envelope of each action, with the audit topic as its changelog."""

import itertools
from collections.abc import Iterable
from typing import Self

from signoff.schemas.codec import ENVELOPE
from signoff.schemas.envelope import WITH_PEOPLE, Envelope
from signoff.schemas.errors import UserError
from signoff.streams.config import Topic
from signoff.streams.lane import Lane, Outbox
from signoff.streams.store import UNKNOWN, Store

NEVER = 2**62
AGAIN_AFTER_MS = 15 * 60_000  # how often an overdue clearance is sent again
_MAX_DECODED, _MAX_DECODED_BYTES = 10_000, 4096


def audit_state(envelope: Envelope) -> bytes:
    """`VERSION DEADLINE`, so that a restore decodes nothing."""
    return b"%d %d" % (envelope.version, envelope.expires_at or 0)


def version_in(state: bytes) -> int:
    return int(state.split()[0])


def deadline_in(state: bytes) -> int | None:
    return int(state.split()[1]) or None


class Envelopes:
    def __init__(self, lane: Lane, store: Store) -> None:
        self._store, self._format = store, lane.cluster.config.kafka.format
        self._decoded: dict[str, Envelope] = {}  # those that are about to change again
        self._uncommitted: list[tuple[Envelope, bytes, bytes]] = []
        self.next_deadline = min(store.deadlines.values(), default=NEVER)  # or earlier

    @classmethod
    async def restore(cls, lane: Lane) -> Self:
        return cls(lane, await lane.restore(Topic.AUDIT, deadline_in))

    def get(self, action_id: str) -> Envelope | None:
        if envelope := self._decoded.get(action_id):
            return envelope
        value = self._store.get(action_id.encode())
        if value == UNKNOWN:
            raise UserError(f"a record that signoff did not sign overwrote the envelope of {action_id}")
        return None if value is None else ENVELOPE.decode(value)

    def write(self, outbox: Outbox, envelopes: Iterable[Envelope]) -> None:
        for envelope in envelopes:
            key, value = envelope.id.encode(), ENVELOPE.encode(envelope, self._format)
            outbox.add(Topic.AUDIT, key, value, audit_state(envelope))
            self._uncommitted.append((envelope, key, value))

    def committed(self, audit_end: int | None) -> None:
        if len(self._decoded) > _MAX_DECODED:
            self._decoded.clear()
        for envelope, key, value in self._uncommitted:
            self._store.put(key, value, envelope.expires_at)
            self._decoded.pop(envelope.id, None)
            if envelope.expires_at:
                self.next_deadline = min(self.next_deadline, envelope.expires_at)
                if envelope.waiting_for not in WITH_PEOPLE and len(value) < _MAX_DECODED_BYTES:
                    self._decoded[envelope.id] = envelope
        self._uncommitted.clear()
        if audit_end:
            self._store.reached(audit_end)

    def take_due(self, now: int, limit: int) -> list[str]:
        deadlines = self._store.deadlines
        due = list(itertools.islice((key for key, deadline in deadlines.items() if deadline <= now), limit))
        deadlines.update(dict.fromkeys(due, now + AGAIN_AFTER_MS))  # unless the step gives it another
        self.next_deadline = min(deadlines.values(), default=NEVER)
        return [key.decode() for key in due]
