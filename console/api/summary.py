"""The morning summary: what needs you, what ran at L1, what the reviewer noted, and what was blocked and why."""

import asyncio
import heapq
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

from aiohttp import web
from pydantic import Field

from signoff.console.api.inbox import current, shown
from signoff.console.api.params import Moment
from signoff.console.api.routing import Call, Input, endpoint
from signoff.console.auth.access import PEOPLE
from signoff.console.services import Console
from signoff.processors.audit.filter import Filter
from signoff.processors.presentation import card as cards
from signoff.schemas.envelope import Envelope
from signoff.schemas.strict_json import Json
from signoff.schemas.teams import Reach
from signoff.schemas.times import iso_time
from signoff.streams.clock import now_ms


class Period(Input):
    since: Moment = Field("12h", validate_default=True)
    limit: Annotated[int, Field(ge=1, le=200, description="Actions listed in each section.")] = 20
    team: list[str] = []


@endpoint("GET", "/v1/summary", PEOPLE)
async def summary(call: Call, query: Period) -> web.Response:
    """`{since, sections}`. A section has a `name`, a `title`, a `count` and its first `items`."""
    sections = await sections_since(await current(call), query.since, query.limit, call.reach.narrowed(query.team))
    return shown({"since": iso_time(query.since), "sections": sections})


async def sections_since(console: Console, since: int, limit: int, reach: Reach) -> list[Json]:
    now, table = now_ms(), console.view.table

    async def section(name: str, title: str, wanted: Filter, note: Callable[[Envelope], str]) -> Json:
        wanted = replace(wanted, reach=reach)
        found = await asyncio.to_thread(table.search, wanted, limit)
        items = [cards.row(each, now) | {"note": note(each)} for each in found]
        return {"name": name, "title": title, "count": await asyncio.to_thread(table.count, wanted), "items": items}

    await console.view.refresh()
    needs_you = await section("needs_you", "Needs you", Filter(in_doubt=True), lambda _: "In doubt: check the target.")
    waiting = console.queue.listed(reach)
    soonest = heapq.nsmallest(limit - len(needs_you["items"]), waiting, key=lambda e: e.expires_at or 0)
    needs_you["items"] += [cards.row(each, now) | {"note": each.reason} for each in soonest]
    needs_you["count"] += console.queue.total(reach)
    ran = Filter(status=["executed"], risk_level=["L1"], moved_since=since)
    lapsed = Filter(status=["expired", "failed", "stale"], moved_since=since)
    return [
        needs_you,
        await section("ran", "Ran at L1", ran, lambda each: cards.row(each, now)["brief"]),
        await section("reviewed", "The AI reviewer noted", Filter(reviewed=True, since=since), _advice),
        await section("blocked", "Blocked", Filter(status=["blocked"], moved_since=since), _why),
        await section("lapsed", "Expired, failed or stale", lapsed, lambda each: f"{each.status}: {each.reason}"),
    ]


def _advice(envelope: Envelope) -> str:
    return f"{envelope.review.decision}: {envelope.review.reason}" if envelope.review else ""


def _why(envelope: Envelope) -> str:
    by_policy = envelope.rules and envelope.risk_level == "forbidden"
    return f"{envelope.reason} ({envelope.rules[0]})" if by_policy else envelope.reason
