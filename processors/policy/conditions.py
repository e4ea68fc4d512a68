"""CEL conditions: checked when the policy loads, and never taken for true when they fail."""

import re
from collections.abc import Iterable

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_math, ext_optional, ext_strings

from signoff.processors.policy.variables import VARIABLES, Case
from signoff.schemas.documents import did_you_mean

# CEL keeps `type` for its own function, so our variable goes by another name of the same length.
_CEL_NAMES = {name: "Type" if name == "type" else name for name in VARIABLES}
_ENVIRONMENT = cel.NewEnv(
    variables={_CEL_NAMES[name]: cel.Type(variable.cel_type) for name, variable in VARIABLES.items()},
    extensions=[
        ext_bindings.ExtBindings(),
        ext_lists.ExtLists(),
        ext_math.ExtMath(),
        ext_optional.ExtOptional(),
        ext_strings.ExtStrings(),
    ],
)
_STRING = r"""(?:[rR](?:"{3}.*?"{3}|'{3}.*?'{3}|"[^"]*"|'[^']*')|(?P<quote>"{3}|'{3}|["'])(?:\\.|[^\\])*?(?P=quote))"""
_TOKEN = re.compile(
    rf"(?P<matches>matches\(\s*)?(?P<string>{_STRING})(?P<closed>\s*\))?|//[^\n]*|\.\??\s*(?!matches\()\w+"
    r"|(?P<name>\w++)(?!\s*\()(?:\.\??(?P<member>\w++)(?!\s*\())?|\w+",
    re.DOTALL,
)
_COMPILE_ERROR = re.compile(r"<input>:(\d+):(\d+): (.*)")
_UNDECLARED = re.compile(r"undeclared reference to '(\w+)")
_STATUS_CODES = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$")


class BadCondition(Exception):
    def __init__(self, cause: str, suggestion: str = "", near: str = "") -> None:
        self.cause, self.suggestion, self.near = cause, suggestion, near


class Undecidable(Exception):
    """The condition is neither true nor false of this proposal."""


class Condition:
    def __init__(self, source: str, var_names: Iterable[str]) -> None:
        tokens = list(_TOKEN.finditer(source))
        self._reads = frozenset(token["name"] for token in tokens if token["name"] in VARIABLES)
        self._expression = _compile(source)
        if self._expression.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
            raise BadCondition("a condition must be true or false", "Compare it with something.")
        for token in tokens:
            _check_member(token["name"], token["member"], var_names)
            if token["matches"] and token["closed"]:
                _check_regular_expression(token["string"])

    def holds(self, case: Case) -> bool:
        if case.activation is None or not case.values.keys() >= self._reads:
            _provide(self._reads, case)
        result = self._expression.eval(case.activation).value()
        if result is True or result is False:  # an error comes back as its message, which is truthy
            return result
        raise Undecidable(_in_plain_words(result))


def _provide(names: frozenset[str], case: Case) -> None:
    if b"\\u0000" in case.proposal.canonical:
        raise Undecidable("a string holds a NUL character")  # CEL would see only the text before it
    for name in names.difference(case.values):
        try:
            value = VARIABLES[name].value(case)
        except Exception:  # such as `shell` with no command: only a condition that gets as far as reading it fails
            value = None
        case.values[name] = case.values[_CEL_NAMES[name]] = value
    case.activation = _ENVIRONMENT.Activation(case.values)


def _in_plain_words(result: object) -> str:
    if not isinstance(result, str) or not _STATUS_CODES.match(result):
        return "the result is not true or false"
    message = re.sub(r"Key not found in map : (.*)", r"\1 is missing", _STATUS_CODES.sub("", result))
    return message.replace("No matching overloads found :", "a value has the wrong type for")[:120]


def _renamed(token: re.Match[str]) -> str:
    return "Type" + token[0][4:] if token["name"] == "type" else token[0]


def _compile(source: str) -> cel.Expression:
    try:
        return _ENVIRONMENT.compile(_TOKEN.sub(_renamed, source))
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
    raise BadCondition(located[3], "Conditions are CEL, such as: args.amount > 100 && !('card' in findings)", rest)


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
        raise BadCondition(_in_plain_words(result), "The syntax is RE2's.", near=literal)
