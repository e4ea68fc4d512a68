"""Errors as RFC 9457 problem documents."""

import logging
from http import HTTPStatus

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from aiokafka.errors import KafkaError
from sqlalchemy.exc import OperationalError

from signoff.console.outlet import NO_ANSWER, KafkaAway
from signoff.processors.findings import mask_secrets
from signoff.schemas.errors import InvalidProposal, ProposalTooLarge, UserError

log = logging.getLogger(__name__)


class Problem(Exception):
    def __init__(self, status: int, detail: str, field: str | None = None) -> None:
        self.status, self.detail, self.field = status, detail, field

    def response(self) -> web.Response:
        document = {
            "type": "about:blank",
            "title": HTTPStatus(self.status).phrase,
            "status": self.status,
            "detail": self.detail.encode(errors="backslashreplace").decode(),
        }
        if self.field:
            document["field"] = self.field
        headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(self.status)
        body = msgspec.json.encode(document)
        return web.Response(status=self.status, body=body, content_type="application/problem+json", headers=headers)


@web.middleware
async def as_problems(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Problem as error:
        problem = error
    except InvalidProposal as error:
        problem = Problem(413 if isinstance(error, ProposalTooLarge) else 422, mask_secrets(str(error)), error.field)
    except UserError as error:
        problem = Problem(422, str(error))
    except (KafkaAway, KafkaError) as error:
        cause = error if isinstance(error, KafkaAway) else NO_ANSWER
        problem = Problem(503, f"{cause}; sending the request again is safe")
    except OperationalError:
        problem = Problem(503, "the console's database does not answer; sending the request again is safe")
    except web.HTTPError as error:
        problem = Problem(error.status, f"{error.reason}: {request.method} {request.path}; see /openapi.json")
    except (web.RequestPayloadError, ConnectionResetError):
        problem = Problem(400, "the request's body cannot be read")
    except web.HTTPException:
        raise
    except Exception:
        log.exception("%s %s failed", request.method, request.path)
        problem = Problem(500, "the console failed; its log says why")
    return problem.response()
