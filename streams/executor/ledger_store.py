"""The executor's ledger on Kafka. Claims and results that are written together share one commit."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from signoff.processors.executor import ledger
from signoff.processors.old_values import reencrypted_inverse
from signoff.schemas.encryption import Cipher
from signoff.schemas.envelope import Clearance, Phase
from signoff.schemas.messages import Claim, Execution
from signoff.schemas.topics import Topic
from signoff.streams.kafka.cluster import Record
from signoff.streams.runtime.changelog import Changelog
from signoff.streams.runtime.lane import Lane
from signoff.streams.runtime.mirror import KeyedRecord

_OFFSET_AFTER_SECONDS = 0.5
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
        self._output = lane.output()
        self._next: dict[bytes, KeyedRecord] = {}
        self._committing: dict[bytes, KeyedRecord] = {}
        self._wanted, self._next_committed = asyncio.Event(), asyncio.Event()
        self._moves_offset = self._erases = False
        self._offset_timer: asyncio.TimerHandle | None = None
        for key, record in memory.last_entries.items():
            entry, stored = _ENTRY.decode(record.value or b""), self._mirror.value(key)
            if stored and _settles(entry, _ENTRY.decode(stored), self.claimant):
                self.write(key, entry)

    def entry(self, key: bytes, clearance: Clearance) -> Execution | None:
        return ledger.trusted_entry(clearance, self._latest(key), self.damaged_at)

    def write(self, key: bytes, entry: Execution) -> None:
        self._next[key] = KeyedRecord(key, _encode(entry), b"claim" if entry.claim else b"result")
        self._wanted.set()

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
        self.finished_a_record()

    def finished_a_record(self) -> None:
        """The offset follows a little later: the ledger absorbs repeats, and a commit without it costs half."""
        if not self._offset_timer:
            self._offset_timer = asyncio.get_running_loop().call_later(_OFFSET_AFTER_SECONDS, self._move_offset)

    def refuse(self, record: Record, reason: object) -> None:
        self._output.refuse(record, reason)
        self._move_offset()

    async def committed(self) -> bool:
        """Waits until all that was written is committed. False if that is uncertain: the lane is ending."""
        if self.is_open:
            self._wanted.set()
            await self._next_committed.wait()
        return self.is_open

    async def finish(self) -> None:
        """Commits the offset too, so that the next owner reads nothing again."""
        if self._offset_timer:
            self._move_offset()
        await self.committed()

    def close(self) -> None:
        self._memory.last_entries = self._committing | self._next

    async def keep_committing(
        self, oldest_unfinished: Callable[[], int], let_fill: Callable[[], Awaitable[None]]
    ) -> None:
        try:
            while True:
                await self._wanted.wait()
                await let_fill()
                await self._commit(oldest_unfinished)
        finally:
            self.is_open = False
            self._next_committed.set()

    def _latest(self, key: bytes) -> Execution | None:
        value = record.value if (record := self._next.get(key)) else self._mirror.value(key)
        return _ENTRY.decode(value) if value else None

    def _move_offset(self) -> None:
        self._moves_offset, self._offset_timer = True, None
        self._wanted.set()

    async def _commit(self, oldest_unfinished: Callable[[], int]) -> None:
        lane = self._lane
        self._wanted.clear()
        output, self._output = self._output, lane.output()
        self._committing, self._next = self._next, {}
        committed, self._next_committed = self._next_committed, asyncio.Event()
        try:
            offsets = {lane.tp(Topic.APPROVED): oldest_unfinished()} if self._moves_offset else {}
            erases, self._moves_offset, self._erases = self._erases, False, False
            self._changelog.write(output, self._committing.values())
            if output.batches or offsets:
                self._changelog.committed(await lane.commit(output, offsets))
            if erases:  # so that even an idle lane overwrites the content on its disk
                self._mirror.store.flush()
        finally:
            committed.set()  # after a failure, the ledger is closed before any waiter runs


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
