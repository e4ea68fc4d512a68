"""CEL conditions: checked when the policy loads, and never taken for true when they fail."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from traceback import walk_tb
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_math, ext_optional, ext_strings

from signoff.processors.policy import arithmetic, regexes
from signoff.processors.policy.variables import VARIABLES, Case, NotRecalled, Unavailable
from signoff.processors.work_limit import Allowance, Exhausted, refusals, spend
from signoff.schemas.yaml_loader import did_you_mean

# CEL keeps `type` for its own function, so our variable goes by another name of the same length.
_CEL_NAMES = {name: "Type" if name == "type" else name for name in VARIABLES}
_DECLARED = {_CEL_NAMES[name]: cel.Type(variable.cel_type) for name, variable in VARIABLES.items()}
_EXTENSIONS = (
    ext_bindings.ExtBindings,
    ext_lists.ExtLists,
    ext_math.ExtMath,
    ext_optional.ExtOptional,
    ext_strings.ExtStrings,
)
_CHECKER = cel.NewEnv(
    config=arithmetic.CHECKER_CONFIG,
    variables=_DECLARED,
    extensions=[extension() for extension in _EXTENSIONS],
    functions=[*arithmetic.DECLARATIONS, regexes.FUNCTION, regexes.COUNT],
)
_EVALUATOR = cel.NewEnv(
    variables=_DECLARED,
    extensions=[extension() for extension in _EXTENSIONS],
    functions=[*arithmetic.IMPLEMENTATIONS, regexes.FUNCTION, regexes.COUNT],
)
_STRING = r"""(?:[rR](?:"{3}.*?"{3}|'{3}.*?'{3}|"[^"]*"|'[^']*')|(?P<quote>"{3}|'{3}|["'])(?:\\.|[^\\])*?(?P=quote))"""
_TOKEN = re.compile(
    rf"(?P<matches>matches\(\s*)?(?P<string>{_STRING})(?P<closed>\s*\))?|//[^\n]*|\.\??\s*(?!matches\()\w+"
    r"|(?P<name>\w++)(?!\s*\()(?:\.\??(?P<member>\w++)(?!\s*\())?|\w+",
    re.DOTALL,
)
_LEADING_DOT = re.compile(r"(?:^|[(\[{,:?!<>=&|+*/%-]|\bin\s)\s*\.\s*([a-zA-Z_]\w*)")
# CEL's work on these grows with the square of a list's length. These are the steps for each pair of its members.
_QUADRATIC = {
    r"\.(?:map|filter|sortBy)\(": 1 / 70,
    r"\.distinct\(": 1 / 15,
    r"(?s)\.(?:all|exists|exists_one|map|filter)\(.*\bin\s+(?:args|diff|task)[.\[]": 1 / 140,
}
_SMALL = 512  # bytes of proposal, too few to hold a list that counts
_BATCH_STEPS = 10_000  # a batch that needs more gives up, and its conditions are evaluated one by one
_BACKSLASH = ord("\\")  # bytes are searched for a number several times sooner than for bytes
_CONTAINERS = (dict, list)
_COMPILE_ERROR = re.compile(r"<input>:(\d+):(\d+): (.*)")
_UNDECLARED = re.compile(r"undeclared reference to '(\w+)")
_STATUS_CODES = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$")


class BadCondition(Exception):
    def __init__(self, cause: str, suggestion: str = "", near: str = "") -> None:
        self.cause, self.suggestion, self.near = cause, suggestion, near


class Undecidable(Exception):
    """The condition is neither true nor false of this proposal. The message quotes nothing of the proposal."""

    def __init__(self, cause: str, *, cut_short: bool = False) -> None:
        super().__init__(cause)
        self.cut_short = cut_short  # by a bound or a fault of ours, and not by a missing or mistyped value


class Condition:
    def __init__(self, source: str, var_names: Iterable[str]) -> None:
        tokens = list(_TOKEN.finditer(source))
        self._source = source
        self._reads = sorted({token["name"] for token in tokens if token["name"] in VARIABLES})
        self.recalls = {"marks", "earlier"}.intersection(self._reads)
        self.texts = {token["string"].lstrip("rR").strip("'\"") for token in tokens if token["string"]}
        self.vars = {token["member"] for token in tokens if token["name"] == "vars"}
        if None in self.vars:  # as in `vars['my-team']`
            self.vars |= {token["string"][1:-1] for token in tokens if token["string"]}
        bare = re.sub(_STRING, "''", source, flags=re.DOTALL)
        self.dotted_names = _LEADING_DOT.findall(re.sub(r"//[^\n]*", "", bare))  # `_reads` misses these
        self._steps_per_pair = sum(steps * len(re.findall(form, bare)) for form, steps in _QUADRATIC.items())
        self._is_metered = "matches" in source or self._steps_per_pair > 0
        self._expression = _compile(source)
        if self._expression.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
            raise BadCondition("a condition must be true or false", "Compare it with something.")
        for token in tokens:
            _check_member(token["name"], token["member"], var_names)
            if token["matches"] and token["closed"]:
                _check_regular_expression(token["string"])

    def holds(self, case: Case) -> bool:
        _provide(self._reads, case)
        if case.activation is None:
            case.activation = _EVALUATOR.Activation(case.values)
        try:
            before = refusals()
            if self._is_metered:
                self._pay(case)
            result = self._expression.eval(case.activation).value()
            if refusals() > before:
                raise Exhausted
        except Exception as error:
            raise Undecidable(cause_of(error), cut_short=True) from None
        if result is True or result is False:  # an error comes back as its message, which is truthy
            return result
        for name, cause in case.unread:
            if name in self._reads:
                raise Undecidable(cause, cut_short=True)
        cause = _in_plain_words(result, self._source)
        raise Undecidable(cause, cut_short=cause == "integer overflow")

    def _pay(self, case: Case) -> None:
        spend(10)
        if self._steps_per_pair and len(case.proposal.canonical) > _SMALL:
            longest = max((_longest(case.values.get(name)) for name in self._reads), default=0)
            spend(self._steps_per_pair * longest**2)


class Batch:
    """Conditions that are evaluated as one list, since a call into CEL costs more than most conditions do."""

    def __init__(self, conditions: Sequence[Condition]) -> None:
        self._reads = list(dict.fromkeys(name for each in conditions for name in each._reads))
        self._metered = [each for each in conditions if each._is_metered]
        self._expression = _as_list(tuple(each._source for each in conditions)) if conditions else None

    def answers(self, case: Case) -> list[Any] | None:
        """The value of each condition. None if any fails: only `Condition.holds` can tell which, and why."""
        if self._expression is None:
            return None
        try:
            _provide(self._reads, case)
            if not self._metered:
                return _list_from(self._expression, case)
            with Allowance(_BATCH_STEPS) as trial:  # so that the work of a batch that fails is not charged twice
                for condition in self._metered:
                    condition._pay(case)
                answers = _list_from(self._expression, case)
            if answers is None or trial.refusals:
                return None
            spend(_BATCH_STEPS - trial.left)
        except Exception:
            return None
        return answers


@lru_cache(maxsize=256)  # many plans have the same conditions
def _as_list(sources: tuple[str, ...]) -> cel.Expression | None:
    try:
        return _compile("[" + ",".join(f"({source}\n)" for source in sources) + "]")
    except BadCondition:  # together they pass one of CEL's limits on size
        return None


def _list_from(expression: cel.Expression, case: Case) -> list[Any] | None:
    result = expression.eval(None, case.values, None, cel.Arena()).plain_value()  # keywords and defaults are slower
    return result if isinstance(result, list) else None


def _longest(node: object) -> int:
    """The length of the longest list or map in it."""
    if not isinstance(node, _CONTAINERS):
        return 0
    spend(len(node) / 3)
    longest = len(node)
    for child in node.values() if isinstance(node, dict) else node:
        if child and isinstance(child, _CONTAINERS):
            longest = max(longest, _longest(child))
    return longest


def cause_of(error: Exception) -> str:
    """An exception's own message may quote the proposal, so this gives its type and place."""
    if isinstance(error, Exhausted):
        return "it takes more work than one proposal is allowed"
    if isinstance(error, Unavailable):
        return str(error)
    if "Iteration budget exceeded" in str(error):
        return "its loops take more than 10,000 turns"
    *_, (frame, line) = walk_tb(error.__traceback__)
    return f"{type(error).__name__} in {frame.f_globals['__name__']}, line {line}"


def _provide(names: list[str], case: Case) -> None:
    values, canonical = case.values, case.proposal.canonical
    if not values and _BACKSLASH in canonical and b"\\u0000" in canonical.replace(b"\\\\", b""):
        raise Undecidable("a string holds a NUL character", cut_short=True)  # CEL would see only the text before it
    for name in names:
        if name not in values:
            try:
                value = VARIABLES[name].value(case)
            except NotRecalled:
                continue
            except Exception as error:  # a condition that gets as far as reading it fails
                value, case.unread = None, (*case.unread, (name, cause_of(error)))
            values[name] = values[_CEL_NAMES[name]] = value
            case.activation = None


def _in_plain_words(result: object, source: str) -> str:
    """What follows a colon in CEL's message is a value, which is shown only if the condition itself has it."""
    if not isinstance(result, str) or not _STATUS_CODES.match(result):
        return "the result is not true or false"
    cause, _, detail = (part.strip() for part in _STATUS_CODES.sub("", result).partition(":"))
    if cause == "No matching overloads found":
        return f"a value has the wrong type for {detail.replace('div(', '_/_(').replace(regexes.NAME, 'matches')}"[:120]
    if cause == "Key not found in map":
        return f"{detail[:100]} is missing" if detail.strip('"') in source else "a key is missing"
    return re.split("[\"']", cause)[0][:120]


def _renamed(token: re.Match[str]) -> str:
    if token["matches"] or (token[0] == "matches" and token.string.startswith("(", token.end())):
        return regexes.NAME + token[0][len(regexes.NAME) :]
    return "Type" + token[0][4:] if token["name"] == "type" else token[0]


def _compile(source: str) -> cel.Expression:
    try:
        checked = _CHECKER.compile(_TOKEN.sub(_renamed, source))
        return _EVALUATOR.deserialize(arithmetic.with_true_division(checked.serialize()))
    except RuntimeError as error:
        located = _COMPILE_ERROR.search(str(error))
        if not located:
            raise BadCondition(_STATUS_CODES.sub("", str(error))[:200]) from None
    if undeclared := _UNDECLARED.match(located[3]):
        name = undeclared[1]
        if re.search(rf"\b{name}\s*\(", source):
            raise BadCondition(f"CEL has no function `{name}`", near=name)
        advice = f"{did_you_mean(name, VARIABLES)} An argument is `args.{name}`, and text goes in quotes."
        raise BadCondition(f"there is no variable `{name}`", advice, near=name)
    rest = source.split("\n")[int(located[1]) - 1][int(located[2]) - 1 :]
    raise BadCondition(
        located[3].replace(regexes.NAME, "matches"),
        "Conditions are CEL, such as: args.amount > 100 && !('card' in findings)",
        rest,
    )


def _check_member(name: str | None, member: str | None, var_names: Iterable[str]) -> None:
    if not member or name not in VARIABLES:
        return
    members = (lambda: var_names) if name == "vars" else VARIABLES[name].members
    if members and member not in members():
        suggestion = did_you_mean(member, members()) or "Define it under `vars`."
        raise BadCondition(f"`{name}` has no `{member}`", suggestion, near=f"{name}.{member}")


def _check_regular_expression(literal: str) -> None:
    result = _compile(f"''.matches({literal})").eval().value()
    if not isinstance(result, bool):
        raise BadCondition(_STATUS_CODES.sub("", result)[:120], "The syntax is RE2's.", near=literal)
