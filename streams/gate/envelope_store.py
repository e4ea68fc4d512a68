"""The gate's state: the latest envelope of each action on `audit`, and those that wait on `pending-approval`."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from typing import Self

from signoff.processors.gate.changes import Changes
from signoff.processors.old_values import reencrypt
from signoff.processors.secret_proposals import decrypted, encrypted, may_hold_secret, stored_clearance
from signoff.schemas.encryption import Cipher
from signoff.schemas.envelope import WITH_PEOPLE, Context, Envelope
from signoff.schemas.serde.codec import CLEARANCE, CONTEXT, ENVELOPE, Format
from signoff.schemas.topics import Topic
from signoff.streams.control import Control
from signoff.streams.runtime.changelog import Changelog
from signoff.streams.runtime.lane import Lane
from signoff.streams.runtime.mirror import BrokenLog, KeyedRecord, Mirror, copy_of, entries_in
from signoff.streams.runtime.output_batch import Ends, OutputBatch
from signoff.streams.runtime.state_store import StateStore

NEVER = 2**62
AGAIN_AFTER_MS = 15 * 60_000  # how often an overdue clearance is sent again
_MAX_DECODED, _MAX_DECODED_BYTES = 20_000, 4096
_CONTEXT = b" context"  # it has a key of its own, so that compaction keeps it while the envelope changes


def version_in(state: bytes) -> int:
    return int(state.split()[0])


def has_deadline(state: bytes) -> bool:
    return state.split()[1] != b"0"


def request_in(state: bytes) -> bytes:
    """An audit record's state reads `VERSION DEADLINE`, and then the request that it answers, if any."""
    return b"".join(state.split()[2:])


class EnvelopeStore:
    """The gate works on true proposals. One with a secret is encrypted on writing, and decrypted on reading."""

    def __init__(self, audit: Changelog, pending: Changelog, form: Format, cipher: Cipher) -> None:
        self._audit, self._pending, self._format, self._mirror = audit, pending, form, audit.mirror
        self._cipher = cipher
        self._decoded: dict[str, Envelope] = {}  # those that are about to change again
        self.next_deadline = min(audit.mirror.store.deadlines.values(), default=NEVER)  # or earlier

    @classmethod
    async def restore(cls, lane: Lane, control: Control) -> Self:
        form, cipher = lane.cluster.kafka.format, lane.cluster.cipher
        renew = partial(renewed_entry, cipher, form)
        audit = await Changelog.restore(
            lane, control, Topic.AUDIT, renew=renew, salvage=partial(_salvage, control, renew)
        )
        rebuild = partial(_as_the_audit_log_has_it, audit.mirror, form)
        return cls(audit, await Changelog.restore(lane, control, Topic.PENDING, rebuild=rebuild), form, cipher)

    def get(self, action_id: str) -> Envelope | None:
        if envelope := self._decoded.get(action_id):
            return envelope
        value = self._mirror.value(action_id.encode())
        return decrypted(ENVELOPE.decode(value), self._cipher) if value else None

    def open_ids(self) -> list[str]:
        return [key.decode() for key in self._mirror.store.deadlines]

    def write(self, output: OutputBatch, changes: Changes) -> None:
        form, decoded, entries = self._format, self._decoded, {}
        has_erased = False
        if len(decoded) > _MAX_DECODED:
            decoded.clear()
        for envelope in changes.envelopes.values():
            entry = entries[envelope.id] = _audit_entry(envelope, form, self._cipher, changes.answered.get(envelope.id))
            deadline = envelope.expires_at
            has_erased |= envelope.erased
            if deadline and deadline < self.next_deadline:
                self.next_deadline = deadline
            if deadline and envelope.waiting_for not in WITH_PEOPLE and len(entry.value or b"") < _MAX_DECODED_BYTES:
                decoded[envelope.id] = envelope
            else:
                decoded.pop(envelope.id, None)
        self._audit.write(entries.values())
        pending = [_context_entry(action_id, context, form) for action_id, context in changes.contexts.items()]
        for action_id, waiting in changes.pending.items():
            pending.append(_pending_entry(action_id.encode(), waiting, entries[action_id].value))
        self._pending.write(pending)
        if has_erased:
            output.after_commit.append(self._flush)
        for clearance in changes.clearances:
            cleared = changes.envelopes.get(clearance.id) or self.get(clearance.id)
            stored = stored_clearance(clearance, cleared, self._cipher)
            output.add(Topic.APPROVED, clearance.id.encode(), CLEARANCE.encode(stored, form))

    def _flush(self, _: Ends) -> None:
        """So that even an idle lane overwrites erased content on its disk."""
        self._mirror.store.flush()
        self._pending.mirror.store.flush()

    def take_due(self, now: int, limit: int) -> list[str]:
        deadlines = self._mirror.store.deadlines
        due = list(itertools.islice((key for key, deadline in deadlines.items() if deadline <= now), limit))
        deadlines.update(dict.fromkeys(due, now + AGAIN_AFTER_MS))  # unless the step gives it another
        self.next_deadline = min(deadlines.values(), default=NEVER)
        return [key.decode() for key in due]


def _audit_entry(envelope: Envelope, form: Format, cipher: Cipher, request: str | None = None) -> KeyedRecord:
    if may_hold_secret(envelope):
        if envelope.erased:  # the gate has blanked the proposal, and does not know of one that it could not decrypt
            envelope.encrypted_proposal = None
        envelope = encrypted(envelope, cipher)
    state = b"%d %d" % (envelope.version, envelope.expires_at or 0)
    if request:
        state += b" " + request.encode()
    return KeyedRecord(envelope.id.encode(), ENVELOPE.encode(envelope, form), state)


def _pending_entry(key: bytes, envelope: Envelope | None, value: bytes | None) -> KeyedRecord:
    waiting_for = envelope and envelope.waiting_for
    return KeyedRecord(key, value, waiting_for.encode()) if waiting_for else KeyedRecord(key, None, b"decided")


def _context_entry(action_id: str, context: Context | None, form: Format) -> KeyedRecord:
    return KeyedRecord(action_id.encode() + _CONTEXT, CONTEXT.encode(context, form) if context else None, b"context")


def renewed_entry(cipher: Cipher, form: Format, entry: KeyedRecord) -> KeyedRecord:
    envelope = decrypted(ENVELOPE.decode(entry.value or b""), cipher)
    envelope.version += 1
    reencrypt(envelope, cipher)
    return _audit_entry(envelope, form, cipher)


async def _salvage(control: Control, renew: Callable[[KeyedRecord], KeyedRecord], audit: Changelog) -> None:
    """Write back the envelopes that the audit log lost, and that this disk or `pending-approval` still has."""
    mirror = audit.mirror

    def lost(entries: Iterable[KeyedRecord]) -> Iterator[KeyedRecord]:
        for entry in entries:
            held = mirror.entry(entry.key)
            if held.value is None or version_in(held.state) < ENVELOPE.decode(entry.value or b"").version:
                yield renew(entry)

    if mirror.store.set_aside.exists():
        with closing(StateStore(mirror.store.set_aside, None)) as earlier:
            await audit.write_again(lost(entries_in(earlier)))
    with copy_of(control, Topic.PENDING, mirror.tp.partition) as pending, suppress(BrokenLog):
        await pending.catch_up()
        await audit.write_again(lost(entry for entry in pending.entries() if not entry.key.endswith(_CONTEXT)))


def _as_the_audit_log_has_it(audit: Mirror, form: Format, pending: Mirror) -> Iterator[KeyedRecord]:
    """Rebuild `pending-approval` from the audit log. Contexts are not in that log, so a lost one stays lost."""
    keys = {*audit.store.deadlines, *(key.removesuffix(_CONTEXT) for key in pending.store.keys())}  # noqa: SIM118
    for key in sorted(keys):
        value = audit.value(key)
        envelope = ENVELOPE.decode(value) if value else None
        is_waiting = envelope is not None and envelope.waiting_for is not None
        if context := pending.value(key + _CONTEXT):
            yield _context_entry(key.decode(), CONTEXT.decode(context) if is_waiting else None, form)
        if is_waiting or pending.value(key):
            yield _pending_entry(key, envelope, value)
