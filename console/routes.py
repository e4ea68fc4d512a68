"""How an endpoint is declared. The checks of its input and the OpenAPI document both come from the declaration."""

import typing
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, TypeVar

import msgspec
from aiohttp import web
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from signoff.console.callers import Caller
from signoff.console.problems import Problem
from signoff.schemas import strict_json
from signoff.schemas.errors import ProposalTooLarge
from signoff.schemas.proposal import ProposalFields
from signoff.schemas.strict_json import Json

if typing.TYPE_CHECKING:
    from signoff.console.state import Console

MAX_BODY_BYTES = 2 * 1024 * 1024


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid")


In = TypeVar("In", bound=Input)


@dataclass
class Call:
    console: "Console"
    caller: Caller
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


Endpoint = Callable[[Call], Awaitable[web.StreamResponse]]


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    endpoint: Endpoint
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


def openapi(routes: list[Route]) -> Json:
    bodies = [(route, "validation", TypeAdapter(route.body)) for route in routes if route.body]
    schemas, definitions = TypeAdapter.json_schemas(bodies, ref_template="#/components/schemas/{model}")  # type: ignore[arg-type]
    paths: dict[str, Json] = {}
    for route in routes:
        query = route.query.model_json_schema()["properties"] if route.query else {}
        operation: Json = {
            "operationId": route.endpoint.__name__,
            "description": route.endpoint.__doc__,
            "parameters": [{"name": name, "in": "query", "schema": schema} for name, schema in query.items()],
            "responses": {
                "200": {"description": "As the description says.", "content": {"application/json": {}}},
                "default": {"description": "A problem document.", "content": {"application/problem+json": {}}},
            },
        }
        if "{id}" in route.path:
            operation["parameters"].append({"name": "id", "in": "path", "required": True, "schema": {"type": "string"}})
        if route.body:
            operation["requestBody"] = {"content": {"application/json": {"schema": schemas[route, "validation"]}}}
        if route.body is ProposalFields:
            operation["responses"]["202"] = {"description": "The outcome so far.", "content": {"application/json": {}}}
        paths.setdefault(route.path, {})[route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "signoff", "version": version("signoff")},
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    }
