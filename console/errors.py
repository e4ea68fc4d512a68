"""Errors as RFC 9457 problem documents."""

import logging
from http import HTTPStatus

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from aiokafka.errors import KafkaError
from sqlalchemy.exc import OperationalError

from signoff.console.producer import NO_ANSWER, KafkaAway
from signoff.processors.findings import mask_secrets
from signoff.schemas.errors import InvalidProposal, ProposalTooLarge, UserError

log = logging.getLogger(__name__)


class Problem(Exception):
    def __init__(self, status: int, detail: str, field: str | None = None, *, retry_after: int = 1) -> None:
        self.status, self.detail, self.field, self.retry_after = status, detail, field, retry_after

    def response(self) -> web.Response:
        document = {
            "type": "about:blank",
            "title": HTTPStatus(self.status).phrase,
            "status": self.status,
            "detail": self.detail.encode(errors="backslashreplace").decode(),
        }
        if self.field:
            document["field"] = self.field
        later = {"Retry-After": str(self.retry_after)}
        headers = {401: {"WWW-Authenticate": "Bearer"}, 429: later, 503: later}.get(self.status)
        body = msgspec.json.encode(document)
        return web.Response(status=self.status, body=body, content_type="application/problem+json", headers=headers)


@web.middleware
async def as_problems(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (web.HTTPSuccessful, web.HTTPRedirection):
        raise
    except Exception as error:
        return problem_of(error, request).response()


def problem_of(error: Exception, request: web.Request, advice: str = "sending the request again is safe") -> Problem:
    """`advice` says what the caller should do about an outage."""
    match error:
        case Problem():
            return error
        case InvalidProposal():
            return Problem(413 if isinstance(error, ProposalTooLarge) else 422, mask_secrets(str(error)), error.field)
        case UserError():
            return Problem(422, str(error))
        case KafkaAway() | KafkaError():
            return Problem(503, f"{error if isinstance(error, KafkaAway) else NO_ANSWER}; {advice}")
        case OperationalError():
            return Problem(503, f"the console's database does not answer; {advice}")
        case web.HTTPError():
            return Problem(error.status, f"{error.reason}: {request.method} {request.path}; see /openapi.json")
        case web.RequestPayloadError() | ConnectionResetError():
            return Problem(400, "the request's body cannot be read")
    log.error("%s %s failed", request.method, request.path, exc_info=error)
    return Problem(500, "the console failed; its log says why")
