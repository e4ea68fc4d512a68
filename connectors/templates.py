"""`{target.id}` and the like, filled in so that an agent's value stays a value."""

import json
import os
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, urlsplit

from signoff.connectors import diffs
from signoff.connectors.base import Action, Unfit
from signoff.schemas.documents import did_you_mean
from signoff.schemas.errors import UserError
from signoff.schemas.strict_json import Json

NAMES = ("id", "key", "agent", "type", "target", "args", "diff", "changes", "task", "requested_by", "env")
_PLACEHOLDER = re.compile(r"\{([A-Za-z_]\w*(?:\.[\w-]+)*)\}")
_FROM_ENVIRONMENT = re.compile(r"\{env\.(\w+)\}")


class Environment:
    """Fills `{env.NAME}` when a connector opens, and remembers the values as secrets."""

    def __init__(self) -> None:
        self.secrets: set[str] = set()

    def fill(self, template: Any) -> Any:
        return _map_strings(template, lambda text: _FROM_ENVIRONMENT.sub(self._value, text))

    def _value(self, match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise UserError(f"a connector needs the environment variable {match[1]}, which is not set")
        self.secrets.add(os.environ[match[1]])
        return os.environ[match[1]]


def check_names(template: Any) -> Any:
    def check(text: str) -> str:
        for path in _PLACEHOLDER.findall(text):
            if (name := path.split(".")[0]) not in NAMES:
                raise ValueError(f"unknown placeholder {{{name}}}. {did_you_mean(name, NAMES)}")
        return text

    return _map_strings(template, check)


def check_url(template: str) -> str:
    if _FROM_ENVIRONMENT.match(template):  # checked again once it is filled
        return str(check_names(template))
    parts = urlsplit(template)
    if parts.scheme not in ("http", "https") or not parts.netloc:
        raise ValueError("should be a URL that starts with http:// or https://")
    if _PLACEHOLDER.search(_FROM_ENVIRONMENT.sub("", parts.netloc)):
        raise ValueError("the host cannot come from a proposal; put placeholders after the first /")
    return str(check_names(template))


def values_of(action: Action) -> Json:
    content, target = action.content, action.content.get("target")
    return content | {
        "id": action.id,
        "key": action.key,
        "agent": action.agent,
        "requested_by": action.requested_by,
        "changes": diffs.changes(action),
        "target": {"id": target} if isinstance(target, str) else target,
    }


def fill_url(template: str, values: Json) -> str:
    query_starts = template.find("?")

    def fill(match: re.Match[str]) -> str:
        text = _text(_look_up(match[1], values))
        in_path = not 0 <= query_starts < match.start()
        # Servers decode %2F and resolve dots, so escaping alone does not keep a value in its segment.
        if in_path and (not text or any(part.split(";")[0] in (".", "..") for part in re.split(r"[/\\]", text))):
            raise Unfit(f"{match[1]} cannot be used in a URL: it is empty, or leaves its path segment")
        return quote(text, safe="")

    return _PLACEHOLDER.sub(fill, template)


def fill_header(template: str, values: Json) -> str:
    def fill(match: re.Match[str]) -> str:
        text = _text(_look_up(match[1], values))
        if not text.isprintable():
            raise Unfit(f"{match[1]} cannot be used in a header: it holds a line break or a control character")
        return text

    return _PLACEHOLDER.sub(fill, template)


def fill_body(template: Any, values: Json) -> Any:
    """A string that is one placeholder becomes the value itself, of whatever type."""

    def fill(text: str) -> Any:
        if whole := _PLACEHOLDER.fullmatch(text):
            return _look_up(whole[1], values)
        return _PLACEHOLDER.sub(lambda match: _text(_look_up(match[1], values)), text)

    return _map_strings(template, fill)


def _look_up(path: str, values: Any) -> Any:
    for step in path.split("."):
        if not isinstance(values, dict) or step not in values:
            raise Unfit(f"the connector needs {path}; add it to the proposal")
        values = values[step]
    return values


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _map_strings(tree: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(tree, dict):
        return {name: _map_strings(value, change) for name, value in tree.items()}
    if isinstance(tree, list):
        return [_map_strings(value, change) for value in tree]
    return change(tree) if isinstance(tree, str) else tree
