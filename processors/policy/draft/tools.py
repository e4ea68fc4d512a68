"""Tool definitions, as MCP, OpenAI or Anthropic give them, in JSON Lines or one JSON value."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from signoff.schemas.errors import UserError
from signoff.schemas.proposal import Name

_SHAPE = 'Give a JSON array, or one tool a line: {"name": ..., "description": ..., "input_schema": ...}.'
_WRAPPERS = ("function", "custom", "tools", "functions", "result")
_MAX_WRAPPERS = 6


class _Unusable(Exception):
    """Why one tool cannot be used. The others still can."""


class Hints(BaseModel):
    model_config = ConfigDict(strict=True)

    read_only: bool | None = Field(None, validation_alias=AliasChoices("readOnlyHint", "read_only_hint"))
    destructive: bool | None = Field(None, validation_alias=AliasChoices("destructiveHint", "destructive_hint"))


class Tool(BaseModel):
    model_config = ConfigDict(strict=True)

    name: Name
    description: str | None = None
    input_schema: dict[str, Any] | None = Field(
        None, validation_alias=AliasChoices("input_schema", "inputSchema", "parameters")
    )
    annotations: Hints | None = None

    @property
    def parameters(self) -> dict[str, dict[str, Any]]:
        """The schema of each, by its name."""
        properties = (self.input_schema or {}).get("properties")
        named = properties.items() if isinstance(properties, dict) else ()
        return {name: schema if isinstance(schema, dict) else {} for name, schema in named}


class ToolList(NamedTuple):
    tools: list[Tool]
    skipped: list[str]  # for each entry that cannot be used: where it is, its name, and why


def read_tools(text: str, file_name: str) -> ToolList:
    found = ToolList([], [])
    for item, place in _items(text.removeprefix("\ufeff"), file_name):
        try:
            found.tools.append(_tool(item))
        except _Unusable as error:
            found.skipped.append(f"{place}: skipped {_name_of(item)}: {error}")
    if not found.tools:
        cause = "none of its tools can be used" if found.skipped else "there are no tools in it"
        raise UserError("\n  ".join([f"{file_name}: {cause}. {_SHAPE}", *found.skipped[:10]]))
    return found


def _items(text: str, file_name: str) -> Iterator[tuple[Any, str]]:
    # Not splitlines(): a JSON string may hold U+2028 and its like as they are.
    lines = [(number, line) for number, line in enumerate(re.split(r"\r\n?|\n", text), 1) if line.strip()]
    if lines and not lines[0][1].rstrip().endswith("}") and lines[0][1].lstrip().startswith(("[", "{")):
        values = [(_json(text, file_name, 1), file_name)]
    else:
        values = [(_json(line.removeprefix("\ufeff"), file_name, n), f"{file_name}:{n}") for n, line in lines]
    for value, place in values:
        items = list(_unwrapped(value))
        for number, item in enumerate(items, 1):
            yield item, place if item is value else f"{place}: tool {number}"


def _unwrapped(value: Any, depth: int = 0) -> Iterator[Any]:
    """The tools in a list, in a request to a model, or in a server's answer to `tools/list`."""
    inner = value
    if isinstance(value, dict) and "name" not in value:
        inner = next((value[key] for key in _WRAPPERS if isinstance(value.get(key), dict | list)), value)
    if depth < _MAX_WRAPPERS and isinstance(inner, list):
        for item in inner:
            yield from _unwrapped(item, depth + 1)
    elif depth < _MAX_WRAPPERS and inner is not value:
        yield from _unwrapped(inner, depth + 1)
    else:
        yield value


def _json(text: str, file_name: str, first_line: int) -> Any:
    place = f"{file_name}:{first_line}"
    try:
        return json.loads(text, object_pairs_hook=lambda pairs: _object(pairs, place))
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise UserError(f"{file_name}:{line}:{error.colno}: not JSON: {error.msg}. {_SHAPE}") from None
    except (RecursionError, ValueError):
        raise UserError(f"{place}: nested too deeply, or holds a number that is too long") from None


def _object(pairs: list[tuple[str, Any]], place: str) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise UserError(f"{place}: the key `{json.dumps(key[:50])[1:-1]}` is repeated; keep one of them")
    return dict(pairs)


def _tool(item: Any) -> Tool:
    if not isinstance(item, dict):
        raise _Unusable("it is not a JSON object")
    if "name" not in item and item.get("type", "function") not in ("function", "custom"):
        raise _Unusable("it has no `name`; a tool that the model's provider runs never reaches the gate")
    try:
        return Tool.model_validate(item)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["type"] == "string_pattern_mismatch":
            cause = "becomes the action's type, so it may hold only letters, digits and _ . : / @ + -"
        else:
            cause = "is missing" if problem["type"] == "missing" else problem["msg"].partition(" ")[2]
        raise _Unusable(f"`{'.'.join(map(str, problem['loc']))}` {cause}") from None


def _name_of(item: Any) -> str:
    name = item.get("name") or item.get("type") if isinstance(item, dict) else None
    return f"`{name[:100]}`" if isinstance(name, str) else "an entry"
