"""Clients of other machines and of databases."""

import re

from signoff.processors.command_analysis import paths
from signoff.processors.command_analysis.effects import Effect
from signoff.processors.command_analysis.program import Arguments
from signoff.processors.command_analysis.readers.reading import Reading, unless
from signoff.processors.command_analysis.sql import sql_facts
from signoff.processors.command_analysis.syntax import Call, Word
from signoff.processors.findings.encoded import holds_code
from signoff.processors.findings.endpoints import parse_url

_PLAIN_URL = re.compile(r"(?:https?://)?[\w.-]+(?::\d+)?(?:/[\w./~%+@:,-]*)?")
_LOCAL_URL = re.compile(r"http://(?:localhost|127\.0\.0\.1)(?::\d+)?/[\w./~%+:,?=&-]*")
_REPOSITORY = re.compile(r"(?:https://[\w.-]+/|git@[\w.-]+:)[\w.-]{1,40}/[\w.-]{1,60}")
_LOOPBACK = re.compile(r"localhost|127\.0\.0\.1|0\.0\.0\.0|::1")
# A name with no dot, any address in numbers, a private suffix, or a name that spells out the address it resolves to.
_INNER = re.compile(
    r"^[^.]*$|:|(?:^|\.)(?:\d+|0x\w*|internal|local|localhost|localdomain|lan|home|corp|intranet|svc|arpa)$"
    r"|(?:^|[.-])(?:\d{1,3}[.-]){4}|(?:^|\.)(?:nip\.io|sslip\.io|localtest\.me|lvh\.me)$"
)
_PLAIN_DETAIL = re.compile(r"\.(?:State|Id|Name|Image|Created|Size|Mounts|NetworkSettings|IPAddress|RestartCount|Repo)")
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
        and all(
            _PLAIN_URL.fullmatch(word.text.removeprefix("/")) or _LOCAL_URL.fullmatch(word.text)
            for word in arguments.operands
        )
        and all(header.text.lower().startswith(("accept:", "content-type:", "user-agent:")) for header in headers)
    )
    reading = unless(is_plain, Effect.DESTROYS if "DELETE" in methods else Effect.OUTSIDE)
    reading.changed = [
        word for word in arguments.values("-o --output -D --dump-header") if word.text not in ("-", "/dev/null")
    ]
    reading.effects |= {Effect.EDITS} if reading.changed else set()
    for word in arguments.operands:
        reading.effects |= _by_host(word.text) if "://" in word.text else set()
    reading.connects = not all(is_loopback(word.text) for word in arguments.operands)
    reading.downloads = True
    return reading


def git_clone(arguments: Arguments, call: Call) -> Reading:
    """The bare address of a public repository carries nothing away."""
    addresses = [word for word in arguments.operands if ":" in word.text or not word.literal]
    is_bare = all(_REPOSITORY.fullmatch(word.text) and not _may_carry_data(word) for word in addresses)
    effects = {effect for word in addresses if "://" in word.text for effect in _by_host(word.text)}
    return Reading(effects, connects=not is_bare, downloads=True)


def curl(arguments: Arguments, call: Call) -> Reading:
    """It takes an address with no scheme too."""
    reading = fetch(arguments, call)
    for word in arguments.operands:
        reading.effects |= _by_host(word.text)
    reading.downloads = not all(_by_host(word.text) == {Effect.RUNS} for word in arguments.operands)
    if arguments.has("-O --remote-name"):
        reading.changed += _saved_as(arguments)
    return reading


def is_loopback(address: str) -> bool:
    return address.count("://") <= 1 and _by_host(address) == {Effect.RUNS}


def _by_host(address: str) -> set[Effect]:
    """A server on this machine is most often the project's own. Any other inner address is somebody else's."""
    url = parse_url(address)
    if url and _LOOPBACK.fullmatch(url.host):
        return {Effect.RUNS}
    return set() if url and not _INNER.search(url.host) else {Effect.OUTSIDE}


def _saved_as(arguments: Arguments) -> list[Word]:
    return [word._replace(text=word.text.rpartition("/")[2]) for word in arguments.operands]


def registry(arguments: Arguments, call: Call) -> Reading:
    """In place of a package's name, a client takes a URL, and fetches it."""
    names_packages = all(word.literal and ":" not in word.text for word in arguments.operands)
    return unless(names_packages, Effect.OUTSIDE)


def client_settings(arguments: Arguments, call: Call) -> Reading:
    asks_for_secret = any(paths.is_secret_variable(word.text) or "_auth" in word.text for word in call.words)
    return unless(not asks_for_secret, Effect.CREDENTIALS)


def inspect(arguments: Arguments, call: Call) -> Reading:
    """A container's details include its environment, unless a format picks out something else."""
    formats = arguments.values("-f --format")
    fields = [field for word in formats for field in re.findall(r"(?<![\w.)])[.$][\w.]*", word.text)]
    is_narrow = fields and all(word.literal for word in formats) and all(map(_PLAIN_DETAIL.match, fields))
    return unless(is_narrow, Effect.CREDENTIALS)


def terraform_output(arguments: Arguments, call: Call) -> Reading:
    """Sensitive values are hidden only in the plain list of all outputs."""
    return unless(not arguments.operands, Effect.CREDENTIALS)


def wget(arguments: Arguments, call: Call) -> Reading:
    """It saves what it fetches, unless told to print it or only to look."""
    reading = curl(arguments, call)
    outputs = arguments.values("-O --output-document")
    reading.changed = [word for word in outputs if word.text not in ("-", "/dev/null")]
    if reading.changed or not (outputs or ("--spider", None) in arguments.options):
        reading.effects.add(Effect.EDITS)
        reading.changed = reading.changed or _saved_as(arguments)
    return reading


def lookup(arguments: Arguments, call: Call) -> Reading:
    reading = unless(not any(map(_may_carry_data, call.words)), Effect.OUTSIDE)
    for word in call.words:
        reading.effects |= _by_host(word.text) if "://" in word.text else set()
    reading.connects = True
    return reading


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
