"""The lane that counts limits. A budget belongs to its own key, not an action's, so all workers share one count."""

import asyncio
import hashlib
from itertools import islice

import msgspec

from signoff.processors import limits
from signoff.schemas import ids
from signoff.schemas.messages import Charged, ChargeRequest
from signoff.schemas.signing import BadSignature
from signoff.schemas.topics import Topic
from signoff.schemas.verdict import Charge
from signoff.streams.clock import now_ms
from signoff.streams.control import Control
from signoff.streams.runtime.changelog import Changelog
from signoff.streams.runtime.lane import Lane
from signoff.streams.runtime.mirror import KeyedRecord

_CHARGES_PER_STEP = 2000
_SWEEP_EVERY_SECONDS = 10  # for budgets in which nothing counts any more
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
    charges, mirror, must_sweep = await lane.feed(Topic.CHARGES), changelog.mirror, asyncio.Event()

    async def keep_sweeping() -> None:
        while True:
            must_sweep.set()
            lane.wake()
            await asyncio.sleep(_SWEEP_EVERY_SECONDS)

    def take_a_step(_: float) -> None:
        now, entries = now_ms(), {}
        if must_sweep.is_set():
            idle = (key for key, forgotten_at in mirror.store.deadlines.items() if forgotten_at <= now)
            entries = {key: KeyedRecord(key, None, b"") for key in islice(idle, _CHARGES_PER_STEP)}
            if len(entries) == _CHARGES_PER_STEP:
                lane.wake()
            else:
                must_sweep.clear()
        for record in charges.take(_CHARGES_PER_STEP):
            try:
                lane.cluster.verify(Topic.CHARGES, record)
            except BadSignature as error:
                lane.output.refuse(record, error)
                continue
            request, key = _REQUEST.decode(record.value), record.key
            stored = entries[key].value if key in entries else mirror.value(key)
            spent = _spend(_SPENT.decode(stored) if stored else [], request.charge, now, mirror.damaged_at)
            if spent is not None:
                state = b"0 %d" % limits.forgotten_at(spent, request.charge.window_ms)
                entries[key] = KeyedRecord(key, msgspec.json.encode(spent), state)
            answer = Charged(request.digest, request.charge.limit, granted=spent is not None, id=request.id)
            lane.output.add_json(Topic.DECISIONS, request.id.encode(), answer, ids.partition_of(request.id))
        changelog.write(entries.values())
        lane.output.offsets = {charges.tp: charges.offset}

    await lane.run_beside(keep_sweeping())
    await lane.serve(take_a_step)


def _spend(spent: limits.Spent, charge: Charge, now: int, damaged_at: int) -> limits.Spent | None:
    return limits.spend([*limits.all_spent(damaged_at), *spent] if damaged_at else spent, charge, now)
