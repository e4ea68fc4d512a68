"""The OpenAPI document, made from the endpoints' declarations."""

from importlib.metadata import version

from pydantic import TypeAdapter

from signoff.console.api.routing import Endpoint
from signoff.schemas.strict_json import Json


def openapi(routes: list[Endpoint]) -> Json:
    bodies = [(route, "validation", TypeAdapter(route.body)) for route in routes if route.body]
    schemas, definitions = TypeAdapter.json_schemas(bodies, ref_template="#/components/schemas/{model}")  # type: ignore[arg-type]
    paths: dict[str, Json] = {}
    for route in routes:
        query = route.query.model_json_schema()["properties"] if route.query else {}
        operation: Json = {
            "operationId": route.handler.__name__,
            "description": route.handler.__doc__,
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
        if route.takes_proposal:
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
