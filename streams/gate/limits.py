"""The lane that counts limits and remembers tasks. Each has its own key, not an action's, so all workers share it.

Gates write requests to `charges`, `processors.budgets` and `processors.task_memory` answer them, and an answer commits
with what it changed.
"""

import asyncio
from collections.abc import Iterator
from itertools import islice

import msgspec

from signoff.processors.budgets import Budgets
from signoff.processors.limits import budget_id
from signoff.processors.task_memory import GRANTS, Memories
from signoff.schemas import ids
from signoff.schemas.messages import (
    ChargeRequest,
    EndGrant,
    GiveGrant,
    LimitRequest,
    MemoryRequest,
    Message,
    ReadBudgets,
    ReadGrants,
    Recount,
    Reply,
    ShareBack,
)
from signoff.schemas.signing import BadSignature
from signoff.schemas.topics import Topic
from signoff.streams.clock import now_ms
from signoff.streams.control import Control
from signoff.streams.kafka.cluster import Record
from signoff.streams.runtime.changelog import Changelog
from signoff.streams.runtime.input_buffer import MAX_BYTES
from signoff.streams.runtime.lane import Lane
from signoff.streams.runtime.mirror import KeyedRecord

_CHARGES_PER_STEP, _AT_A_TIME = 2000, 50
_SWEEP_EVERY_SECONDS = 10  # for budgets in which nothing counts any more
_REQUEST: msgspec.json.Decoder[LimitRequest | MemoryRequest] = msgspec.json.Decoder(LimitRequest | MemoryRequest)
_CHARGE = msgspec.json.Decoder(ChargeRequest)


def send(lane: Lane, request: LimitRequest | MemoryRequest) -> None:
    """From a gate's lane, to the lane that owns the budget or the memory."""
    match request:
        case ReadBudgets() | ReadGrants():  # the console chose the partition
            lane.output.add_json(Topic.CHARGES, request.id.encode(), request)
            return
        case ChargeRequest():
            key = budget_id(request.charge.limit, request.charge.bucket)
        case ShareBack() | Recount():
            key = request.share.budget
        case GiveGrant() | EndGrant():
            key = request.grant.memory
        case _:
            key = request.memory
    lane.output.add_json(Topic.CHARGES, key.encode(), request, lane.cluster.partition_for(key.encode()))


async def serve(lane: Lane, control: Control) -> None:
    changelog = await Changelog.restore(lane, control, Topic.BUDGETS)
    charges, mirror, must_sweep = await lane.feed(Topic.CHARGES), changelog.mirror, asyncio.Event()

    async def keep_sweeping() -> None:
        while True:
            must_sweep.set()
            lane.wake()
            await asyncio.sleep(_SWEEP_EVERY_SECONDS)

    def stored(key: str) -> bytes | None:
        return mirror.value(key.encode())

    def grant_keys() -> list[str]:
        prefix = GRANTS.encode()
        return [key.decode() for key in mirror.store.deadlines if key.startswith(prefix)]

    def take_a_step(_: float) -> None:
        now, entries = now_ms(), {}
        if must_sweep.is_set():
            idle = (key for key, forgotten_at in mirror.store.deadlines.items() if forgotten_at <= now)
            entries = {key: KeyedRecord(key, None, b"") for key in islice(idle, _CHARGES_PER_STEP)}
            if len(entries) == _CHARGES_PER_STEP:
                lane.wake()
            else:
                must_sweep.clear()
        budgets = Budgets(stored, control.snapshot, lane.partition, now)
        memories = Memories(stored, grant_keys, control.snapshot, lane.partition, now)
        left, room = _CHARGES_PER_STEP, MAX_BYTES  # an answer that holds a memory is far larger than its question
        while left > 0 and room > 0 and (records := charges.take(_AT_A_TIME)):
            left -= len(records)
            for request in _verified(lane, records):
                answers = [budgets.handle(request)] if isinstance(request, LimitRequest) else memories.handle(request)
                room -= sum(_answer(lane, answer) for answer in answers if answer)
        for name, (value, forgotten_at) in (budgets.changed | memories.changed).items():
            key = name.encode()
            at_least = mirror.store.deadlines.get(key, 0)  # a share may be of an earlier policy, with a shorter window
            entries[key] = KeyedRecord(key, value, b"0 %d" % max(at_least, forgotten_at))
        changelog.write(entries.values())
        lane.output.offsets = {charges.tp: charges.offset}

    await lane.run_beside(keep_sweeping())
    await lane.serve(take_a_step)


def _verified(lane: Lane, records: list[Record]) -> Iterator[LimitRequest | MemoryRequest]:
    for record in records:
        try:
            lane.cluster.verify(Topic.CHARGES, record)
        except BadSignature as error:
            lane.output.refuse(record, error)
        else:
            yield _decode(record.value)


def _answer(lane: Lane, answer: Message | Reply) -> int:
    """Returns its size."""
    value = msgspec.json.encode(answer)
    if isinstance(answer, Message):
        lane.output.add(Topic.DECISIONS, answer.id.encode(), value, partition=ids.partition_of(answer.id))
    else:
        lane.output.add(Topic.REPLIES, answer.request.encode(), value)
    return len(value)


def _decode(value: bytes) -> LimitRequest | MemoryRequest:
    try:
        return _REQUEST.decode(value)
    except msgspec.ValidationError:  # release 0.1.0 wrote only charges, with no tag
        return _CHARGE.decode(value)
