"""The lane that counts limits. A budget belongs to its own key, not an action's, so all workers share one count."""

import hashlib

import msgspec

from signoff.processors import budget
from signoff.schemas import ids
from signoff.schemas.messages import Charged, ChargeRequest
from signoff.schemas.signing import BadSignature
from signoff.schemas.verdict import Charge
from signoff.streams.clock import now_ms, wait_at_most
from signoff.streams.config import Topic
from signoff.streams.lane import Lane
from signoff.streams.store import UNKNOWN

_CHARGES_PER_STEP = 2000
_REQUEST = msgspec.json.Decoder(ChargeRequest)


def budget_key(charge: Charge) -> bytes:
    """Hashed, because a bucket may be a customer's name or address."""
    return (
        b"limit_"
        + hashlib.blake2b(msgspec.json.encode([charge.limit, charge.bucket]), digest_size=16).hexdigest().encode()
    )


async def serve(lane: Lane) -> None:
    store = await lane.restore(Topic.BUDGETS)
    feed = await lane.feed(Topic.CHARGES)
    lane.ready = True
    while True:
        await wait_at_most(lane.wake, 60)
        outbox, now = lane.outbox(), now_ms()
        budgets: dict[bytes, budget.Spent] = {}
        for record in feed.take(lane.tp(Topic.CHARGES), _CHARGES_PER_STEP):
            try:
                lane.cluster.verify(Topic.CHARGES, record)
            except BadSignature as error:
                outbox.refuse(record, error)
                continue
            request, key = _REQUEST.decode(record.value), record.key
            if key not in budgets:
                budgets[key] = _spent(store.get(key), now)
            spent = budget.spend(budgets[key], request.charge, now)
            budgets[key] = spent or budgets[key]
            answer = Charged(request.digest, request.charge.limit, granted=spent is not None, id=request.id)
            outbox.add(
                Topic.DECISIONS,
                request.id.encode(),
                msgspec.json.encode(answer),
                partition=ids.partition_of(request.id),
            )
        values = {key: msgspec.json.encode(spent) for key, spent in budgets.items()}
        for key, value in values.items():
            outbox.add(Topic.BUDGETS, key, value)
        if outbox.batches:
            ends = await lane.commit(outbox, feed.offsets)
            for key, value in values.items():
                store.put(key, value)
            store.reached(ends.get(Topic.BUDGETS, store.offset))


def _spent(stored: bytes | None, now: int) -> budget.Spent:
    if stored is None:
        return []
    return budget.all_spent(now) if stored == UNKNOWN else msgspec.json.decode(stored, type=budget.Spent)
