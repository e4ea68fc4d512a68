"""The dashboard's figures, and taking the AI reviewer in and out of service."""

import asyncio
from typing import Annotated

from aiohttp import web
from pydantic import Field

from signoff.console.api.params import Moment, Why
from signoff.console.api.routing import Call, Input, endpoint, reply
from signoff.console.auth.access import OPERATORS, PEOPLE
from signoff.console.services import Console
from signoff.processors.audit.filter import Filter
from signoff.processors.stats import dashboard
from signoff.schemas.control_records import REVIEWER, ReviewerService
from signoff.schemas.escape import visible
from signoff.schemas.strict_json import Json
from signoff.schemas.times import iso_time
from signoff.streams.clock import now_ms

STEPS = 24


class Period(Input):
    since: Moment = Field("24h", validate_default=True)
    team: list[str] = []
    agent: list[str] = []
    type: Annotated[str, Field(max_length=200)] | None = None


class Service(Why):
    in_service: Annotated[bool, Field(strict=True)]


@endpoint("GET", "/v1/figures", PEOPLE)
async def read_figures(call: Call, query: Period) -> web.Response:
    """Rates, funnel, rules and people, for the actions proposed since then; and each reviewer's errors, ever."""
    console, now = call.console, now_ms()
    since = min(now, query.since)
    step, table = max(1, -((since - now) // STEPS)), console.view.table
    wanted = Filter(agent=query.agent, type=query.type, reach=call.reach.narrowed(query.team))
    await console.view.refresh()
    counted = await asyncio.to_thread(
        lambda: dashboard.over_time(
            since, step, STEPS, table.unattended(since, step, wanted), table.rulings(since, wanted)
        )
    )
    samples = await console.current_samples()
    judged = [sample for sample in samples.judged.values() if sample.team in wanted.reach]
    waiting = sum(sample.team in wanted.reach for sample in samples.unjudged.values())
    reviewers = dashboard.by_reviewer(judged, samples.probings.values())
    return reply(counted | _service(console) | {"reviewers": reviewers, "samples_waiting": waiting})


@endpoint("POST", "/v1/reviewer/service", OPERATORS)
async def set_service(call: Call, body: Service) -> web.Response:
    """Take the AI reviewer out of service, so that L2 goes to people, or restore it with a clean slate."""
    call.require_reach(None)  # one reviewer serves every team
    control = call.console.control
    # Only a change is published: restoring a reviewer that is in service would wipe its misses.
    if (await control.refresh()).reviewer.in_service != body.in_service:
        await control.publish(REVIEWER, ReviewerService, call.principal.name, **body.model_dump())
    return reply(_service(call.console))


def _service(console: Console) -> Json:
    service = console.control.snapshot.reviewer
    state = {"in_service": service.in_service, "by": service.by, "reason": visible(service.reason)}
    configured = console.config.reviewer is not None
    return {"service": state | {"configured": configured, "at": iso_time(service.at) if service.at else None}}
