"""Programs that run another, or set the scene for the next."""

import re
from itertools import takewhile

from signoff.processors.command_analysis import paths
from signoff.processors.command_analysis.effects import Effect
from signoff.processors.command_analysis.program import Arguments
from signoff.processors.command_analysis.readers.programming import interpreter
from signoff.processors.command_analysis.readers.reading import Reading, setting, unless
from signoff.processors.command_analysis.syntax import Call, Word

_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_FIND_NAMES = ("-name", "-iname", "-path", "-ipath", "-wholename", "-iwholename")
_FIND_NARROWED = re.compile(r"(?<!! )(?<!-not )-i?name \S*\w\.?\w*(?: |$)")
# It deletes what has one name, and does nothing else.
_FIND_SWEEP = re.compile(
    r"(?P<start>[\w./][\w./-]*)(?: -type [fd])? -name (?P<name>[\w.*-]+)(?: -type [fd])?(?: -prune)?"
    r" (?:-delete|-exec rm(?: -[rf]+)? \{\} [+;])"
)
_FIND_WRITES = ("-fls", "-fprint", "-fprint0", "-fprintf")


def find(arguments: Arguments, call: Call) -> Reading:
    texts = [word.text for word in call.words]
    sweep = _FIND_SWEEP.fullmatch(" ".join(text.replace(" ", "?") for text in texts))
    if sweep and not arguments.unsure and paths.is_disposable(sweep["name"]):
        return Reading({Effect.DESTROYS}, deleted=[Word(f"{sweep['start']}/{sweep['name']}")])
    reading, rest = unless(not arguments.unsure), iter(call.words)
    reading.listed = [*takewhile(lambda word: not re.match(r"-\w\w", word.text), call.words), Word(".")]
    runs = any(word.text in _FIND_RUNS for word in call.words)
    for before, test, pattern in zip([Word(""), *call.words], call.words, call.words[1:], strict=False):
        if test.text in _FIND_NAMES and before.text not in ("!", "-not"):
            reading.listed.append(pattern)
        if test.text in _FIND_NAMES and (before.text in ("!", "-not") or not runs):
            reading.texts.append(pattern)
            reading.prints_texts |= before.text not in ("!", "-not")
    tests = takewhile(lambda text: text not in _FIND_RUNS, texts)
    choices = re.split(r" (?:-or?|,) ", " ".join(tests))
    reading.narrows = all(map(_FIND_NARROWED.search, choices)) and "-prune" not in texts and "-print" not in texts[:-1]
    for word in rest:
        if word.text in _FIND_RUNS:
            inner: list[Word] = []
            for part in rest:
                if part.text == ";" or (part.text == "+" and inner and inner[-1].text == "{}"):
                    break
                inner.append(part)
            reading.calls.append(Call(_filled(inner, "{}", "./$found")))
            if any(part.text.startswith(("-exec", "-ok", "-delete", "-fprint", "-fls")) for part in inner):
                reading.effects.add(Effect.UNKNOWN)  # this -exec may be the value of a test: -name -exec
        elif word.text == "-delete":
            reading.effects.add(Effect.DESTROYS)
            reading.deleted += takewhile(lambda start: not start.text.startswith("-"), call.words)
        elif word.text in _FIND_WRITES:
            reading.effects.add(Effect.OUTSIDE)
    return reading


def xargs(arguments: Arguments, call: Call) -> Reading:
    inner = arguments.operands or [Word("echo")]
    for marker in arguments.values("-I"):
        inner = _filled(inner, marker.text or "{}", "$input")
    return Reading(calls=[Call([*inner, Word("$input", literal=False, loose=True)])])


def env(arguments: Arguments, call: Call) -> Reading:
    settings = list(takewhile(lambda word: "=" in word.text, arguments.operands))
    inner = arguments.operands[len(settings) :]
    reading = unless(not any(word.loose for word in settings))
    reading.assigned = [setting(word) for word in settings]
    reading.calls = [Call(inner or [Word("printenv")], call.stdin)]
    return reading


def shell(arguments: Arguments, call: Call) -> Reading:
    script = arguments.operands[:1]
    if arguments.has("-c") and script and script[0].literal and not script[0].text.startswith("+"):
        return Reading(scripts=[script[0].text])
    if arguments.has("-c") or (script and script[0].text.startswith("+")):
        return Reading({Effect.UNKNOWN})
    if not script and call.stdin and call.stdin.literal:
        return Reading({Effect.RUNS}, scripts=[call.stdin.text])
    reading = interpreter(arguments, call)
    reading.language = "shell"
    return reading


def joined(arguments: Arguments, call: Call) -> Reading:
    """The operands, with spaces between, go to a shell."""
    reading = unless(all(word.literal for word in arguments.operands))
    reading.scripts = [" ".join(word.text for word in arguments.operands)]
    return reading


def command(arguments: Arguments, call: Call) -> Reading:
    only_looks_up = arguments.has("-v -V") or not arguments.operands
    return Reading(calls=[] if only_looks_up else [Call(arguments.operands, call.stdin)])


def cd(arguments: Arguments, call: Call) -> Reading:
    return Reading(folders=[word if word.text != "-" else Word("~") for word in arguments.operands] or [Word("~")])


def read(arguments: Arguments, call: Call) -> Reading:
    return Reading(assigned=[(word.text, Word("")) for word in arguments.operands])


def shell_options(arguments: Arguments, call: Call) -> Reading:
    """Some options change how the rest is read: with `keyword`, any argument can set a variable."""
    named = {word.text for word in arguments.values("-o")}
    return unless(named <= {"pipefail", "errexit", "nounset"} and not arguments.operands)


def _filled(words: list[Word], marker: str, filling: str) -> list[Word]:
    return [
        Word(word.text.replace(marker, filling), False, word.loose) if marker in word.text else word for word in words
    ]
