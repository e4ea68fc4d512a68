"""The values of a proposal by name, and which of them an edit changed."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from signoff.processors.findings.credentials import MASK, mask_secrets
from signoff.processors.findings.masking import masked
from signoff.schemas.envelope import Edit
from signoff.schemas.strict_json import Json

MAX_EDITS = 20
_MAX_TEXT = 200


class StillMasked(ValueError):
    pass


def leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and value:
        for name, child in value.items():
            is_plain = "." not in name and '"' not in name  # or else two values could share a path
            yield from leaves(f"{path}.{name if is_plain else json_text(name)}", child)
    else:
        yield path, value


def written_values(content: Json) -> Json:
    """Each argument, and each new value of the diff."""
    arguments = leaves("args", content["args"]) if content.get("args") else ()
    return dict(arguments) | {f"diff.{name}": change["to"] for name, change in content.get("diff", {}).items()}


def edits_between(before: Json, after: Json, person: str) -> list[Edit]:
    """They go to screens and to the agent, so secrets are masked."""
    old, new = _texts(before), _texts(after)
    old_shown, new_shown = written_values(masked(before)), written_values(masked(after))

    def side(field: str, values: Json, shown: Json) -> str:
        return cut(json_text(shown.get(field, MASK))) if field in values else "absent"

    return [
        Edit(person, cut(mask_secrets(field)), side(field, old, old_shown), side(field, new, new_shown))
        for field in old | new
        if old.get(field) != new.get(field)
    ]


def unmasked(edited: Json, shown: Json, true: Json) -> Json:
    """An edit of `shown`, which is `true` with its secrets masked. What it left masked gets its true value again."""
    if shown == true:
        return edited
    restored: Json = _restored("", edited, shown, true)
    if masked(restored) != masked(edited):  # a secret may be known only by the name beside it
        raise StillMasked("this edit would put a masked value on show; give that value anew too")
    return restored


def _restored(path: str, edited: Any, shown: Any, true: Any) -> Any:
    if shown == true or MASK not in json_text(edited):
        return edited
    if json_text(edited) == json_text(shown):
        return true
    if isinstance(edited, dict) and isinstance(shown, dict):
        names = dict(zip(shown, true, strict=True))  # a name can hold a secret too
        return {
            names.get(name, name): _restored(f"{path}.{name}", value, shown.get(name), true.get(names.get(name)))
            for name, value in edited.items()
        }
    if isinstance(edited, list) and isinstance(shown, list) and len(edited) == len(shown):
        # Only whole items are restored: if they were reordered, a secret could land in the wrong one.
        items = zip(edited, shown, true, strict=True)
        return [_restored(path, new, old if old in (new, value) else None, value) for new, old, value in items]
    raise StillMasked(f"{path[1:]}: it was changed and still holds {MASK}; give all of its new value, or leave it")


def _texts(content: Json) -> Json:
    return {field: json_text(value) for field, value in written_values(content).items()}


def describe_edits(edits: Sequence[Edit]) -> str:
    return ", ".join(f"{edit.by} changed {edit.field} from {edit.before} to {edit.after}" for edit in edits)


def json_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def cut(text: str, limit: int = _MAX_TEXT) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… ({len(text) - limit:,} more characters)"
