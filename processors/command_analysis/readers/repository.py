"""Git."""

import re

from signoff.processors.command_analysis.effects import Effect
from signoff.processors.command_analysis.program import Arguments
from signoff.processors.command_analysis.readers.reading import Reading, unless
from signoff.processors.command_analysis.syntax import Call, Word

_PLAIN_SETTING = re.compile(r"(?:color\.\w+|core\.quote[pP]ath|user\.name|user\.email)=.*|core\.pager=cat")
_SECRET_SETTING = re.compile(r"(?i)(?:extraheader|token|pass|password|secret|api-?key)$")
_PLAIN_SECTION = re.compile(r"\^?(?:alias|branch|color|core|remote|submodule|user)\\?\.[^|]*")
_ONLY_STAGED = ("--staged", "-q", "--")


def git(arguments: Arguments, call: Call) -> Reading:
    reading = unless(all(word.literal and _PLAIN_SETTING.fullmatch(word.text) for word in arguments.values("-c")))
    reading.folders = arguments.values("-C")
    return reading


def git_restore(arguments: Arguments, call: Call) -> Reading:
    """With only `--staged`, it leaves the files as they are."""
    is_staged = call.words[:1] == [Word("--staged")] and all(option in _ONLY_STAGED for option, _ in arguments.options)
    if is_staged and not arguments.unsure:
        return Reading({Effect.EDITS})
    return Reading({Effect.DESTROYS}, changed=arguments.operands)


def git_checkout(arguments: Arguments, call: Call) -> Reading:
    if arguments.has("-b --orphan"):
        return Reading()
    # One name may be a branch, or a file whose changes are thrown away; only the repository knows.
    names_files = len(arguments.operands) > 1 or any(re.search(r"[.*:]\D*$|/$", w.text) for w in arguments.operands)
    return Reading({Effect.DESTROYS if names_files else Effect.EDITS})


def git_commit(arguments: Arguments, call: Call) -> Reading:
    return Reading(texts=arguments.values("-m --message"))


def git_fetch(arguments: Arguments, call: Call) -> Reading:
    """With a colon, an operand is a URL or a local branch to overwrite."""
    return unless(not any(":" in word.text for word in arguments.operands), Effect.OUTSIDE)


def git_config(arguments: Arguments, call: Call) -> Reading:
    """One operand is a key to show, unless it is a subcommand."""
    key = arguments.operands[0].text if arguments.operands else "list"
    reading = unless("." in key or key == "list")
    if arguments.has("--name-only"):
        return reading
    if _SECRET_SETTING.search(key):
        reading.effects.add(Effect.CREDENTIALS)
    elif key == "list" or (arguments.has("--get-regexp") and not _PLAIN_SECTION.fullmatch(key)):
        reading.effects.add(Effect.UNSEEN)
    return reading


def git_push(arguments: Arguments, call: Call) -> Reading:
    reading = unless(all(word.literal for word in arguments.operands))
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
