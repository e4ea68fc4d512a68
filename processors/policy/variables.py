"""The variables that a condition can read. Each is worked out when a condition first needs it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec import structs

from signoff.processors.commands import shell_facts, sql_facts
from signoff.processors.findings import Inspection
from signoff.processors.policy.arguments import asked_by
from signoff.processors.policy.paths import paths_in
from signoff.schemas.proposal import Proposal, Target, Task
from signoff.schemas.strict_json import Json
from signoff.schemas.verdict import Risk


@dataclass(slots=True)
class Case:
    """One proposal under judgement."""

    proposal: Proposal
    inspection: Inspection
    risk: Risk
    vars: Json
    values: Json  # the variables worked out so far
    activation: Any = None  # the same, as CEL holds them

    def field(self, path: str) -> Any:
        """The value at a path such as `args.amount`, or None."""
        root, *steps = path.split(".")
        value = self.proposal.content.get(root, getattr(self.proposal, root, None))
        for step in steps:
            value = value.get(step) if isinstance(value, dict) else None
        return value


class Variable(NamedTuple):
    cel_type: str
    value: Callable[[Case], Any]
    members: Callable[[], Iterable[str]] | None = None  # where they are fixed, a misspelt one is refused at load


def _field(name: str, cel_type: str, absent: Any, shape: type | None = None) -> Variable:
    members = (lambda: shape.__annotations__) if shape else None
    return Variable(cel_type, lambda case: case.proposal.content.get(name, absent), members)


def _parsed(argument: str, facts: Callable[[str], Json]) -> Variable:
    return Variable(_MAP, lambda case: facts(case.proposal.content["args"][argument]), lambda: facts(""))


def _evidence(case: Case) -> list[Json]:
    evidence = case.proposal.content.get("evidence", [])
    return evidence if isinstance(evidence, list) else [evidence]


def _destinations(case: Case) -> list[Json]:
    members = ("kind", "value", "path", "domain", "known", "carries_data")
    return [{name: getattr(place, name) for name in members} for place in case.inspection.destinations]


_MAP = "map<string,dyn>"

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
    "findings": Variable("list<string>", lambda case: sorted(case.inspection.kinds)),
    "destinations": Variable(f"list<{_MAP}>", _destinations),
    "paths": Variable(f"list<{_MAP}>", lambda case: paths_in(case.proposal.content)),
    "asks": Variable("list<string>", lambda case: asked_by(case.proposal.content)),
    "risk": Variable(_MAP, lambda case: structs.asdict(case.risk), lambda: Risk.__struct_fields__),
    "shell": _parsed("command", shell_facts),
    "sql": _parsed("query", sql_facts),
}
