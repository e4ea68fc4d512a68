"""The executor's second lane: it tries a pending action against its target before anyone spends time on it."""

import asyncio

import msgspec

from signoff.connectors.base import Action, Setback, Unanswered
from signoff.schemas.codec import ENVELOPE
from signoff.schemas.envelope import Envelope, Wait
from signoff.schemas.messages import Preflighted
from signoff.schemas.signing import BadSignature, unverified_state
from signoff.schemas.strict_json import canonical
from signoff.streams.clock import now_ms, wait_at_most
from signoff.streams.config import Topic
from signoff.streams.lane import Lane, Outbox
from signoff.streams.targets import Target
from signoff.streams.tasks import running

MAX_WAITING = 5000  # for one target; past it, the gate's deadline takes an action to a person unchecked


async def serve(lane: Lane, targets: dict[str, Target]) -> None:
    feed, tp = await lane.feed(Topic.PENDING), lane.tp(Topic.PENDING)
    under_way: dict[str, set[int]] = {name: set() for name in targets}
    reports: list[Preflighted] = []

    async def check(offset: int, envelope: Envelope, target: Target) -> None:
        if report := await _report(envelope, target):
            reports.append(report)
        under_way[target.name].remove(offset)
        lane.wake.set()

    async with running() as tasks:
        lane.ready = True
        while True:
            await wait_at_most(lane.wake, 60)
            for record in feed.take(tp, 2000):
                if unverified_state(record.headers) != Wait.PREFLIGHT.encode():
                    continue
                try:
                    lane.cluster.verify(Topic.PENDING, record)
                except BadSignature:
                    continue
                envelope = ENVELOPE.decode(record.value)
                target = targets.get(envelope.connector or "")
                if target and len(under_way[target.name]) < MAX_WAITING and now_ms() < (envelope.expires_at or 0):
                    under_way[target.name].add(record.offset)
                    tasks.create_task(check(record.offset, envelope, target))
            if reports:
                outbox = Outbox(lane)
                for report in reports:
                    outbox.add(Topic.DECISIONS, report.id.encode(), msgspec.json.encode(report))
                reports.clear()
                await lane.commit(outbox, {tp: min({feed.offsets[tp]}.union(*under_way.values()))})
            await asyncio.sleep(0)


async def _report(envelope: Envelope, target: Target) -> Preflighted | None:
    """None if the target does not answer in time."""
    action = Action(envelope.id, envelope.id, envelope.agent, envelope.proposal)
    async with target.preflights:
        while (seconds_left := ((envelope.expires_at or 0) - now_ms()) / 1000) > 0:
            if not (target.pace.is_free or await target.pace.turn(seconds_left)):
                break
            try:
                checked = await target.ask(target.connector.check(action))
            except Unanswered:
                continue
            except Setback as setback:
                return Preflighted(envelope.digest, f"preflight: {target.reason(setback)}", "{}", id=envelope.id)
            target.pace.succeeded()
            return Preflighted(envelope.digest, None, canonical(checked.observed).decode(), id=envelope.id)
    return None
