"""Long polls and streams end when their caller is revoked, and not only when their time is up."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from aiohttp import web

from signoff.console.auth.principals import MAX_SECONDS_BEHIND, Principal
from signoff.console.errors import Problem
from signoff.processors.directory import holds
from signoff.streams.clock import now_ms
from signoff.streams.control import Control

_CHECK_EVERY_SECONDS = 0.25


@dataclass(slots=True, eq=False)
class _Open:
    request: web.Request
    principal: Principal
    timeout: asyncio.Timeout
    refusal: Problem | None = None


class OpenCalls:
    def __init__(self, control: Control, require_still: Callable[[web.Request, Principal], None]) -> None:
        self._control, self._require_still = control, require_still
        self._open: set[_Open] = set()

    async def watch(
        self, request: web.Request, principal: Principal, answer: Awaitable[web.StreamResponse]
    ) -> web.StreamResponse:
        call = _Open(request, principal, asyncio.timeout(None))
        try:
            async with call.timeout:
                self._open.add(call)
                return await answer
        except TimeoutError:
            if call.refusal is None:
                raise
            if request.writer.output_size and request.transport:  # so that a stream that is cut short looks it
                request.transport.abort()
            raise call.refusal from None
        finally:
            self._open.discard(call)

    async def keep_checking(self) -> None:
        checked_under = self._control.snapshot
        while True:
            await asyncio.sleep(_CHECK_EVERY_SECONDS)
            snapshot, now = self._control.snapshot, now_ms()
            has_changed = snapshot is not checked_under
            is_stale, checked_under = self._control.seconds_behind > MAX_SECONDS_BEHIND, snapshot
            for call in self._open:
                # A proposal that is under way has its own answer to an outage, which says how to send it again.
                is_doubted = has_changed or (is_stale and call.request.method == "GET")
                if call.refusal is None and (is_doubted or not holds(call.principal.until, now)):
                    self._check(call)

    def _check(self, call: _Open) -> None:
        try:
            self._require_still(call.request, call.principal)
        except Problem as refusal:
            call.refusal = refusal
            call.timeout.reschedule(0)
