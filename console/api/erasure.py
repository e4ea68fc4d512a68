"""Erasing an action's content when an operator asks."""

from aiohttp import web

from signoff.console.api.actions import outcome_reply
from signoff.console.api.params import Digest, Why
from signoff.console.api.routing import Call, endpoint
from signoff.console.auth.access import OPERATORS
from signoff.schemas.messages import Erase


class Erasing(Why):
    digest: Digest | None = None


@endpoint("POST", "/v1/actions/{id}/erase", OPERATORS)
async def erase(call: Call, body: Erasing) -> web.Response:
    """Replace an ended action's content with a stub that keeps its digest, decisions and times. It cannot be undone."""
    envelope = await call.action()
    message = Erase(body.digest or envelope.digest, call.principal.name, body.reason, id=envelope.id)
    return outcome_reply(await call.console.tell(message))
