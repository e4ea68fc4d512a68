"""The lane that counts limits. A budget belongs to its own key, not an action's, so all workers share one count."""

import hashlib
from itertools import islice

import msgspec

from signoff.processors import limits
from signoff.schemas import ids
from signoff.schemas.messages import Charged, ChargeRequest
from signoff.schemas.signing import BadSignature
from signoff.schemas.topics import Topic
from signoff.schemas.verdict import Charge
from signoff.streams.clock import now_ms, wait_at_most
from signoff.streams.control import Control
from signoff.streams.runtime.changelog import Changelog
from signoff.streams.runtime.lane import Lane
from signoff.streams.runtime.mirror import KeyedRecord

_CHARGES_PER_STEP = 2000
_SWEEP_EVERY_MS = 10_000  # for budgets in which nothing counts any more
_SPENT = msgspec.json.Decoder(limits.Spent)
_REQUEST = msgspec.json.Decoder(ChargeRequest)


def budget_key(charge: Charge) -> bytes:
    """The budget's record key. It is hashed, because a bucket may be a customer's name or address."""
    return (
        b"limit_"
        + hashlib.blake2b(msgspec.json.encode([charge.limit, charge.bucket]), digest_size=16).hexdigest().encode()
    )


async def serve(lane: Lane, control: Control) -> None:
    changelog = await Changelog.restore(lane, control, Topic.BUDGETS)
    charges, mirror, swept_at = await lane.feed(Topic.CHARGES), changelog.mirror, 0
    lane.ready = True
    lane.wake.set()
    while True:
        await wait_at_most(lane.wake, _SWEEP_EVERY_MS / 1000)
        output, now = lane.output(), now_ms()
        entries: dict[bytes, KeyedRecord] = {}
        if now - swept_at >= _SWEEP_EVERY_MS:
            idle = (key for key, forgotten_at in mirror.store.deadlines.items() if forgotten_at <= now)
            entries = {key: KeyedRecord(key, None, b"") for key in islice(idle, _CHARGES_PER_STEP)}
            if len(entries) == _CHARGES_PER_STEP:
                lane.wake.set()
            else:
                swept_at = now
        for record in charges.take(lane.tp(Topic.CHARGES), _CHARGES_PER_STEP):
            try:
                lane.cluster.verify(Topic.CHARGES, record)
            except BadSignature as error:
                output.refuse(record, error)
                continue
            request, key = _REQUEST.decode(record.value), record.key
            stored = entries[key].value if key in entries else mirror.value(key)
            spent = _spend(_SPENT.decode(stored) if stored else [], request.charge, now, mirror.damaged_at)
            if spent is not None:
                state = b"0 %d" % limits.forgotten_at(spent, request.charge.window_ms)
                entries[key] = KeyedRecord(key, msgspec.json.encode(spent), state)
            answer = Charged(request.digest, request.charge.limit, granted=spent is not None, id=request.id)
            output.add(
                Topic.DECISIONS,
                request.id.encode(),
                msgspec.json.encode(answer),
                partition=ids.partition_of(request.id),
            )
        changelog.write(output, entries.values())
        if output.batches:
            changelog.committed(await lane.commit(output, charges.offsets))


def _spend(spent: limits.Spent, charge: Charge, now: int, damaged_at: int) -> limits.Spent | None:
    return limits.spend([*limits.all_spent(damaged_at), *spent] if damaged_at else spent, charge, now)
