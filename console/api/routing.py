"""How an endpoint is declared and served. Its access check, its input checks and its OpenAPI entry come from that."""

import typing
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import msgspec
from aiohttp import web
from pydantic import BaseModel, ConfigDict, ValidationError

from signoff.console.auth.access import Access
from signoff.console.auth.principals import Principal
from signoff.console.errors import Problem
from signoff.console.services import Console
from signoff.schemas import strict_json
from signoff.schemas.envelope import Envelope
from signoff.schemas.errors import ProposalTooLarge
from signoff.schemas.proposal import ProposalFields
from signoff.schemas.teams import NOWHERE, Reach

MAX_BODY_BYTES = 2 * 1024 * 1024
_ANONYMOUS = Principal("", is_agent=False)


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid")


@dataclass
class Call:
    console: Console
    principal: Principal
    request: web.Request
    reach: Reach = NOWHERE  # where the caller holds a role that the endpoint takes

    @property
    def id(self) -> str:
        return self.request.match_info["id"]

    async def action(self, action_id: str | None = None) -> Envelope:
        """That action, or the one that the path names. It is 404 unless the caller may see it."""
        envelope = await self.console.find(action_id or self.id, self.principal)
        if not self.principal.is_agent:
            self.require_reach(envelope.team)
        return envelope

    def require_reach(self, team: str | None) -> None:
        if team not in self.reach:
            where = f"in team {team}" if team else "everywhere, and not only in a team"
            raise Problem(403, f"this takes a role that {self.principal.name} must hold {where}")

    def query(self, model: type[Input]) -> Input:
        """An empty value is an absent one, and a field that is a list may be repeated."""
        values: dict[str, Any] = {}
        for name, value in self.request.query.items():
            if value and name in _lists_of(model):
                values.setdefault(name, []).append(value)
            elif value:
                values[name] = value
        return _validated(model, values)

    async def body(self, model: type[Input]) -> Input:
        document = strict_json.loads(await self.read(MAX_BODY_BYTES) or b"{}")
        strict_json.canonical(document)  # refuses strings that are not valid Unicode
        return _validated(model, document)

    async def read(self, limit: int) -> bytes:
        data = b""
        if (self.request.content_length or 0) <= limit:
            while len(data) <= limit and (chunk := await self.request.content.read(limit + 1 - len(data))):
                data += chunk
            if len(data) <= limit:
                return data
        raise ProposalTooLarge(limit) if limit != MAX_BODY_BYTES else Problem(413, f"the body is over {limit} bytes")


Handler = Callable[..., Awaitable[web.StreamResponse]]


@dataclass(frozen=True)
class Endpoint:
    """The handler takes a `Call`. Its parameters `query` and `body`, if any, are parsed as their annotations say."""

    method: str
    path: str
    access: Access
    handler: Handler
    takes_proposal: bool = False  # the handler reads the body itself, because it needs the exact bytes

    @cached_property
    def query(self) -> Any:
        return self.handler.__annotations__.get("query")

    @cached_property
    def body(self) -> Any:
        return ProposalFields if self.takes_proposal else self.handler.__annotations__.get("body")

    async def serve(self, console: Console, request: web.Request) -> web.StreamResponse:
        """Every request comes through here. Access is checked before any input is read."""
        call = Call(console, _ANONYMOUS, request)
        if not self.access.anonymous:
            call.principal = console.sessions.principal_of(request)
            call.reach = self.access.require(call.principal)
        inputs = {"body": await call.body(self.body)} if self.body and not self.takes_proposal else {}
        if self.query:
            inputs["query"] = call.query(self.query)
        if self.access.anonymous:
            return await self.handler(call, **inputs)
        if self.method == "GET" or self.takes_proposal:  # these may wait for long
            return await console.sessions.open_calls.watch(request, call.principal, self.handler(call, **inputs))
        console.sessions.require_still(request, call.principal)  # its body may have come slowly
        return await self.handler(call, **inputs)


def endpoint(method: str, path: str, access: Access, *, takes_proposal: bool = False) -> Callable[[Handler], Endpoint]:
    """Declares an endpoint. The application serves each one that it finds in a module of this package."""
    return lambda handler: Endpoint(method, path, access, handler, takes_proposal)


def reply(document: object, status: int = 200) -> web.Response:
    return web.Response(status=status, body=msgspec.json.encode(document), content_type="application/json")


@cache
def _lists_of(model: type[Input]) -> set[str]:
    return {name for name, field in model.model_fields.items() if typing.get_origin(field.annotation) is list}


def _fields_in(model: type[Input], path: tuple[int | str, ...]) -> list[str]:
    """The fields of the object at this path, which may lie in a list or be optional."""
    for name in path:
        if isinstance(name, str) and name in model.model_fields:
            declared = model.model_fields[name].annotation
            inner = (each for each in (declared, *typing.get_args(declared)) if hasattr(each, "model_fields"))
            model = typing.cast(type[Input], next(inner, model))
    return [field.alias or name for name, field in model.model_fields.items()]


def _validated(model: type[Input], values: Any) -> Input:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problem = error.errors(include_url=False, include_input=False)[0]
    field = strict_json.field_path(problem["loc"])
    reason = {
        "extra_forbidden": f"unknown field; there are {', '.join(_fields_in(model, problem['loc'][:-1]))}",
        "model_type": "should be a JSON object" if field else "the body must be one JSON object",
    }.get(problem["type"], problem["msg"].removeprefix("Value error, "))
    raise Problem(422, f"{field}: {reason}" if field else reason, field or None)
