"""Which halts bear on an action."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from signoff.schemas.control_records import Halt, Rejection, Scope


def covers(scope: Scope, agent: str, action_type: str, connector: str | None) -> bool:
    subject = {"agent": agent, "type": action_type, "connector": connector or ""}.get(scope.kind)
    return subject is None or fnmatchcase(subject, scope.name)


def blocking_halt(
    halts: Iterable[Halt], agent: str, action_type: str, connector: str | None, cleared_at: int
) -> Halt | Rejection | None:
    """The operator's refusal of a cleared action, or else the halt that holds it."""
    holding = None
    for halt in halts:
        if covers(halt.scope, agent, action_type, connector):
            if halt.rejection and cleared_at <= halt.rejection.at:
                return halt.rejection
            if halt.active:
                holding = halt
    return holding
