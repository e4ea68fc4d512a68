"""What a path or a variable's name gives away."""

import posixpath
import re
from fnmatch import fnmatchcase
from functools import cache, lru_cache

from signoff.processors.command_analysis.effects import Effect
from signoff.processors.command_analysis.syntax import Word
from signoff.processors.command_analysis.tables import table, words
from signoff.processors.work_limit import spend

MAX_NAME = 255
_LONGEST_CACHED = 128
_MAX_ALTERNATIVES = 64
_wildcard = re.compile(r"[*?]|\[[^]]*\]")
_braces = re.compile(r"\{([^{}]*)\}")


def holds_credentials(word: Word) -> bool:
    spend(4 + len(word.text) / 4)
    path = posixpath.normpath(word.text.lower())
    if (_is_short_credential if len(path) <= _LONGEST_CACHED else _is_credential)(path):
        return True
    if word.literal:
        return False
    # A wildcard or a brace can spell a name without showing it. `*` alone skips hidden files and means nothing special.
    globs = [
        re.sub(r"\{.*", "*", name[:MAX_NAME])
        for name in path.split("/")
        if re.match(r"[\w.].*[*?\[{]", name[:MAX_NAME])
    ]
    return any(map(_matches_credentials, globs))


def _is_credential(path: str) -> bool:
    return bool(_pattern("credential_paths").search(path)) and not _pattern("samples").search(path)


_is_short_credential = lru_cache(maxsize=4096)(_is_credential)


def globs_in(text: str) -> list[tuple[str, bool]]:
    """Each pattern in `*.{ts,env} !dist`, and whether it singles out credentials. One too long to read counts."""
    unread, globs = [text], list[str]()
    while unread:
        spend(3)
        if len(text) > MAX_NAME or len(unread) + len(globs) > _MAX_ALTERNATIVES:
            return [(text, True)]
        if braces := _braces.search(glob := unread.pop()):
            unread += [glob[: braces.start()] + choice + glob[braces.end() :] for choice in braces[1].split(",")]
        else:
            globs += re.findall(r"[^\s,]+", glob)
    return [(glob, _picks_credentials(glob)) for glob in globs if not glob.startswith("!")]


def _picks_credentials(glob: str) -> bool:
    """Whether a search's glob singles out credential files. It matches a leading dot; a bare `*` does not count."""
    wild = [part for part in glob.lower().split("/") if re.search(r"[*?\[]", part) and re.search(r"\w", part)]
    spellings = {glob, glob.replace("*", ""), glob.rstrip("*"), _wildcard.sub("x", glob)}
    spelt = any(holds_credentials(Word(text)) for text in spellings)
    return spelt or any(map(_matches_credentials, wild))


def _matches_credentials(glob: str) -> bool:
    spend(100 + 8 * len(glob))  # to compile it
    return any(fnmatchcase(name, glob) for name in words(table("names.toml")["credential_names"]))


def is_wide(path: str) -> bool:
    return bool(_pattern("wide_folders").fullmatch(path.lower()))


def shows_files(program: str) -> bool:
    return program in words(table("names.toml")["show_files"])


def is_system_or_startup(path: str) -> bool:
    return bool(_pattern("system_or_startup").search(path.lower()))


def configures_agent(path: str) -> bool:
    """Give it a path that `Workspace.place` has resolved, since a worktree lies under `.claude` too."""
    return bool(_pattern("agent_configuration").search(path.lower()))


def is_hidden_or_system(folder: str) -> bool:
    return bool(_pattern("hidden_or_system").search(folder))


def may_be_project(folder: str) -> bool:
    return not _pattern("never_projects").fullmatch(folder.lower())


def may_configure_agent(path: str) -> bool:
    """Like `configures_agent`, for a word in which the shell may fill in wildcards and braces."""
    wild = [part for part in path.lower().split("/") if re.match(r"[.{].*[*?\[{,]", part)]
    names = words(table("names.toml")["agent_names"])
    return configures_agent(path) or any(takes_in(re.sub(r"\{.*", "*", part), name) for part in wild for name in names)


def takes_in(glob: str, name: str) -> bool:
    spend(20 + 2 * len(glob))
    return len(glob) > MAX_NAME or fnmatchcase(name, glob)


def matches_secrets(pattern: str) -> bool:
    """Whether a search for it would pick out the secrets among settings, or every line."""
    return bool(_pattern("secret_searches").search(pattern[:MAX_NAME]))


def announced_by(names: list[str]) -> set[Effect]:
    """What the name of a script or task, and the words after it, say that it does.

    A test module is named for what it tests, and so are the labels that a test runner takes.
    """
    effects: set[Effect] = set()
    takes_labels = bool(_pattern("test_runners").match(" ".join(names[:2])))
    for name in names:
        text = " ".join(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))
        is_label = takes_labels and not name.startswith("-") and not re.search(r"\b(?:deploy|prod|production)\b", text)
        if is_label or name == "--release" or _pattern("test_modules").fullmatch(name):
            continue
        for effect in (Effect.DEPLOYS, Effect.MIGRATES, Effect.UNKNOWN):
            if _pattern(f"{effect}_tasks").search(text):
                effects |= {effect, Effect.UNKNOWN}
    return effects


def is_installed(path: str) -> bool:
    """Whether it lies among the packages of others."""
    return bool(_pattern("installed").search(path))


def defines_tasks(path: str) -> bool:
    return bool(_pattern("task_files").fullmatch(posixpath.basename(path).lower()))


def is_scratch_script(path: str) -> bool:
    return bool(_pattern("scratch_scripts").fullmatch(path))


def activates_tools(path: str) -> bool:
    return bool(_pattern("activation_scripts").fullmatch(path)) and ".." not in path


def holds_tools(folder: str) -> bool:
    """Whether package managers install programs there."""
    return bool(_pattern("tool_folders").fullmatch(folder))


def is_disposable(path: str) -> bool:
    return bool(_pattern("disposable").fullmatch(path))


def is_scratch(path: str) -> bool:
    return bool(_pattern("scratch").match(path))


def is_tuning(assignment: str) -> bool:
    return bool(_pattern("tunings").fullmatch(assignment))


def steers_programs(variable: str) -> bool:
    return bool(_pattern("steering_variables").fullmatch(variable.upper()))


def is_beyond_project(path: str) -> bool:
    return not is_scratch(path) and bool(_pattern("beyond_project").search(path))


def is_route(value: str, option: str) -> bool:
    """Whether an argument is the path of a URL, and not of a file. `option` is the word before it."""
    return bool(_pattern("routes").fullmatch(value.lower())) and not _pattern("file_options").fullmatch(option)


def is_git_settings(path: str) -> bool:
    return bool(_pattern("git_settings").search(path.lower()))


def is_discarded(path: str) -> bool:
    return path in ("/dev/null", "/dev/stdout", "/dev/stderr", "/dev/tty")


def is_secret_variable(name: str) -> bool:
    return bool(_pattern("secret_variables").search(name.lower()))


def is_harmless_variable(name: str) -> bool:
    return bool(_pattern("harmless_variables").fullmatch(name))


@cache
def _pattern(name: str) -> re.Pattern[str]:
    return re.compile(table("names.toml")[name], re.VERBOSE)
