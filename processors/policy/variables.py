"""The variables that a condition can read. Each is worked out when a condition first needs it."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from msgspec import Struct, to_builtins

from signoff.processors.command_analysis import shell_facts, sql_facts
from signoff.processors.command_analysis.workspace import workspace_of
from signoff.processors.findings import Inspection
from signoff.processors.findings.destinations import MAX_DESTINATIONS
from signoff.processors.policy import edits
from signoff.processors.policy.arguments import asked_by, fields_in
from signoff.processors.policy.paths import paths_in
from signoff.processors.work_limit import spend
from signoff.schemas import strict_json
from signoff.schemas.memory import Memory
from signoff.schemas.numbers import may_hold_whole_float, with_plain_numbers
from signoff.schemas.proposal import Proposal, Target, Task
from signoff.schemas.strict_json import Json
from signoff.schemas.verdict import Risk


class Case(Struct, gc=False):  # it is in no cycle
    """One proposal under judgement."""

    proposal: Proposal
    inspection: Inspection
    risk: Risk | None
    vars: Json
    fault: str | None = None  # what kept the findings and the risk from being worked out
    memory: Memory | None = None  # of its task, if that has been read
    values: Json = {}  # the variables worked out so far
    activation: Any = None  # the same, as CEL holds them
    unread: tuple[tuple[str, str], ...] = ()  # those that could not be worked out, and why

    def field(self, path: str) -> Any:
        """The value at a path such as `args.amount`, or None."""
        root, *steps = path.split(".")
        value = self.proposal.content.get(root, getattr(self.proposal, root, None))
        for step in steps:
            value = value.get(step) if isinstance(value, dict) else None
        return value


class Unavailable(Exception):
    """A variable cannot be worked out in full."""


class NotRecalled(Exception):
    """The task's memory has not been read. The variable then has no value, so nothing that depends on it is decided."""


class Variable(NamedTuple):
    cel_type: str
    value: Callable[[Case], Any]
    members: Callable[[], Iterable[str]] | None = None  # where they are fixed, a misspelt one is refused at load


def _field(name: str, cel_type: str, absent: Any, shape: type | None = None) -> Variable:
    def value(case: Case) -> Any:
        proposal = case.proposal
        given = proposal.content.get(name, absent)
        if given is absent or not may_hold_whole_float(proposal.canonical):
            return given
        spend(proposal.canonical.count(b",") / 2)
        return with_plain_numbers(given)

    return Variable(cel_type, value, (lambda: shape.__annotations__) if shape else None)


def _parsed(names: tuple[str, ...], facts: Callable[[str, Case], Json], members: Callable[[], Json]) -> Variable:
    def value(case: Case) -> Json | None:
        args = case.proposal.content.get("args", {})
        text = next((args[name] for name in names if name in args), None)
        # Only a condition that gets as far as reading it fails.
        return facts(text, case) if isinstance(text, str) else None

    return Variable(_MAP, value, members)


def _inspected(cel_type: str, value: Callable[[Case], Any], members: Iterable[str] = ()) -> Variable:
    def unless_it_failed(case: Case) -> Any:
        if case.fault:
            raise Unavailable(case.fault)
        return value(case)

    return Variable(cel_type, unless_it_failed, (lambda: members) if members else None)


def _evidence(case: Case) -> list[Json]:
    evidence = case.proposal.content.get("evidence", [])
    return evidence if isinstance(evidence, list) else [evidence]


def _destinations(case: Case) -> list[Json]:
    if len(case.inspection.destinations) > MAX_DESTINATIONS:
        raise Unavailable(f"it names more than {MAX_DESTINATIONS:,} destinations")
    spend(4 * len(case.inspection.destinations))
    members = ("kind", "value", "path", "domain", "known", "carries_data")
    return [{name: getattr(place, name) for name in members} for place in case.inspection.destinations]


def _paths(case: Case) -> list[Json]:
    return case.values.get("paths") or paths_in(case.proposal.content, workspace_of(case.proposal))


def _edit(case: Case) -> Json:
    return edits.edit_facts(case.proposal.content, [file["path"] for file in _paths(case)])


def _memory(case: Case) -> Memory:
    if case.memory is None:
        raise NotRecalled
    return case.memory


def _earlier(case: Case) -> list[Json | None]:
    """A null stands for those that did not fit. A condition fails on it, unless the others settle the answer."""
    memory = _memory(case)
    spend(sum(5 + len(each.details) / 20 for each in memory.earlier))
    actions: list[Json | None] = [
        {"target": {}, "args": {}}
        | with_plain_numbers(strict_json.loads(each.details.encode()))
        | {"id": each.id, "type": each.type, "status": each.status}
        for each in memory.earlier
    ]
    if memory.is_partial:
        case.unread = (*case.unread, ("earlier", "the task has taken more actions than are remembered"))
        actions.append(None)
    return actions


_MAP = "map<string,dyn>"
QUERY_NAMES = ("query", "sql", "statement", "sql_query", "sqlQuery", "sql_statement", "stmt")

VARIABLES = {
    "type": Variable("string", lambda case: case.proposal.type),
    "agent": Variable("string", lambda case: case.proposal.agent),
    "labels": Variable(_MAP, lambda case: case.proposal.labels),
    "target": _field("target", "dyn", {}, Target),
    "args": _field("args", _MAP, {}),
    "diff": _field("diff", _MAP, {}),
    "task": _field("task", _MAP, {}, Task),
    "evidence": Variable("list<dyn>", _evidence),
    "data_used": _field("data_used", "dyn", ""),
    "expected_result": _field("expected_result", "dyn", ""),
    "risk_notes": _field("risk_notes", "dyn", ""),
    "reversible": _field("reversible", "dyn", None),
    "vars": Variable(_MAP, lambda case: case.vars),
    "marks": Variable("list<string>", lambda case: [mark.name for mark in _memory(case).marks]),
    "earlier": Variable("list<dyn>", _earlier),
    "findings": _inspected("list<string>", lambda case: sorted(case.inspection.kinds)),
    "destinations": _inspected(f"list<{_MAP}>", _destinations),
    "paths": Variable(f"list<{_MAP}>", _paths),
    "edit": Variable(_MAP, _edit, lambda: edits.MEMBERS),
    "asks": Variable("list<string>", lambda case: asked_by(case.proposal.content)),
    "field_names": Variable(
        "list<string>", lambda case: sorted({name for _, name, _ in fields_in(case.proposal.content)})
    ),
    "risk": _inspected(_MAP, lambda case: to_builtins(case.risk), Risk.__struct_fields__),
    "shell": _parsed(
        ("command",), lambda text, case: shell_facts(text, workspace_of(case.proposal)), lambda: shell_facts("")
    ),
    "sql": _parsed(QUERY_NAMES, lambda text, _: sql_facts(text), lambda: sql_facts("")),
}
