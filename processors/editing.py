"""The values of a proposal by name, and which of them an edit changed."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from signoff.schemas.envelope import Edit
from signoff.schemas.strict_json import Json

MAX_EDITS = 20
_MAX_TEXT = 200


def leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and value:
        for name, child in value.items():
            yield from leaves(f"{path}.{name}", child)
    else:
        yield path, value


def written_values(content: Json) -> Json:
    """Each argument, and each new value of the diff."""
    arguments = leaves("args", content["args"]) if content.get("args") else ()
    return dict(arguments) | {f"diff.{name}": change["to"] for name, change in content.get("diff", {}).items()}


def edits_between(before: Json, after: Json, person: str) -> list[Edit]:
    old, new = ({field: json_text(v) for field, v in written_values(content).items()} for content in (before, after))
    return [
        Edit(person, cut(field), cut(old.get(field, "absent")), cut(new.get(field, "absent")))
        for field in old | new
        if old.get(field) != new.get(field)
    ]


def describe_edits(edits: Sequence[Edit]) -> str:
    return ", ".join(f"{edit.by} changed {edit.field} from {edit.before} to {edit.after}" for edit in edits)


def json_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def cut(text: str, limit: int = _MAX_TEXT) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… ({len(text) - limit:,} more characters)"
