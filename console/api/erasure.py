"""Erasing content: when an operator asks, and when it is older than `content_ttl`."""

import asyncio

from aiohttp import web

from signoff.console.api.actions import outcome_reply
from signoff.console.api.decisions import Digest, Why
from signoff.console.api.routing import Call, Endpoint
from signoff.console.services import GATE_ANSWERS_WITHIN_SECONDS, Console
from signoff.console.views.action_table import Search
from signoff.processors.gate.erasure import why_not
from signoff.schemas.messages import Erase
from signoff.streams.clock import now_ms

_PAGE = 500
_LONGEST_PAUSE_SECONDS = 3600


class Erasing(Why):
    digest: Digest | None = None


async def erase(call: Call) -> web.Response:
    """Replace an ended action's content with a stub that keeps its digest, decisions and times. It cannot be undone."""
    call.caller.require_person("operator")
    body, envelope = await call.body(Erasing), await call.console.find(call.request.match_info["id"], call.caller)
    message = Erase(body.digest or envelope.digest, call.caller.name, body.reason, id=envelope.id)
    return outcome_reply(await call.console.tell(message))


async def erase_old_content(console: Console) -> None:
    """Every console may do this: erasing twice changes nothing."""
    ttl = console.config.content_ttl or await asyncio.Future[int]()
    while True:
        search = Search(erased=False, moved_until=now_ms() - ttl)
        search.until = search.moved_until
        while page := await console.view.search(search, _PAGE):
            old = [Erase(each.digest, "content_ttl", "", id=each.id) for each in page if not why_not(each)]
            await asyncio.gather(*(console.link.tell(message, GATE_ANSWERS_WITHIN_SECONDS) for message in old))
            search.before = page[-1].history[0].at, page[-1].id
        await asyncio.sleep(min(_LONGEST_PAUSE_SECONDS, ttl / 10_000))


ENDPOINTS = [Endpoint("POST", "/v1/actions/{id}/erase", erase, body=Erasing)]
