"""The name of one call, as a grant covers it: its program, with its subcommands or its script."""

import re
from collections.abc import Callable
from itertools import pairwise

from signoff.processors.command_analysis.program import Arguments, Program
from signoff.processors.command_analysis.readers import Reading
from signoff.processors.command_analysis.syntax import Call, Word

_SUBCOMMAND = re.compile(r"[a-zA-Z][\w:-]*")
_PLAIN = re.compile(r"[\w./:@%+,=~-]*")
_SCRIPT = re.compile(r".+\.(?:[cm]?[jt]sx?|py|rb|pl|php|lua|jl|[Rr]|exs|kts|groovy|(?:ba|z)?sh|ps1|sql)")
_EVALUATES = re.compile(r"-[ceE]|--?(?i:eval|exec|execute|(?:encoded)?command|code|expr|expression)(?:=.*)?|eval|exec")
_NAMED_BY_OPERAND = ("package_script", "package_shorthand", "go_run")


def subcommands(given: list[Word]) -> list[str]:
    """Where no table says, any plain words that come first among the operands may be subcommands."""
    found = []
    for before, text in pairwise(["", *(word.text for word in given)]):
        if text.startswith("-") or text.isdigit():
            continue
        if "$" in text or _SUBCOMMAND.fullmatch(text):
            found.append(text)
        elif not before.startswith("-") or "=" in before:  # otherwise it may be an option's value
            break
    return found


def operands_of_unknown(given: list[Word], whole_path: Callable[[Word], str]) -> list[str]:
    """The first may be a script, whatever it is called. So may a later one that is named like a script."""
    place = next((n for n, word in enumerate(given) if not word.text.startswith("-") and not word.text.isdigit()), None)
    if place is None:
        return []
    first, rest = given[place], given[place + 1 :]
    is_path = not _SUBCOMMAND.fullmatch(first.text) and "://" not in first.text
    scripts = [whole_path(word) for word in rest if _SCRIPT.fullmatch(word.text)]
    return [whole_path(first) if is_path else first.text, *subcommands(rest), *scripts]


def may_hold_code(call: Call) -> bool:
    """A program that we do not know may be an interpreter, so its arguments must be plain words."""
    return call.stdin is not None or not all(
        word.literal and _PLAIN.fullmatch(word.text) and not _EVALUATES.fullmatch(word.text) for word in call.words
    )


def is_given_code(program: Program, arguments: Arguments) -> bool:
    """Other interpreters' inline code is found where it is read, or else is unknown."""
    is_hidden = program.subcommands is not None and any(not word.literal for word in arguments.operands[:1])
    return is_hidden or (program.reader == "perl" and arguments.has("-e"))


def names_of(
    name: str, program: Program, arguments: Arguments, reading: Reading, whole_path: Callable[[Word], str]
) -> list[str]:
    operands = arguments.operands
    if program.subcommands is not None and operands:  # the subcommand names it, and any folder that it is run in
        return [f"{name} in {whole_path(folder)}" for folder in reading.ran]
    scripts = [word.text if reading.modules else whole_path(word) for word in reading.ran + reading.tools]
    name = " ".join([name, *(["-m"] if reading.modules else []), *scripts])
    if program.reader == "tasks":
        return [f"{name} {word.text}" for word in operands if "=" not in word.text] or [name]
    if program.verbs:
        return [" ".join([name, *subcommands(operands)])]
    is_module = program.reader in ("python", "launcher") and arguments.has("-m") and not reading.calls
    if (program.reader in _NAMED_BY_OPERAND or is_module) and operands and not scripts:
        name += f" -m {operands[0].text}" if is_module else f" {operands[0].text}"
    is_subcommand = any(_SUBCOMMAND.fullmatch(word.text) for word in reading.ran)  # as in `tsx watch a.ts`
    later = [whole_path(word) for word in reading.handed if is_subcommand and _SCRIPT.fullmatch(word.text)]
    return [" ".join([name, *subcommands(reading.handed), *later])]
