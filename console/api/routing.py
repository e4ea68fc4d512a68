"""How an endpoint is declared. The checks of its input and the OpenAPI document both come from the declaration."""

import typing
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from aiohttp import web
from pydantic import BaseModel, ConfigDict, ValidationError

from signoff.console.auth.principals import Principal
from signoff.console.errors import Problem
from signoff.schemas import strict_json
from signoff.schemas.errors import ProposalTooLarge

if typing.TYPE_CHECKING:
    from signoff.console.services import Console

MAX_BODY_BYTES = 2 * 1024 * 1024


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid")


In = TypeVar("In", bound=Input)


@dataclass
class Call:
    console: "Console"
    caller: Principal
    request: web.Request

    def query(self, model: type[In]) -> In:
        """An empty value is an absent one, and a field that is a list may be repeated."""
        query, values = self.request.query, dict[str, Any]()
        for name in query:
            given = [value for value in query.getall(name) if value]
            is_list = name in model.model_fields and typing.get_origin(model.model_fields[name].annotation) is list
            if given:
                values[name] = given if is_list else given[-1]
        return _validated(model, values)

    async def body(self, model: type[In]) -> In:
        document = strict_json.loads(await self.read(MAX_BODY_BYTES) or b"{}")
        strict_json.canonical(document)  # refuses what is not text
        return _validated(model, document)

    async def read(self, limit: int) -> bytes:
        data = b""
        if (self.request.content_length or 0) <= limit:
            while len(data) <= limit and (chunk := await self.request.content.read(limit + 1 - len(data))):
                data += chunk
            if len(data) <= limit:
                return data
        raise ProposalTooLarge(limit) if limit != MAX_BODY_BYTES else Problem(413, f"the body is over {limit} bytes")


Responder = Callable[[Call], Awaitable[web.StreamResponse]]


@dataclass(frozen=True)
class Endpoint:
    method: str
    path: str
    endpoint: Responder
    query: type[Input] | None = None
    body: Any = None


def reply(document: object, status: int = 200) -> web.Response:
    return web.Response(status=status, body=msgspec.json.encode(document), content_type="application/json")


def _validated(model: type[In], values: Any) -> In:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problem = error.errors(include_url=False, include_input=False)[0]
    field = strict_json.field_path(problem["loc"])
    reason = {
        "extra_forbidden": f"unknown field; there are {', '.join(model.model_fields)}",
        "model_type": "the body must be one JSON object",
    }.get(problem["type"], problem["msg"].removeprefix("Value error, "))
    raise Problem(422, f"{field}: {reason}" if field else reason, field or None)
