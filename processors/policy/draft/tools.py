"""Tool definitions, as JSON Lines or one JSON array."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from signoff.schemas.errors import UserError
from signoff.schemas.proposal import Name

_SHAPE = 'Each line is one tool: {"name": ..., "description": ..., "input_schema": ..., "annotations": ...}.'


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


def read_tools(text: str, file_name: str) -> list[Tool]:
    tools = [_tool(item, place) for item, place in _items(text.removeprefix("\ufeff"), file_name)]
    if not tools:
        raise UserError(f"{file_name}: there are no tools in it. {_SHAPE}")
    return tools


def _items(text: str, file_name: str) -> Iterator[tuple[Any, str]]:
    if text.lstrip().startswith("["):
        for number, item in enumerate(_json(text, file_name, 1), 1):
            yield item, f"{file_name}: tool {number}"
        return
    # Not splitlines(): a JSON string may hold U+2028 and its like as they are.
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if line.strip():
            yield _json(line.removeprefix("\ufeff"), file_name, number), f"{file_name}:{number}"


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


def _tool(item: Any, place: str) -> Tool:
    try:
        return Tool.model_validate(item)
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(map(str, problem["loc"]))
        if not field:
            raise UserError(f"{place}: not a JSON object. {_SHAPE}") from None
        if problem["type"] == "string_pattern_mismatch":
            cause = "becomes the action's type, so it may hold only letters, digits and _ . : / @ + -"
            raise UserError(f"{place}: `name` {cause}") from None
        cause = "is missing" if problem["type"] == "missing" else problem["msg"].partition(" ")[2]
        raise UserError(f"{place}: `{field}` {cause}. {_SHAPE}") from None
