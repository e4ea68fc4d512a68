"""Programs that mostly read, but have a way to do more."""

import re

from signoff.processors.command_analysis import paths
from signoff.processors.command_analysis.effects import Effect
from signoff.processors.command_analysis.program import Arguments
from signoff.processors.command_analysis.readers.reading import Reading, unless
from signoff.processors.command_analysis.syntax import Call, Word

# Only what prints, deletes lines and substitutes; not w, r or e, which reach files and the shell. A delimiter inside
# [...] is left out, because versions of sed disagree on whether it ends the pattern.
_SED_PATTERN = r"(?:[^{0}\\\[\n]|\\[^\n]|\[\^?+\]?+(?:\[:\w+:\]|[^{0}\[\]\n])*+\])*+"
_SED_ADDRESS = rf"(?:[+~]?\d+(?:~\d+)?|\$|/{_SED_PATTERN.format('/')}/I?)"
_SED_SUBSTITUTE = "|".join(
    rf"s{d}{_SED_PATTERN.format(d)}{d}(?:[^{d}\\\n]|\\.)*+{d}[gpiImM\d]*+" for d in map(re.escape, "/|#,:@!_%")
)
_SED_RANGE = rf"(?:{_SED_ADDRESS}(?:, *+{_SED_ADDRESS})?)?+ *+!? *+"
_SED_COMMAND = rf"(?:[pPdDnNgGhHxlqQ=]|y/[^/\\\n]*+/[^/\\\n]*+/|{_SED_SUBSTITUTE})(?= *+(?:[;}}\n]|\Z))"
_SED_TEXT = r"[aic](?:\\\n|[ \\])(?:[^\\\n]|\\.|\\\n)*+(?=\n|\Z)"  # added lines, which run to the end of theirs
_SED_FILTER = re.compile(rf"(?:[\s;{{}}]|{_SED_RANGE}(?:\{{|{_SED_COMMAND}|{_SED_TEXT}))*+")
# Strings are searched too: to mistake a regular expression for one would hide a call.
_AWK_REACHES_OUT = re.compile(r"system|getline|ENVIRON|ARGV|SYMTAB|@|\\\n|(?<!\|)\|(?!\|)")
_AWK_OPENING = re.compile(r"\A\s*(?:\$\d+ *!?~ *|!)?/[\w |^$.*+?():-]+/")  # here a slash can only start a pattern


def sed(arguments: Arguments, call: Call) -> Reading:
    given = arguments.values("-e --expression")
    operands = [word for word in arguments.operands if word.text]  # macOS takes `-i ''`
    scripts, files = (given, operands) if given else (operands[:1], operands[1:])
    reading = unless(all(script.literal and _SED_FILTER.fullmatch(script.text) for script in scripts))
    reading.changed = files if arguments.may_have("-i -i.bak -i.orig --in-place") else []
    return reading


def awk(arguments: Arguments, call: Call) -> Reading:
    if not arguments.operands or not arguments.operands[0].literal:
        return Reading({Effect.UNKNOWN})
    script = arguments.operands[0].text
    may_redirect = ">" in script.partition("print")[2].replace(">=", "")
    connects = any("/inet" in word.text for word in arguments.operands)
    return unless(not may_redirect and not connects and not _AWK_REACHES_OUT.search(_AWK_OPENING.sub("", script)))


def jq(arguments: Arguments, call: Call) -> Reading:
    reads_environment = any(re.search(r"\$ENV|(?<![\w.])(?:str)?env\b", word.text) for word in arguments.operands)
    reading = unless(not reads_environment, Effect.CREDENTIALS)
    reading.texts = [
        word
        for word in arguments.operands[:1]
        if word.text.endswith(".key")
        and not arguments.may_have("-f --from-file")
        and re.fullmatch(r"\.\w[^/]*", word.text)
    ]
    return reading


def tar(arguments: Arguments, call: Call) -> Reading:
    """Listing only. The first word holds options even without a dash, and `host:file` names another machine."""
    letters = "".join(option[1:] for option, _ in arguments.options if not option.startswith("--"))
    letters += call.words[0].text if call.words and not call.words[0].text.startswith("-") else ""
    lists = ("t" in letters or arguments.has("--list")) and set(letters) <= set("tvfzjJ")
    return unless(lists and not any(":" in word.text for word in call.words), Effect.OUTSIDE)


def date(arguments: Arguments, call: Call) -> Reading:
    """An operand that is not a format sets the clock."""
    return unless(all(word.text.startswith("+") for word in arguments.operands), Effect.OUTSIDE)


def pager(arguments: Arguments, call: Call) -> Reading:
    """`+` gives it a command to start with, which may be a shell's."""
    return unless(not any(word.text.startswith("+") for word in arguments.operands))


def printenv(arguments: Arguments, call: Call) -> Reading:
    names = [word.text for word in arguments.operands]
    if not names or not all(map(str.isidentifier, names)):
        return Reading({Effect.CREDENTIALS})
    return Reading(scripts=["echo " + " ".join(f"${name}" for name in names)])


def search(arguments: Arguments, call: Call) -> Reading:
    """The first operand is the pattern, unless an option gives it."""
    places = arguments.operands[0 if arguments.may_have("-e -f --regexp --file --files") else 1 :]
    seeks_secrets = any(paths.is_secret_variable(word.text) for word in call.words if word not in places)
    leaves_project = any(word.text.startswith(("/", "~")) and "." not in word.text[-5:] for word in places)
    reading = unless(not (seeks_secrets and leaves_project), Effect.CREDENTIALS)
    # After an option unknown to us, what looks like a place may be the pattern, which leaves the current folder.
    reading.searched = places if places and arguments.leading == arguments.operands else [*places, Word(".")]
    reading.searched += arguments.values("-g --glob --iglob --include --type-add")
    reading.texts = [word for word in call.words if word.text.startswith(("--exclude=", "--exclude-dir=", "!"))]
    reading.prints_texts = arguments.has("-o --only-matching")
    reading.texts += arguments.values("-e --regexp --exclude --exclude-dir")
    if arguments.leading and not arguments.unsure and not arguments.has("--") and places != arguments.operands:
        reading.texts.append(arguments.operands[0])
    if arguments.may_have("--hidden -. -u --unrestricted") and _shows_settings(arguments, places):
        reading.swept = places or [Word(".")]
    return reading


def grep(arguments: Arguments, call: Call) -> Reading:
    """Unlike its successors, it searches hidden and ignored files too."""
    reading = search(arguments, call)
    places = arguments.operands[0 if arguments.may_have("-e -f --regexp --file") else 1 :]
    if arguments.may_have("-r -R -d --recursive --dereference-recursive") and _shows_settings(arguments, places):
        reading.swept = places or [Word(".")]
    return reading


def _shows_settings(arguments: Arguments, places: list[Word]) -> bool:
    """Whether a search would print the secrets of a `.env` that it came upon."""
    chosen = [word.text for word in arguments.values("--include -g --glob -t --type")]
    left_out = [word.text for word in arguments.values("--exclude")] + [glob[1:] for glob in chosen if glob[:1] == "!"]
    if any(paths.takes_in(glob, ".env") for glob in left_out) or arguments.has(
        "-l -L -c -q --files-with-matches --files"
    ):
        return False
    if (chosen := [glob for glob in chosen if glob[:1] != "!"]) and not any(paths.takes_in(g, ".env") for g in chosen):
        return False
    patterns = arguments.values("-e --regexp") or arguments.operands[: len(arguments.operands) - len(places)]
    return arguments.has("-v --invert-match") or any(paths.matches_secrets(word.text) for word in patterns)


def names_only(arguments: Arguments, call: Call) -> Reading:
    """It prints its words, or looks at the names of files, and opens none."""
    return Reading(texts=[word for word in call.words if not word.text.startswith(("/", "~", "$"))], prints_texts=True)


def ps(arguments: Arguments, call: Call) -> Reading:
    """Without a dash, `e` shows each process's environment."""
    return unless(not any(re.fullmatch("[a-zA-Z]*e[a-zA-Z]*", w.text) for w in arguments.operands), Effect.CREDENTIALS)


def chmod(arguments: Arguments, call: Call) -> Reading:
    """To make a file of the project executable gives nobody more than `sh file` does."""
    mode, *files = call.words or [Word("")]
    if mode.text in ("+x", "u+x") and not arguments.options and all(word.literal for word in files):
        return Reading({Effect.EDITS}, changed=files)
    return Reading({Effect.PERMISSIONS})


def kill(arguments: Arguments, call: Call) -> Reading:
    """`%1` and `$!` are jobs that the same shell started."""
    is_own = arguments.operands and all(re.fullmatch(r"%\d|\$!", word.text) for word in arguments.operands)
    return Reading({Effect.RUNS if is_own and not arguments.options else Effect.OUTSIDE})


def compare(arguments: Arguments, call: Call) -> Reading:
    return Reading(searched=arguments.operands)


def listing(arguments: Arguments, call: Call) -> Reading:
    extensions = [Word(f"*.{word.text}") for word in arguments.values("-e --extension")]
    return Reading(listed=[*arguments.operands, *extensions, Word(".")])


def settings(arguments: Arguments, call: Call) -> Reading:
    """An operand shows a setting, unless it gives it a value."""
    return unless(all(word.literal and "=" not in word.text for word in arguments.operands), Effect.OUTSIDE)


def service(arguments: Arguments, call: Call) -> Reading:
    return unless(re.fullmatch(r"\w[\w.@-]* status", " ".join(word.text for word in call.words)), Effect.OUTSIDE)


def xxd(arguments: Arguments, call: Call) -> Reading:
    """It reads `-al` as `-a`, so what getopt takes for the value of `-l` would be a file."""
    return unless(not any(re.match(r"-(?!ps$|plain$)[a-z][a-z]", word.text) for word in call.words))
