"""Interpreters and task runners, which run the project's own code."""

import posixpath
import re
import sys
from itertools import takewhile

from signoff.processors.command_analysis import paths
from signoff.processors.command_analysis.effects import Effect
from signoff.processors.command_analysis.program import Arguments, Program, programs, read_arguments
from signoff.processors.command_analysis.readers.reading import Reading, setting, unless
from signoff.processors.command_analysis.syntax import Call, Word

_TOOL_MODULES = ("unittest", "doctest", "venv", "py_compile", "compileall")
_PROFILER = Program(takes="-s -o", switches="-m", options_first=True)
_SCRIPT = re.compile(r".*\.(?:py|[cm]?[jt]sx?|sh|rb|php|pl|go|exs|R|jar|java|dart|lua)")
_TASK = re.compile(r"\w[\w-]*:[\w:-]+|(?:dev|start|serve|preview|check|format|fmt|type|lint|test|build|e2e|gen)[\w-]*")
# One substitution, with nothing that Perl would evaluate.
_PERL_SUBSTITUTION = re.compile(
    r"(?!.*(?:\(\*|\(\?\??\{|@|\$(?!\d|[/|#])))s([/|#])(?:(?:(?!\1)[^\\]|\\.)*+\1){2}[gimsx]*;?"
)


def own_script(script: Word, given: list[Word]) -> Reading:
    """A script is the project's if it lies inside, but its name may say that it does more than build."""
    names = [posixpath.basename(script.text), *(word.text for word in given if re.fullmatch(r"[\w:-]+", word.text))]
    reading = unless(script.literal)
    reading.effects |= {Effect.RUNS} | paths.announced_by(names)
    reading.ran, reading.handed = [script], given
    return reading


def interpreter(arguments: Arguments, call: Call) -> Reading:
    """Without a file it runs its input, which cannot be seen."""
    if not arguments.operands or arguments.operands[0].text == "-":
        return Reading({Effect.UNKNOWN})
    script, *given = arguments.operands
    if paths.holds_tools(posixpath.dirname(script.text)):  # `node node_modules/.bin/jest` is jest
        return Reading({Effect.RUNS}, calls=[Call(arguments.operands, call.stdin)])
    is_remote = ":" in script.text or "@" in script.text or script.text == "inspect"
    reading = unless(False) if is_remote else own_script(script, given)
    reading.ran += arguments.values("-I")
    return reading


def node(arguments: Arguments, call: Call) -> Reading:
    return (
        Reading({Effect.RUNS}, ran=arguments.operands[:1]) if arguments.has("--test") else interpreter(arguments, call)
    )


def java(arguments: Arguments, call: Call) -> Reading:
    reading = interpreter(arguments, call)
    folders = arguments.values("-cp -classpath")
    reading.ran += [word._replace(text=part) for word in folders for part in word.text.split(":")]
    return reading


def perl(arguments: Arguments, call: Call) -> Reading:
    """Its two-argument `open` would run a file name that ends in a pipe."""
    if not (scripts := arguments.values("-e")):
        return interpreter(arguments, call) if not arguments.has("-i -p") else unless(False)
    are_files = all(re.fullmatch(r"[\w./*][\w./*-]*", word.text) for word in arguments.operands)
    is_plain = all(word.literal and _PERL_SUBSTITUTION.fullmatch(word.text) for word in scripts)
    reading = unless(are_files and is_plain and len(scripts) == 1)
    reading.effects.add(Effect.RUNS)
    reading.changed = arguments.operands if arguments.has("-i") else []
    return reading


def python(arguments: Arguments, call: Call) -> Reading:
    first, *given = arguments.operands or [Word("-")]
    if arguments.has("-V"):
        return Reading()
    if arguments.has("-m"):
        return _module(first, given) if not arguments.has("-c") else unless(False)
    if code := first if arguments.has("-c") else call.stdin if first.text == "-" else None:
        return Reading({Effect.RUNS}, python=[code.text]) if code.literal else unless(False)
    reading = interpreter(arguments, call)
    reading.language = "python"
    return reading


def _module(module: Word, given: list[Word]) -> Reading:
    root = module.text.partition(".")[0]
    if root in programs():  # `-m pytest` is pytest, though a file of that name in the project would be run in its place
        return Reading({Effect.BUILDS}, calls=[Call([module._replace(text=root), *given])])
    if module.text == "json.tool":
        return Reading({Effect.RUNS}, changed=[word for word in given if not word.text.startswith("-")][1:])
    if root in _TOOL_MODULES:
        clears = root == "venv" and any(word.text.startswith("--cl") for word in given)
        return Reading({Effect.DESTROYS if clears else Effect.RUNS}, changed=given if root == "venv" else [])
    if root in ("cProfile", "profile"):
        return _profiled(given)
    if root in sys.stdlib_module_names:
        return unless(False)
    reading = own_script(module, given)
    reading.modules = [root]
    return reading


def _profiled(given: list[Word]) -> Reading:
    arguments = read_arguments(_PROFILER, given)
    script = [Word("-m")] * arguments.has("-m") + arguments.operands
    reading = unless(not arguments.unsure and all(option in ("-s", "-o", "-m") for option, _ in arguments.options))
    reading.calls, reading.changed = [Call([Word("python"), *script])], arguments.values("-o")
    return reading


def source(arguments: Arguments, call: Call) -> Reading:
    if arguments.operands and arguments.operands[0].literal and paths.activates_tools(arguments.operands[0].text):
        return Reading({Effect.RUNS})
    if arguments.operands and arguments.operands[0].literal and arguments.operands[0].text.endswith("/bin/activate"):
        return Reading({Effect.RUNS}, tools=arguments.operands[:1], language="shell")
    reading = interpreter(arguments, call)
    reading.language = "shell"
    return reading


def launcher(arguments: Arguments, call: Call) -> Reading:
    """`uv run` and its like take a script or a program. The project's own program goes by the project's name."""
    if not arguments.operands:
        return unless(False)
    first, *given = arguments.operands
    if arguments.has("-m"):
        return _module(first, given)
    if _SCRIPT.fullmatch(first.text) and first.text not in programs():
        reading = interpreter(arguments, call)
        reading.language = "python" if first.text.endswith(".py") else ""
    else:
        reading = Reading(launched=[Call(arguments.operands, call.stdin)])
    reading.ran += arguments.values("--directory --project")
    return reading


def tasks(arguments: Arguments, call: Call) -> Reading:
    """The targets of a Makefile and the scripts of a package are the project's code."""
    settings = [word for word in arguments.operands if "=" in word.text]
    reading = unless(all(word.literal for word in arguments.operands))
    for word in arguments.operands:
        reading.effects |= paths.announced_by([word.text]) if word not in settings else set()
    reading.assigned = list(map(setting, settings))
    reading.ran = arguments.values("-C --directory -f --file --makefile")
    return reading


def package_script(arguments: Arguments, call: Call) -> Reading:
    """Yarn, pnpm and Bun run a file or an installed program of that name, if the package has no such script."""
    if not arguments.operands:
        return Reading()
    name = arguments.operands[0].text
    if _SCRIPT.fullmatch(name) or "/" in name:
        return interpreter(arguments, call)
    own = list(takewhile(lambda word: word.text != "--", arguments.operands))
    is_program = name in programs() and not _TASK.fullmatch(name)
    return Reading(paths.announced_by([name]), calls=[Call(own)] if is_program else [], handed=arguments.operands[1:])


def package_shorthand(arguments: Arguments, call: Call) -> Reading:
    """`pnpm dev` and `yarn tsc`. Any other word may be a command of the package manager itself."""
    if arguments.operands and _TASK.fullmatch(arguments.operands[0].text):
        return Reading({Effect.RUNS} | paths.announced_by([arguments.operands[0].text]), handed=arguments.operands[1:])
    reading = launcher(arguments, call)
    reading.effects.add(Effect.RUNS)
    return reading


def in_package(arguments: Arguments, call: Call) -> Reading:
    """`yarn workspace web test` is `yarn test` there."""
    return Reading(calls=[Call([Word("yarn"), *arguments.operands[1:]])])


def packages(arguments: Arguments, call: Call) -> Reading:
    return Reading(ran=arguments.values("-C --dir --prefix --cwd"))


def own_program(arguments: Arguments, call: Call) -> Reading:
    """`cargo run` and its like build the project's program and run it."""
    names = [word.text for word in call.words if re.fullmatch(r"[\w:-]+", word.text)]
    return Reading(
        {Effect.RUNS} | paths.announced_by(names), ran=arguments.values("--manifest-path --project"), handed=call.words
    )


def go_run(arguments: Arguments, call: Call) -> Reading:
    """A package that is not named by its path is downloaded."""
    first = arguments.operands[0].text if arguments.operands else ""
    return interpreter(arguments, call) if first.startswith((".", "/")) or first.endswith(".go") else unless(False)


def own_package(arguments: Arguments, call: Call) -> Reading:
    """To install the project as a tool is to build it. To install any other changes the machine."""
    is_own = arguments.operands and all(word.literal and word.text.startswith(".") for word in arguments.operands)
    return Reading({Effect.RUNS}, ran=arguments.operands) if is_own else Reading({Effect.OUTSIDE})
