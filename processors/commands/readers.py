"""Programs whose arguments are a language of their own, which a table cannot describe."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import takewhile

from signoff.processors.commands.effects import Effect
from signoff.processors.commands.program import Arguments
from signoff.processors.commands.sql import sql_facts
from signoff.processors.commands.syntax import Call, Word


@dataclass
class Reading:
    effects: set[Effect] = field(default_factory=set)
    calls: list[Call] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    assigned: list[tuple[str, Word]] = field(default_factory=list)
    folders: list[Word] = field(default_factory=list)
    changed: list[Word] = field(default_factory=list)
    deleted: list[Word] = field(default_factory=list)
    pushed: list[str] = field(default_factory=list)


_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_FIND_WRITES = ("-fls", "-fprint", "-fprint0", "-fprintf")

# Only what prints, deletes lines and substitutes; not w, r or e, which reach files and the shell. A delimiter inside
# [...] is left out, because versions of sed disagree on whether it ends the pattern.
_SED_PATTERN = r"(?:[^{0}\\\[\n]|\\[^\n]|\[\^?+\]?+(?:\[:\w+:\]|[^{0}\[\]\n])*+\])*+"
_SED_ADDRESS = rf"(?:[+~]?\d+(?:~\d+)?|\$|/{_SED_PATTERN.format('/')}/I?)"
_SED_SUBSTITUTE = "|".join(
    rf"s{d}{_SED_PATTERN.format(d)}{d}(?:[^{d}\\\n]|\\.)*+{d}[gpiImM\d]*+" for d in map(re.escape, "/|#,:@!_%")
)
_SED_FILTER = re.compile(
    rf"(?:[\s;{{}}]|(?:{_SED_ADDRESS}(?:, *+{_SED_ADDRESS})?)?+ *+!? *+(?:\{{|(?:[pPdDnNgGhHxlqQ=]|{_SED_SUBSTITUTE})(?= *+(?:[;}}\n]|\Z))))*+"
)
# Strings are not set aside first: telling them from regular expressions takes a parser, and a mistake would hide a call.
_AWK_REACHES_OUT = re.compile(r"system|getline|ENVIRON|ARGV|SYMTAB|@|\\\n|(?<!\|)\|(?!\|)")
_PLAIN_URL = re.compile(r"(?:https?://)?[\w.-]+(?::\d+)?(?:/[\w./~%+@:,-]*)?")


def _unless(is_fine: object, effect: Effect = Effect.UNKNOWN) -> Reading:
    return Reading(set() if is_fine else {effect})


def _filled(words: list[Word], marker: str, filling: str) -> list[Word]:
    return [
        Word(word.text.replace(marker, filling), False, word.loose) if marker in word.text else word for word in words
    ]


def find(arguments: Arguments, call: Call) -> Reading:
    reading, rest = _unless(not arguments.unsure), iter(call.words)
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
    reading = _unless(not any(word.loose for word in settings))
    reading.assigned = [(word.text.partition("=")[0], word) for word in settings]
    reading.calls = [Call(inner or [Word("printenv")], call.stdin)]
    return reading


def printenv(arguments: Arguments, call: Call) -> Reading:
    names = [word.text for word in arguments.operands]
    if not names or not all(map(str.isidentifier, names)):
        return Reading({Effect.CREDENTIALS})
    return Reading(scripts=["echo " + " ".join(f"${name}" for name in names)])


def shell(arguments: Arguments, call: Call) -> Reading:
    script = arguments.operands[:1]
    if arguments.has("-c") and script and script[0].literal and not script[0].text.startswith("+"):
        return Reading(scripts=[script[0].text])
    return Reading({Effect.UNKNOWN})


def joined(arguments: Arguments, call: Call) -> Reading:
    """The operands, with spaces between, go to a shell."""
    reading = _unless(all(word.literal for word in arguments.operands))
    reading.scripts = [" ".join(word.text for word in arguments.operands)]
    return reading


def command(arguments: Arguments, call: Call) -> Reading:
    only_looks_up = arguments.has("-v -V") or not arguments.operands
    return Reading(calls=[] if only_looks_up else [Call(arguments.operands, call.stdin)])


def python(arguments: Arguments, call: Call) -> Reading:
    if not arguments.has("-m") or not arguments.operands:
        return _unless(arguments.has("-V"))
    # `-m pytest` is pytest, though a file of that name in the project would be run in its place.
    return Reading({Effect.BUILDS}, calls=[Call(arguments.operands)])


def cd(arguments: Arguments, call: Call) -> Reading:
    return Reading(folders=[word if word.text != "-" else Word("~") for word in arguments.operands] or [Word("~")])


def read(arguments: Arguments, call: Call) -> Reading:
    return Reading(assigned=[(word.text, Word("")) for word in arguments.operands])


def shell_options(arguments: Arguments, call: Call) -> Reading:
    """Some options change how the rest is read: with `keyword`, any argument can set a variable."""
    named = {word.text for word in arguments.values("-o")}
    return _unless(named <= {"pipefail", "errexit", "nounset"} and not arguments.operands)


def date(arguments: Arguments, call: Call) -> Reading:
    """An operand that is not a format sets the clock."""
    return _unless(all(word.text.startswith("+") for word in arguments.operands), Effect.OUTSIDE)


def pager(arguments: Arguments, call: Call) -> Reading:
    """`+` gives it a command to start with, which may be a shell's."""
    return _unless(not any(word.text.startswith("+") for word in arguments.operands))


def sed(arguments: Arguments, call: Call) -> Reading:
    given = arguments.values("-e --expression")
    scripts, files = (given, arguments.operands) if given else (arguments.operands[:1], arguments.operands[1:])
    reading = _unless(all(script.literal and _SED_FILTER.fullmatch(script.text) for script in scripts))
    reading.changed = files if arguments.may_have("-i --in-place") else []
    return reading


def awk(arguments: Arguments, call: Call) -> Reading:
    if not arguments.operands or not arguments.operands[0].literal:
        return Reading({Effect.UNKNOWN})
    script = arguments.operands[0].text
    may_redirect = ">" in script.partition("print")[2].replace(">=", "")
    connects = any("/inet" in word.text for word in arguments.operands)
    return _unless(not may_redirect and not connects and not _AWK_REACHES_OUT.search(script))


def jq(arguments: Arguments, call: Call) -> Reading:
    reads_environment = any(re.search(r"\$ENV|(?<![\w.])(?:str)?env\b", word.text) for word in arguments.operands)
    return _unless(not reads_environment, Effect.CREDENTIALS)


def tar(arguments: Arguments, call: Call) -> Reading:
    """Listing only. The first word holds options even without a dash, and `host:file` names another machine."""
    letters = "".join(option[1:] for option, _ in arguments.options if not option.startswith("--"))
    letters += call.words[0].text if call.words and not call.words[0].text.startswith("-") else ""
    lists = ("t" in letters or arguments.has("--list")) and set(letters) <= set("tvfzjJ")
    return _unless(lists and not any(":" in word.text for word in call.words), Effect.OUTSIDE)


def fetch(arguments: Arguments, call: Call) -> Reading:
    """A request is a read only if it carries nothing away: no body, no query, nothing that the shell fills in."""
    methods = {word.text.upper() for word in arguments.values("-X --request --method")}
    headers = arguments.values("-H --header")
    is_plain = (
        methods <= {"GET", "HEAD", "OPTIONS"}
        and all(word.literal for word in call.words)
        and all(_PLAIN_URL.fullmatch(word.text.removeprefix("/")) for word in arguments.operands)
        and all(header.text.lower().startswith(("accept:", "content-type:")) for header in headers)
    )
    reading = _unless(is_plain, Effect.DESTROYS if "DELETE" in methods else Effect.OUTSIDE)
    reading.changed = [word for word in arguments.values("-o --output") if word.text not in ("-", "/dev/null")]
    reading.effects |= {Effect.EDITS} if reading.changed else set()
    return reading


def lookup(arguments: Arguments, call: Call) -> Reading:
    """A host name that the shell fills in can carry data away."""
    return _unless(all(word.literal for word in call.words), Effect.OUTSIDE)


def resources(arguments: Arguments, call: Call) -> Reading:
    return _unless(not any("secret" in word.text.lower() for word in arguments.operands), Effect.CREDENTIALS)


def sql_client(arguments: Arguments, call: Call) -> Reading:
    return _queries(arguments.values("-c --command -e --execute"), call)


def sqlite(arguments: Arguments, call: Call) -> Reading:
    queries = arguments.operands[1:]
    lists = queries and all(
        word.literal and re.fullmatch(r"\.(tables|schema|indexes)( \w+)?", word.text) for word in queries
    )
    return Reading() if lists and not call.stdin else _queries(queries, call)


def _queries(queries: list[Word], call: Call) -> Reading:
    queries = queries + ([call.stdin] if call.stdin else [])
    # A backslash starts a command of the client itself, such as \! for a shell.
    reading = _unless(queries and all(word.literal and "\\" not in word.text for word in queries))
    effects = map(Effect, sql_facts("\n;".join(word.text for word in queries))["effects"])
    reading.effects |= {Effect.OUTSIDE if effect == Effect.EDITS else effect for effect in effects}
    return reading


def git(arguments: Arguments, call: Call) -> Reading:
    return Reading(folders=arguments.values("-C"))


def git_checkout(arguments: Arguments, call: Call) -> Reading:
    if arguments.has("-b --orphan"):
        return Reading()
    # One name may be a branch, or a file whose changes are thrown away; only the repository knows.
    names_files = len(arguments.operands) > 1 or any(re.search(r"[.*:]\D*$|/$", w.text) for w in arguments.operands)
    return Reading({Effect.DESTROYS if names_files else Effect.EDITS})


def git_fetch(arguments: Arguments, call: Call) -> Reading:
    """With a colon, an operand is a URL or a local branch to overwrite."""
    return _unless(not any(":" in word.text for word in arguments.operands), Effect.OUTSIDE)


def git_config(arguments: Arguments, call: Call) -> Reading:
    """One operand is a key to show, unless it is a subcommand."""
    return _unless(all("." in word.text or word.text == "list" for word in arguments.operands[:1]))


def git_push(arguments: Arguments, call: Call) -> Reading:
    reading = _unless(all(word.literal for word in arguments.operands))
    remote, *refspecs = [word.text for word in arguments.operands] or [""]
    if arguments.may_have("--all --branches --mirror"):
        reading.pushed.append("*")
    if remote not in ("", "origin", "upstream"):
        reading.effects.add(Effect.OUTSIDE)
    for refspec in refspecs or ["HEAD"]:
        branch = refspec.lstrip("+").rpartition(":")[2].removeprefix("refs/").removeprefix("heads/")
        if refspec.startswith(("+", ":")):
            reading.effects.add(Effect.DESTROYS)
        if branch.upper() == "HEAD" or branch.startswith("@"):
            reading.effects.add(Effect.UNKNOWN)  # the current branch, which may be main
        elif re.match(r"tags?(/|$)|v?\d+\.\d", branch):
            reading.effects.add(Effect.OUTSIDE)  # a tag often starts a release
        else:
            reading.pushed.append("*" if "*" in branch or not branch else branch)
    return reading


READERS: dict[str, Callable[[Arguments, Call], Reading]] = {
    reader.__name__: reader
    for reader in (
        *(
            find,
            xargs,
            env,
            printenv,
            shell,
            joined,
            command,
            python,
            cd,
            read,
            shell_options,
            date,
            pager,
            sed,
            awk,
            jq,
            tar,
        ),
        *(fetch, lookup, resources, sql_client, sqlite, git, git_checkout, git_fetch, git_config, git_push),
    )
}
