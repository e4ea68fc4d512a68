"""Clients of other machines and of databases."""

import re

from signoff.processors.command_analysis.effects import Effect
from signoff.processors.command_analysis.program import Arguments
from signoff.processors.command_analysis.readers.reading import Reading, unless
from signoff.processors.command_analysis.sql import sql_facts
from signoff.processors.command_analysis.syntax import Call, Word
from signoff.processors.findings.encoded import holds_code

_PLAIN_URL = re.compile(r"(?:https?://)?[\w.-]+(?::\d+)?(?:/[\w./~%+@:,-]*)?")
_REACHING_FORMAT = re.compile(r"^@|%output|\$ENV|\benv\b")
_DESCRIBES = re.compile(r"\\(?:d[tivnsfx]?|l|conninfo)\+?(?: [\w.*]+)?")  # psql's \dt and its like


def fetch(arguments: Arguments, call: Call) -> Reading:
    """A request is a read only if it carries nothing away: no body, no query, nothing that the shell fills in."""
    methods = {word.text.upper() for word in arguments.values("-X --request --method")}
    headers = arguments.values("-H --header")
    is_plain = (
        methods <= {"GET", "HEAD", "OPTIONS"}
        and not any(map(_may_carry_data, call.words))
        and not any(_REACHING_FORMAT.search(word.text) for word in arguments.values("-w --write-out -q --jq"))
        and all(_PLAIN_URL.fullmatch(word.text.removeprefix("/")) for word in arguments.operands)
        and all(header.text.lower().startswith(("accept:", "content-type:", "user-agent:")) for header in headers)
    )
    reading = unless(is_plain, Effect.DESTROYS if "DELETE" in methods else Effect.OUTSIDE)
    reading.changed = [
        word for word in arguments.values("-o --output -D --dump-header") if word.text not in ("-", "/dev/null")
    ]
    reading.effects |= {Effect.EDITS} if reading.changed else set()
    return reading


def wget(arguments: Arguments, call: Call) -> Reading:
    """It saves what it fetches, unless told to print it or only to look."""
    reading = fetch(arguments, call)
    outputs = arguments.values("-O --output-document")
    reading.changed = [word for word in outputs if word.text not in ("-", "/dev/null")]
    if reading.changed or not (outputs or ("--spider", None) in arguments.options):
        reading.effects.add(Effect.EDITS)
    return reading


def lookup(arguments: Arguments, call: Call) -> Reading:
    return unless(not any(map(_may_carry_data, call.words)), Effect.OUTSIDE)


def _may_carry_data(word: Word) -> bool:
    """Whether a URL could leak data. Even its host can, if the shell fills it in or it holds encoded text."""
    return not word.literal or holds_code(word.text)


def resources(arguments: Arguments, call: Call) -> Reading:
    return unless(not any("secret" in word.text.lower() for word in arguments.operands), Effect.CREDENTIALS)


def sql_client(arguments: Arguments, call: Call) -> Reading:
    queries = arguments.values("-c --command -e --execute")
    if queries and not call.stdin and all(word.literal and _DESCRIBES.fullmatch(word.text) for word in queries):
        return Reading() if not arguments.has("-e --execute") else Reading({Effect.UNKNOWN})
    return Reading() if arguments.has("-l --list") and not queries else _queries(queries, call)


def sqlite(arguments: Arguments, call: Call) -> Reading:
    queries = arguments.operands[1:]
    lists = queries and all(
        word.literal and re.fullmatch(r"\.(tables|schema|indexes)( \w+)?", word.text) for word in queries
    )
    return Reading() if lists and not call.stdin else _queries(queries, call)


def _queries(queries: list[Word], call: Call) -> Reading:
    queries = queries + ([call.stdin] if call.stdin else [])
    # A backslash starts a command of the client itself, such as \! for a shell.
    reading = unless(queries and all(word.literal and "\\" not in word.text for word in queries))
    effects = map(Effect, sql_facts("\n;".join(word.text for word in queries))["effects"])
    reading.effects |= {Effect.OUTSIDE if effect == Effect.EDITS else effect for effect in effects}
    return reading
