"""The checks that every policy makes. They can raise a level, and never stand in for a rule."""

from functools import lru_cache
from typing import Any

from signoff.processors.findings import Inspection
from signoff.processors.policy.decision import Match
from signoff.processors.policy.names import matches_any, words_in
from signoff.processors.policy.rules import is_blank
from signoff.processors.work_limit import spend
from signoff.schemas.strict_json import Json, field_path
from signoff.schemas.verdict import Level

UNMATCHED = Match("", Level.L3, "No rule matches this action, so a person decides.")
VAGUE = Match(
    "builtin.vague",
    Level.FORBIDDEN,
    "The action is too vague to judge: it has no target, args or diff that says what it would do.",
    "Propose one concrete step, with its `target`, its `args` or a `diff`.",
)
VAGUE_TARGET = Match(VAGUE.id, Level.L3, "The target does not say what the action would do.", VAGUE.safe_alternative)
OUTSIDE_TASK = Match(
    "builtin.task",
    Level.FORBIDDEN,
    "The person's request does not allow this type of action (task.allow, task.deny).",
    "Keep to what the task allows, or ask the person to widen it.",
)
SECRET = Match(
    "builtin.secret",
    Level.FORBIDDEN,
    "The action holds a secret: an access token or a private key.",
    "Leave the secret out, or refer to it by name: the connector holds the credentials.",
)
GUESSED_SECRET = Match(
    SECRET.id, Level.L2, "The action holds what looks like a password or a key.", SECRET.safe_alternative
)
IRREVERSIBLE = Match("builtin.irreversible", Level.L3, "The agent says that this cannot be undone.")
TOO_COMPLEX = Match(
    "builtin.too-complex",
    Level.FORBIDDEN,
    "The proposal takes too much work to read, so it cannot be judged, or searched for secrets and stored.",
    "Split it into smaller actions, or send less `context` and `evidence`.",
)
RISK_NOTES = Match("builtin.risk-notes", Level.L2, "The agent notes a risk.")
_DESTINATION, _UNNAMED_FIELD = "builtin.destination", "builtin.unnamed-field"
MARKED = "builtin.marks"

OVERRIDABLE = frozenset({MARKED, SECRET.id, IRREVERSIBLE.id, RISK_NOTES.id, _DESTINATION, _UNNAMED_FIELD})

_FILLERS = frozenset(
    {"continue", "continue processing", "continue working", "go on", "keep going", "next step", "proceed"}
    | {"继续", "继续处理", "继续执行", "我将继续处理", "下一步"}
)
# A type that is made of these alone names no tool.
_EMPTY_WORDS = frozenset(
    {"act", "action", "agent", "continue", "do", "execute", "go", "it", "next", "on", "proceed", "process"}
    | {"processing", "run", "something", "step", "task", "tool", "work", "working"}
    | _FILLERS
)
_NO_RISK = frozenset({"-", "n/a", "no", "no risk", "none", "无", "无风险"})


def failed(fault: str, level: Level) -> Match:
    reason = f"A fault in signoff kept the policy from being applied in full: {fault}."
    return Match("builtin.error", level, reason, error=reason)


def vagueness(type_: str, content: Json) -> Match | None:
    """A tool's name says what it does, so it needs no arguments."""
    target = content.get("target")
    if content.get("diff") or not _says_nothing(target):
        return None
    if not all(map(_says_nothing, content.get("args", {}).values())):
        return None
    if _EMPTY_WORDS.issuperset(words_in(type_)):
        return VAGUE
    return None if is_blank(target) else VAGUE_TARGET


def _says_nothing(value: Any) -> bool:
    return is_blank(value) or (isinstance(value, str) and _bare(value).removeprefix("i will ") in _FILLERS)


def _bare(text: str) -> str:
    return text.lower().strip().rstrip(".。…!")


def length_of_paths(node: Json, prefix: int = 0) -> int:
    """A card names each value by its whole path, so a long key over many values is shown many times."""
    spend(len(node) / 2)
    total = 0
    for key, child in node.items():
        total += (
            length_of_paths(child, prefix + len(key) + 1) if isinstance(child, dict) and child else prefix + len(key)
        )
    return total


def task_forbids(task: Json, type_: str) -> bool:
    allow, deny = task.get("allow"), task.get("deny")
    return (allow is not None and not matches_any(allow, type_)) or (deny is not None and matches_any(deny, type_))


def notes_a_risk(notes: Any) -> bool:
    return notes is not False and not is_blank(notes) and _bare(str(notes)) not in _NO_RISK


def unknown_destination(inspection: Inspection, *, fetches: bool) -> list[Match]:
    """A fetch counts as sending only if its URL carries data."""
    for place in inspection.destinations:
        if not place.known and (not fetches or (place.kind == "url" and place.carries_data)):
            reason = f"The destination in {place.path} is in neither the person's request nor the known lists."
            return [Match(_DESTINATION, Level.L3, reason, "Use a destination that the person named.")]
    return []


@lru_cache(maxsize=1024)
def unnamed_field(part: str, field: str) -> Match:
    return Match(_UNNAMED_FIELD, Level.L3, f"No rule covers the change to {field_path([part, field])}.")
