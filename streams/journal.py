"""The executor's ledger on Kafka. Claims and results that are written together share one commit."""

import asyncio
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from signoff.processors import ledger
from signoff.schemas.envelope import Clearance, Phase
from signoff.schemas.messages import Execution
from signoff.streams.config import Topic
from signoff.streams.lane import Lane, Outbox
from signoff.streams.store import UNKNOWN, Store

_LINE = msgspec.json.Decoder(Execution)
_encode = msgspec.json.Encoder().encode


class Journal:
    def __init__(self, lane: Lane, store: Store) -> None:
        self._lane, self._store = lane, store
        self.outbox = Outbox(lane)
        self._next: dict[bytes, bytes] = {}
        self._committing: dict[bytes, bytes] = {}
        self._wanted, self._next_committed = asyncio.Event(), asyncio.Event()
        self._moves_offset = False

    def line(self, key: bytes, clearance: Clearance) -> Execution | None:
        value = self._next.get(key) or self._committing.get(key) or self._store.get(key)
        if value is None:
            return None
        return ledger.unknown_line(clearance) if value == UNKNOWN else _LINE.decode(value)

    def write(self, key: bytes, line: Execution) -> None:
        self._next[key] = value = _encode(line)
        self.outbox.add(Topic.EXECUTIONS, key, value, b"claim" if line.claim else b"result")
        self._wanted.set()

    def erase(self, order: Clearance) -> None:
        """Keep of an ended action only what stops it from running again."""
        for phase in (Phase.DO, Phase.UNDO):
            key = ledger.ledger_key(replace(order, phase=phase))
            if (
                (line := self.line(key, order))
                and line.status
                and (phase is Phase.UNDO or line.attempt <= order.attempt)
            ):
                self.write(key, replace(line, reason="", result=None, inverse=None, guard=None))
                self._store.flush_soon()
        self.finished_a_record()

    def finished_a_record(self) -> None:
        self._moves_offset = True
        self._wanted.set()

    async def committed(self) -> None:
        """Returns once all that was written is committed. If that is uncertain it never returns: the lane ends."""
        self._wanted.set()
        await self._next_committed.wait()

    async def keep_committing(self, oldest_unfinished: Callable[[], int]) -> None:
        lane = self._lane
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            outbox, self.outbox = self.outbox, Outbox(lane)
            self._committing, self._next = self._next, {}
            committed, self._next_committed = self._next_committed, asyncio.Event()
            offsets = {lane.tp(Topic.APPROVED): oldest_unfinished()} if self._moves_offset else {}
            self._moves_offset = False
            if outbox.batches or offsets:
                ends = await lane.commit(outbox, offsets)
                for key, value in self._committing.items():
                    self._store.put(key, value)
                self._store.reached(ends.get(Topic.EXECUTIONS, self._store.offset))
            committed.set()
