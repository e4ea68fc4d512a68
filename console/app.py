"""The console as a web application."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler

from signoff.config.settings import Config
from signoff.console.api import (
    actions,
    dashboard,
    decisions,
    edits,
    erasure,
    halts,
    inbox,
    outcomes,
    policies,
    preview,
    samples,
    summary,
    undo,
)
from signoff.console.api.openapi import openapi
from signoff.console.api.routing import Call, Responder, reply
from signoff.console.auth.sessions import Sessions
from signoff.console.errors import Problem, as_problems
from signoff.console.gate_client import GateClient
from signoff.console.inbox.site import site_routes
from signoff.console.jobs.gauges import keep_gauges
from signoff.console.jobs.notifier import Notifier
from signoff.console.jobs.veto_heartbeat import VetoHeartbeat
from signoff.console.services import Console
from signoff.console.views.action_table import Table
from signoff.console.views.actions import View
from signoff.console.views.outcomes import RecentOutcomes
from signoff.console.views.pending import Queue
from signoff.streams.background import keep_running, running
from signoff.streams.control import Control
from signoff.streams.kafka.cluster import Cluster
from signoff.streams.runtime.directories import own_directory
from signoff.streams.samples import Samples

ENDPOINTS = [
    *actions.ENDPOINTS,
    *decisions.ENDPOINTS,
    *undo.ENDPOINTS,
    *halts.ENDPOINTS,
    *policies.ENDPOINTS,
    *erasure.ENDPOINTS,
]
ENDPOINTS += [*inbox.ENDPOINTS, *edits.ENDPOINTS, *summary.ENDPOINTS, *dashboard.ENDPOINTS, *samples.ENDPOINTS]
ENDPOINTS += [*outcomes.ENDPOINTS, *preview.ENDPOINTS]


@asynccontextmanager
async def open_console(config: Config, cluster: Cluster, control: Control) -> AsyncIterator[Console]:
    with own_directory(config.data_dir / "console") as directory, closing(Table(config, directory)) as table:
        view, link, queue = View(control, table), GateClient(cluster), Queue(cluster)
        sessions = Sessions(config, control)
        console = Console(
            config, cluster, control, view, link, queue, sessions, Samples(control), RecentOutcomes(cluster)
        )
        async with running(
            keep_running("the view", view.follow),
            keep_running("the producer", link.producer.stay_open),
            keep_running("the reader of replies", link.follow),
            keep_running("the queue", queue.follow),
            keep_running("the reader of outcomes", console.tail.follow),
            keep_running("the reader of reviews", console.measures.follow),
            keep_running("the gauges", partial(keep_gauges, console)),
            keep_running("the keeper of samples", partial(samples.drop_old_and_erased_samples, console)),
        ):
            yield console


@asynccontextmanager
async def attending(console: Console) -> AsyncIterator[None]:
    """What the console does only while people can reach it."""
    notifying = [keep_running("the notifier", duty) for duty in Notifier(console).duties()]
    erasing = keep_running("the erasure of old content", partial(erasure.erase_old_content, console))
    async with running(keep_running("the witness of veto windows", VetoHeartbeat(console).run), erasing, *notifying):
        yield


class Readiness:
    """Anyone may ask, so one probe serves all who ask within a second."""

    def __init__(self, console: Console, lanes_are_ready: Callable[[], bool]) -> None:
        self._console, self._lanes_are_ready, self._asking = console, lanes_are_ready, asyncio.Lock()
        self._answered_at, self._missing = 0.0, ""

    async def missing(self) -> str:
        async with self._asking:
            if time.monotonic() - self._answered_at > (0.1 if self._missing else 1):
                self._missing = await self._probe()
                self._answered_at = time.monotonic()
            return self._missing

    async def _probe(self) -> str:
        if not self._lanes_are_ready():
            return "this process's lanes are not yet serving"
        if not await self._console.link.gate_answers(1.5):
            return "no gate answers on some partition"
        return "" if await self._console.view.catch_up(1) else "the console is still reading the audit topic"


def web_app(console: Console, readiness: Readiness) -> web.Application:
    def authenticated(endpoint: Responder) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            return await endpoint(Call(console, console.sessions.caller_of(request), request))

        return handle

    async def healthy(_: web.Request) -> web.Response:
        return reply({"status": "ok"})

    async def ready(_: web.Request) -> web.Response:
        if missing := await readiness.missing():
            raise Problem(503, missing)
        return reply({"status": "ready"})

    async def described(_: web.Request) -> web.Response:
        return reply(document)

    document = openapi(ENDPOINTS)
    app = web.Application(middlewares=[as_problems])
    app.add_routes([web.route(route.method, route.path, authenticated(route.endpoint)) for route in ENDPOINTS])
    app.add_routes([web.get("/healthz", healthy), web.get("/readyz", ready), web.get("/openapi.json", described)])
    app.add_routes(site_routes(console))
    return app
