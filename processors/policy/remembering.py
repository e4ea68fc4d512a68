"""How a task's memory grows. The gate, a backtest and a policy's tests all keep it this way."""

from collections.abc import Iterable
from typing import Any

from signoff.schemas import strict_json
from signoff.schemas.memory import Earlier, Mark, Memory
from signoff.schemas.proposal import Proposal
from signoff.schemas.verdict import Level, Verdict

MAX_EARLIER = 100
TASKLESS_MS = 10 * 60 * 1000  # how long the actions of an agent that name no task share a mark
_MAX_DETAILS = 1024  # bytes
_LONGEST_VALUE = 200


def task_of(proposal: Proposal) -> str | None:
    """The number 7 and the text "7" name one task, and blank text names none."""
    given = proposal.content.get("task", {}).get("id")
    return None if given is None or not str(given).strip() else str(given)


def earlier_of(action_id: str, stored: Proposal, status: str) -> Earlier:
    """A value that does not fit is left out, since a part of one could pass for another value."""
    target, args = stored.content.get("target", {}), stored.content.get("args", {})
    details: dict[str, Any] = {"target": target if _size(target) <= _MAX_DETAILS / 2 else {}, "args": {}}
    room = _MAX_DETAILS - _size(details)
    for size, name in sorted((_size({name: value}), name) for name, value in args.items()):
        if size > min(room, _LONGEST_VALUE):
            break
        details["args"][name], room = args[name], room - size
    return Earlier(action_id, stored.type, status, strict_json.canonical(details).decode())


def _size(value: Any) -> int:
    return len(strict_json.canonical(value))


def remembered(memory: Memory, marks: Iterable[Mark] = (), earlier: Earlier | None = None) -> Memory:
    """A mark keeps its first cause. A second note of an action takes the place of the first."""
    by_name = {mark.name: mark for mark in memory.marks}
    for mark in marks:
        by_name.setdefault(mark.name, mark)
    actions = memory.earlier
    if earlier:
        actions = tuple(({each.id: each for each in actions} | {earlier.id: earlier}).values())
    return Memory(tuple(by_name.values()), actions[-MAX_EARLIER:], memory.is_partial or len(actions) > MAX_EARLIER)


def after_running(memory: Memory, verdict: Verdict, action_id: str, at: int = 0, status: str = "executed") -> Memory:
    """For playing a task away from the gate. What is forbidden never runs, and leaves no trace."""
    if verdict.level is Level.FORBIDDEN:
        return memory
    marks = [Mark(name, action_id, verdict.proposal.type, at) for name in verdict.marks]
    return remembered(memory, marks, earlier_of(action_id, verdict.proposal, status) if verdict.is_remembered else None)
