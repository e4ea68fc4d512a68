"""Listening on a port, and the page that every process serves for Prometheus and probes."""

import hmac
import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from signoff.schemas.address import Address
from signoff.schemas.errors import UserError


class CannotListen(UserError):
    pass


@asynccontextmanager
async def serving(app: web.Application, address: Address, setting: str) -> AsyncIterator[Address]:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5, handler_cancellation=True)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address.host, address.port, backlog=2048).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise CannotListen(f"cannot listen on {address}: {cause}; free the port, or change {setting}") from None
        yield Address(address.host, runner.addresses[0][1])
    finally:
        await runner.cleanup()


def bearer_token(request: web.Request) -> bytes:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip().encode(errors="surrogateescape") if scheme.lower() == "bearer" else b""


def metrics_app(is_ready: Callable[[], bool], tokens: Sequence[str]) -> web.Application:
    async def metrics(request: web.Request) -> web.Response:
        if tokens and not any(hmac.compare_digest(bearer_token(request), token.encode()) for token in tokens):
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": "Bearer"})
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def healthy(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_: web.Request) -> web.Response:
        return web.Response(text="ready\n") if is_ready() else web.Response(status=503, text="not ready\n")

    app = web.Application()
    app.add_routes([web.get("/metrics", metrics), web.get("/healthz", healthy), web.get("/readyz", ready)])
    return app
