"""The like of an action: what a grant for it would cover, as a key to compare and in words for a person."""

import hashlib
import posixpath
import re
from collections.abc import Container

from signoff.processors.command_analysis import sql_facts
from signoff.processors.command_analysis.shell import programs_in
from signoff.processors.command_analysis.workspace import workspace_of
from signoff.processors.findings import MASK
from signoff.processors.policy.amounts import amounts_by_field, is_negative, money_units
from signoff.processors.policy.arguments import fields_in
from signoff.processors.policy.paths import paths_in
from signoff.processors.policy.remembering import task_of
from signoff.processors.policy.variables import QUERY_NAMES, Case
from signoff.processors.work_limit import Allowance, Exhausted
from signoff.schemas import strict_json
from signoff.schemas.memory import Like
from signoff.schemas.verdict import Terms

MAX_WORDS = 1000  # characters; what takes more to say is not offered
_CODE_NAMES = re.compile(r"(?i)cmd|code|commands?|expression|function|javascript|js|python|script")
_MAY_LEAVE = re.compile(rb"[/\\~$%]|\.\.|[^\0-\x7f]")  # without any of these, no path is outside the project
# The fields that must stay equal: a unit, a place that is no address, or the name of what is run.
_SETTING = re.compile(
    r"(?i).*currency.*|asset|coin|unit"
    r"|account|(?:bucket|channel|chat|env|environment|host|queue|repo|repository|room)(?:_?(?:id|name))?s?"
    r"|cmd|commands?|function|script"
)


def like_of(case: Case, holders: list[str], terms: Terms) -> Like | None:
    """`holders` are the rules that hold it. None if nothing is like it, since it cannot be read in full."""
    if any(finding.kind == "secret" for finding in case.inspection.findings):
        return None
    if MASK.encode() in case.proposal.canonical:
        return None
    try:
        with Allowance():  # of its own, so that an offer never changes a verdict
            return _like(case, holders, terms)
    except Exhausted:
        return None


def _like(case: Case, holders: list[str], terms: Terms) -> Like | None:
    proposal, content = case.proposal, case.proposal.content
    programs, amounts = _programs(case), amounts_by_field(content)
    if programs is None or not all(amount.is_sure for amount in amounts.values()):
        return None
    places = sorted({place.value for place in case.inspection.destinations})
    # A command or a file only mentions its addresses, so one that mentions fewer goes nowhere else.
    mentions = bool(programs) or proposal.type.startswith("code.")
    settings = _settings(case, amounts, is_command=bool(programs))
    equal = [proposal.agent, task_of(proposal), proposal.type, [] if mentions else places, settings]
    equal += [list(terms.approvers), terms.requester, case.field("task.requested_by")]
    parts = [f"rule {rule}" for rule in holders] + [f"program {program}" for program in programs]
    parts += [f"address {place}" for place in places if mentions]
    folders = [] if programs else _folders_outside(case)
    parts += [f"folder {folder}" for folder in folders]

    clauses = []
    if programs:
        clauses.append(f"runs only {_listed(programs)}, with any further arguments, and commands that only read")
    if not places:
        clauses.append("names no address")
    else:
        clauses.append(f"names no address but {_listed(places)}" if mentions else f"goes to {_listed(places)} alone")
    if folders:
        clauses.append(f"names files outside the project only in {_listed(folders)}")
    clauses += [f"has {name} `{value}`" for name, value in settings.items()]
    clauses += [f"has {path} of at most {amount.value:.15g}" for path, amount in amounts.items()]
    clauses.append(f"is held by no rule but {_listed(sorted(holders))}")
    words = f"Any {proposal.type} by {proposal.agent} in this task that {'; '.join(clauses[:-1])}; and {clauses[-1]}."
    if len(words) > MAX_WORDS:
        return None
    key = hashlib.sha256(strict_json.canonical(equal)).hexdigest()
    return Like(key, {path: amount.value for path, amount in amounts.items()}, words, tuple(sorted(parts)))


def _programs(case: Case) -> list[str] | None:
    """Those of its command, if it has one. None if it carries inline code, which a statement of SQL is too."""
    args = case.proposal.content.get("args", {})
    for path, name, value in fields_in(case.proposal.content):
        if path == "args.command":
            continue
        is_word = isinstance(value, int | float | None) or (isinstance(value, str) and re.fullmatch(r"[\w-]*", value))
        if not is_word and (_CODE_NAMES.fullmatch(name) or (name in QUERY_NAMES and _is_sql(case, name, value))):
            return None
    if "command" not in args:
        return []
    return programs_in(args["command"], workspace_of(case.proposal)) if isinstance(args["command"], str) else None


def _folders_outside(case: Case) -> list[str]:
    if not _MAY_LEAVE.search(case.proposal.canonical):
        return []
    files = paths_in(case.proposal.content, workspace_of(case.proposal))
    return sorted({posixpath.dirname(file["path"]) for file in files if not (file["inside"] or file["is_url"])})


def _is_sql(case: Case, name: str, value: object) -> bool:
    """A `query` may be words to search for."""
    may_be_words = name == "query" and case.proposal.type != "sql.run"
    return not (may_be_words and isinstance(value, str)) or sql_facts(str(value))["parsed"]


def _settings(case: Case, amounts: Container[str], *, is_command: bool) -> dict[str, str]:
    """What else says where it acts, or what its amounts are counted in."""
    values: dict[str, set[str]] = {}
    for path, name, value in fields_in(case.proposal.content):
        is_amount = path in amounts or money_units(name[:64])
        if _SETTING.fullmatch(name[:64]) and path != "args.command":
            values.setdefault(path, set()).add(str(value))
        elif is_amount and isinstance(value, str) and (unit := re.sub(r"[\d\s.,'’+-]", "", value)):
            values.setdefault(f"{path} in", set()).add(unit)
        if is_amount and is_negative(value):  # amounts are compared by size
            values[f"as the sign of {path}"] = {"-"}
    found: dict[str, object] = {path: ", ".join(sorted(each)) for path, each in values.items()}
    found |= {path: case.field(path) for path in ("target.system", "target.object")}
    if is_command:  # a script's path, and what a build runs, depend on the project
        found["as its project"] = workspace_of(case.proposal).root or None
    return {name: str(value) for name, value in sorted(found.items()) if value is not None}


def _listed(names: list[str]) -> str:
    *others, last = (f"`{name}`" for name in names)
    return f"{', '.join(others)} and {last}" if others else last
