"""The values of a proposal by name, and which of them an edit changed."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from signoff.processors.findings.credentials import MASK, mask_secrets
from signoff.processors.findings.masking import masked_action
from signoff.processors.old_values import secrets_in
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
    old_shown, new_shown = written_values(masked_action(before)), written_values(masked_action(after))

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
    if masked_action(restored) != masked_action(edited):  # a secret may be known only by the name beside it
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
    if isinstance(edited, str) and isinstance(shown, str) and (text := _with_secrets(edited, shown, true)):
        return text
    raise StillMasked(
        f"{path[1:]}: it is unclear what each {MASK} now stands for; leave the words before each, or give its value"
    )


def _with_secrets(edited: str, shown: str, true: str) -> str | None:
    """Each mask is known by the words before it, so that a secret cannot land in another's place."""
    secrets, around, pieces = list(secrets_in(true, shown)), shown.split(MASK), edited.split(MASK)
    if len(secrets) != len(around) - 1:
        return None
    known: dict[str, set[str]] = {}
    for before, secret in zip(around, secrets, strict=False):
        known.setdefault(_lead_of(before), set()).add(secret)
    choices = [known.get(_lead_of(before), set()) for before in pieces[:-1]]
    if any(len(choice) != 1 for choice in choices):
        return None
    return "".join(before + min(choice) for before, choice in zip(pieces, choices, strict=False)) + pieces[-1]


def _lead_of(text: str) -> str:
    """The word that a mask ends, or the two before one that stands alone or in quotes."""
    *earlier, last = re.split(r"\s+", text[-_MAX_TEXT:])
    return last if any(map(str.isalnum, last)) else " ".join([*earlier[-2:], last])


def _texts(content: Json) -> Json:
    return {field: json_text(value) for field, value in written_values(content).items()}


def describe_edits(edits: Sequence[Edit]) -> str:
    return ", ".join(f"{edit.by} changed {edit.field} from {edit.before} to {edit.after}" for edit in edits)


def json_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def cut(text: str, limit: int = _MAX_TEXT) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… ({len(text) - limit:,} more characters)"
