"""The executor's ledger on Kafka. Claims and results that are written together share one commit."""

import asyncio
import secrets
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from signoff.processors.executor import ledger
from signoff.processors.old_values import reencrypted_inverse
from signoff.schemas.encryption import Cipher
from signoff.schemas.envelope import Clearance, Phase
from signoff.schemas.messages import Claim, Execution
from signoff.streams.runtime.changelog import Changelog
from signoff.streams.runtime.lane import Lane
from signoff.streams.runtime.mirror import KeyedRecord
from signoff.streams.runtime.output_batch import Ends

_ENTRY = msgspec.json.Decoder(Execution)
_encode = msgspec.json.Encoder().encode


@dataclass
class UncommittedResults:
    """What one process knows of one partition. It outlives a lane, whose commit may fail when a broker dies."""

    claimant: str = field(default_factory=lambda: secrets.token_hex(8))
    last_entries: dict[bytes, KeyedRecord] = field(default_factory=dict)  # they may or may not have been committed


class LedgerStore:
    def __init__(self, lane: Lane, changelog: Changelog, memory: UncommittedResults) -> None:
        self._lane, self._changelog, self._mirror, self._memory = lane, changelog, changelog.mirror, memory
        self.claimant, self.is_open, self.damaged_at = memory.claimant, True, changelog.mirror.damaged_at
        self._next: dict[bytes, KeyedRecord] = {}  # not yet given to the lane
        self._given: dict[bytes, KeyedRecord] = {}  # in the transaction under way
        self._next_committed: asyncio.Event | None = None  # made when somebody waits
        self._waited_for: set[asyncio.Event] = set()
        self._erases = False
        for key, record in memory.last_entries.items():
            entry, stored = _ENTRY.decode(record.value or b""), self._mirror.value(key)
            if stored and _settles(entry, _ENTRY.decode(stored), self.claimant):
                self.write(key, entry)

    @property
    def uncommitted(self) -> dict[bytes, KeyedRecord]:
        return self._given | self._next

    def entry(self, key: bytes, clearance: Clearance) -> Execution | None:
        return ledger.trusted_entry(clearance, self._latest(key), self.damaged_at)

    def write(self, key: bytes, entry: Execution) -> None:
        self._next[key] = KeyedRecord(key, _encode(entry), b"claim" if entry.claim else b"result")
        self._lane.wake()

    def erase(self, order: Clearance) -> None:
        """Keep of an ended action only what stops it from running again."""
        for phase in (Phase.DO, Phase.UNDO):
            key = ledger.ledger_key(replace(order, phase=phase))
            if (
                (entry := self._latest(key))
                and entry.status
                and (phase is Phase.UNDO or entry.attempt <= order.attempt)
            ):
                self.write(key, replace(entry, reason="", result=None, inverse=None, guard=None, clearance=None))
                self._erases = True

    async def committed(self) -> bool:
        """Waits until all that was written is committed. False if that is uncertain: the lane is ending."""
        if self.is_open:
            if not self._next_committed:
                self._waited_for.add(event := asyncio.Event())
                self._next_committed = event
                self._lane.wake()
            await self._next_committed.wait()
        return self.is_open

    def give_entries(self) -> None:
        """Add what was written to the lane's next transaction."""
        entries, event, erases = self._next, self._next_committed, self._erases
        if not (entries or event):
            return

        def committed(_: Ends) -> None:
            self._given.clear()
            if erases:  # so that even an idle lane overwrites the content on its disk
                self._mirror.store.flush()
            if event:
                self._waited_for.remove(event)
                event.set()

        self._given |= entries
        self._next, self._next_committed, self._erases = {}, None, False
        self._changelog.write(entries.values())
        self._lane.output.after_commit.append(committed)

    def stop(self) -> None:
        """Nothing more is committed. Results that still come are kept for the lane's next start."""
        self.is_open = False
        for event in self._waited_for:
            event.set()

    def close(self) -> None:
        self._memory.last_entries = self.uncommitted

    def _latest(self, key: bytes) -> Execution | None:
        value = record.value if (record := self._next.get(key)) else self._mirror.value(key)
        return _ENTRY.decode(value) if value else None


def as_copy(cipher: Cipher, record: KeyedRecord) -> KeyedRecord:
    """An entry to write again under the newest key. It is marked as a copy, so that the gate skips it."""
    if record.value and (entry := _ENTRY.decode(record.value)).inverse:
        inverse = reencrypted_inverse(entry.inverse, cipher, entry.id, entry.digest)
        return KeyedRecord(record.key, _encode(replace(entry, inverse=inverse)), b"copy")
    return record._replace(state=b"copy")


def _settles(known: Execution, stored: Execution, claimant: str) -> bool:
    """Whether `stored` is this process's own claim, untouched by any other owner, and `known` says how it ended."""
    is_ours = (stored.claim, stored.actor, stored.attempt) == (Claim.HELD, claimant, known.attempt)
    return is_ours and known.claim is not Claim.HELD
