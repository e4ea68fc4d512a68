"""Watching those who decide: the dashboard's figures, and the reviewer's service."""

import asyncio
from typing import Annotated

from aiohttp import web
from pydantic import Field

from signoff.console.api.actions import Moment
from signoff.console.api.decisions import Why
from signoff.console.api.routing import Call, Endpoint, Input, reply
from signoff.console.services import Console
from signoff.processors.stats import dashboard
from signoff.schemas.control_records import REVIEWER, ReviewerService
from signoff.schemas.escape import visible
from signoff.schemas.strict_json import Json
from signoff.schemas.times import iso_time
from signoff.streams.clock import now_ms

STEPS = 24


class Period(Input):
    since: Moment = Field("24h", validate_default=True)


class Service(Why):
    in_service: Annotated[bool, Field(strict=True)]


async def read_figures(call: Call) -> web.Response:
    """Rates, funnel, rules and people, for the actions proposed since then; and each reviewer's errors, ever."""
    call.caller.require_person()
    console, now = call.console, now_ms()
    since = min(now, call.query(Period).since)
    step, table = max(1, -((since - now) // STEPS)), console.view.table
    await console.view.refresh()
    counted = await asyncio.to_thread(
        lambda: dashboard.over_time(since, step, STEPS, table.unattended(since, step), table.rulings(since))
    )
    measures = await console.current_samples()
    reviewers = dashboard.by_reviewer(measures.judged.values(), measures.probings.values())
    return reply(counted | _service(console) | {"reviewers": reviewers, "samples_waiting": len(measures.unjudged)})


async def set_service(call: Call) -> web.Response:
    """Take the AI reviewer out of service, so that L2 goes to people, or restore it with a clean slate."""
    call.caller.require_person("operator")
    body, control = await call.body(Service), call.console.control
    if (
        await control.refresh()
    ).reviewer.in_service != body.in_service:  # restoring what is in service would wipe its misses
        await control.publish(REVIEWER, ReviewerService, call.caller.name, **body.model_dump())
    return reply(_service(call.console))


def _service(console: Console) -> Json:
    service = console.control.snapshot.reviewer
    state = {"in_service": service.in_service, "by": service.by, "reason": visible(service.reason)}
    configured = console.config.reviewer is not None
    return {"service": state | {"configured": configured, "at": iso_time(service.at) if service.at else None}}


ENDPOINTS = [
    Endpoint("GET", "/v1/figures", read_figures, Period),
    Endpoint("POST", "/v1/reviewer/service", set_service, body=Service),
]
