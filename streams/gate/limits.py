"""The lane that counts limits. A budget belongs to its own key, not an action's, so all workers share one count.

Gates write requests to `charges`, `processors.budgets` answers them, and an answer commits with what it changed.
"""

import asyncio
from itertools import islice

import msgspec

from signoff.processors.budgets import Budgets
from signoff.processors.limits import budget_id
from signoff.schemas import ids
from signoff.schemas.messages import Charged, ChargeRequest, LimitRequest, ReadBudgets
from signoff.schemas.signing import BadSignature
from signoff.schemas.topics import Topic
from signoff.streams.clock import now_ms
from signoff.streams.control import Control
from signoff.streams.runtime.changelog import Changelog
from signoff.streams.runtime.lane import Lane
from signoff.streams.runtime.mirror import KeyedRecord

_CHARGES_PER_STEP = 2000
_SWEEP_EVERY_SECONDS = 10  # for budgets in which nothing counts any more
_REQUEST: msgspec.json.Decoder[LimitRequest] = msgspec.json.Decoder(LimitRequest)
_CHARGE = msgspec.json.Decoder(ChargeRequest)


def send(lane: Lane, request: LimitRequest) -> None:
    """From a gate's lane, to the lane that owns the budget."""
    if isinstance(request, ReadBudgets):  # the console chose the partition
        lane.output.add_json(Topic.CHARGES, request.id.encode(), request)
        return
    if isinstance(request, ChargeRequest):
        key = budget_id(request.charge.limit, request.charge.bucket).encode()
    else:
        key = request.share.budget.encode()
    lane.output.add_json(Topic.CHARGES, key, request, lane.cluster.partition_for(key))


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
        budgets = Budgets(lambda key: mirror.value(key.encode()), control.snapshot, lane.partition, now)
        for record in charges.take(_CHARGES_PER_STEP):
            try:
                lane.cluster.verify(Topic.CHARGES, record)
            except BadSignature as error:
                lane.output.refuse(record, error)
                continue
            answer = budgets.handle(_decode(record.value))
            if isinstance(answer, Charged):
                lane.output.add_json(Topic.DECISIONS, answer.id.encode(), answer, ids.partition_of(answer.id))
            elif answer:
                lane.output.add_json(Topic.REPLIES, answer.request.encode(), answer)
        for name, (value, forgotten_at) in budgets.changed.items():
            key = name.encode()
            at_least = mirror.store.deadlines.get(key, 0)  # a share may be of an earlier policy, with a shorter window
            entries[key] = KeyedRecord(key, value, b"0 %d" % max(at_least, forgotten_at))
        changelog.write(entries.values())
        lane.output.offsets = {charges.tp: charges.offset}

    await lane.run_beside(keep_sweeping())
    await lane.serve(take_a_step)


def _decode(value: bytes) -> LimitRequest:
    try:
        return _REQUEST.decode(value)
    except msgspec.ValidationError:  # release 0.1.0 wrote only charges, with no tag
        return _CHARGE.decode(value)
