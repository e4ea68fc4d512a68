"""Tool definitions, one JSON object a line."""

import json
import re
from collections import Counter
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
    # Not splitlines(): a JSON string may hold U+2028 and its like as they are.
    lines = [line.removeprefix("\ufeff") for line in re.split(r"\r\n?|\n", text)]
    tools = [_tool(line, f"{file_name}:{number}") for number, line in enumerate(lines, 1) if line.strip()]
    if not tools:
        raise UserError(f"{file_name}: there are no tools in it. {_SHAPE}")
    return tools


def _object(pairs: list[tuple[str, Any]], place: str) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise UserError(f"{place}: the key `{json.dumps(key[:50])[1:-1]}` is repeated; keep one of them")
    return dict(pairs)


def _tool(line: str, place: str) -> Tool:
    try:
        return Tool.model_validate(json.loads(line, object_pairs_hook=lambda pairs: _object(pairs, place)))
    except json.JSONDecodeError as error:
        raise UserError(f"{place}:{error.colno}: not JSON: {error.msg}. {_SHAPE}") from None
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
    except (RecursionError, ValueError):
        raise UserError(f"{place}: nested too deeply, or holds a number that is too long") from None
