"""Facts about a shell command: the effects of everything that it could run, whichever branch it takes."""

import posixpath
import re
from fnmatch import fnmatchcase
from itertools import islice, takewhile
from typing import Any

from signoff.processors.command_analysis import paths
from signoff.processors.command_analysis.effects import Effect, Unreadable
from signoff.processors.command_analysis.program import (
    Arguments,
    Program,
    named_options,
    programs,
    read_arguments,
    subcommand,
)
from signoff.processors.command_analysis.readers import READERS, Reading
from signoff.processors.command_analysis.syntax import Call, Script, Word, parse
from signoff.processors.command_analysis.tables import words
from signoff.processors.command_analysis.workspace import NOWHERE, Workspace
from signoff.processors.work_limit import spend

MAX_WRAPPERS = 8
MAX_CALLS = 200
MAX_WORDS = 2000

_SYSTEM_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/opt/homebrew/bin")


def shell_facts(command: str, workspace: Workspace = NOWHERE) -> dict[str, Any]:
    """See docs/policy/packs.md for the meaning of each fact."""
    survey = _Survey(workspace)
    try:
        argv, parsed = survey.script(command, 0).argv, True
    except Unreadable:
        argv, parsed = [], False
    if not parsed or not survey.commands:
        survey.effects.add(Effect.UNKNOWN)
    if survey.lists_credentials and survey.shows_unnamed_files:
        survey.effects.add(Effect.CREDENTIALS)
    if Effect.RUNS in survey.effects:
        survey.effects.add(Effect.BUILDS)
    effects = survey.effects - {Effect.READS}
    return {
        "parsed": parsed,
        "read_only": not effects,
        "effects": sorted(map(str, effects)),
        "argv": argv,
        "commands": survey.commands,
        "words": sorted(survey.words),
        "changed": sorted(survey.changed),
        "deleted": sorted(survey.deleted),
        "pushed": sorted(survey.pushed),
        "environments": sorted(survey.words)
        if Effect.DEPLOYS in effects or (Effect.UNKNOWN in effects and "deploy" in survey.words)
        else [],
        "connects": survey.connects,
        "odd_folder": paths.is_hidden_or_system(workspace.place(".")),
    }


class _Survey:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.effects: set[Effect] = set()
        self.commands: list[list[str]] = []
        self.words: set[str] = set()
        self.changed: set[str] = set()
        self.deleted: set[str] = set()
        self.pushed: set[str] = set()
        self.folder = ""
        self.connects = self.lists_credentials = self.shows_unnamed_files = False

    def script(self, text: str, depth: int) -> Script:
        script = parse(text)
        for call in script.calls:
            self.call(call, depth)
        outputs = [word for word in script.outputs if not paths.is_discarded(word.text)]
        self.take(Reading({Effect.EDITS} if outputs else set(), changed=outputs, assigned=script.assignments), depth)
        self.mention(script.inputs + outputs)
        if any(map(paths.is_secret_variable, script.variables)):
            self.effects.add(Effect.CREDENTIALS)
        if any(word.text.startswith(("/dev/tcp", "/dev/udp", "$")) for word in script.inputs):
            self.effects.add(Effect.UNKNOWN)  # bash opens a connection for such a name
        return script

    def call(self, call: Call, depth: int) -> None:
        self.commands.append([word.text for word in call.words])
        is_too_large = len(self.commands) > MAX_CALLS or sum(map(len, self.commands)) > MAX_WORDS
        if is_too_large or depth > MAX_WRAPPERS or not call.words:
            raise Unreadable
        spend(60 + sum(5 + len(word.text) * (3 if word.text.startswith("-") else 0.2) for word in call.words))
        self.mention(call.words)
        first, *given = call.words
        folder, name = posixpath.split(first.text)
        name = re.sub(r"^(python|pip)[\d.]+$", r"\1", name)
        # A program from any other folder is not the one that we know by that name, though it may well do as much.
        if not first.literal or (folder and folder not in _SYSTEM_FOLDERS) or " " in name:
            self.effects.add(Effect.UNKNOWN)
        if paths.shows_files(name):
            unnamed = [word for word in given if not word.literal]
            self.shows_unnamed_files |= any("$" in word.text or "`" in word.text for word in unnamed)
            self.take(Reading(searched=unnamed), depth)
        self.program(programs().get(name), Call(given, call.stdin), depth)

    def program(self, program: Program | None, call: Call, depth: int) -> None:
        if program is None:
            self.effects.add(Effect.UNKNOWN)
            return
        if all(word.literal for word in call.words) and _only_tells(program, [word.text for word in call.words]):
            return
        arguments = read_arguments(program, call.words)
        self.take(_by_table(program, arguments), depth)
        self.connects |= program.reader in ("fetch", "wget", "lookup")
        if program.reader:
            self.take(READERS[program.reader](arguments, call), depth)
        if program.subcommands is not None and arguments.operands:
            word, *rest = arguments.operands
            child = subcommand(program, word.text) if word.literal else None
            self.program(child, Call(rest, call.stdin), depth)
        elif program.runs_after is not None and (inner := arguments.operands[program.runs_after :]):
            self.call(Call(inner, call.stdin), depth + 1)

    def take(self, reading: Reading, depth: int) -> None:
        self.effects |= reading.effects
        self.pushed.update(reading.pushed)
        for folder in reading.folders:
            self.folder = posixpath.join(self.folder, folder.text)[-paths.MAX_NAME :]
        self.deleted.update(path for word in reading.deleted for path in self.places(word))
        changed = {path for word in reading.changed + reading.deleted for path in self.places(word)}
        self.changed |= changed
        if any(map(paths.is_beyond_project, changed)):
            self.effects.add(Effect.OUTSIDE)
        if self.takes_in_credentials(reading.searched):
            self.effects.add(Effect.CREDENTIALS)
        self.lists_credentials |= self.takes_in_credentials(reading.listed)
        for name, value in reading.assigned:
            self.mention([value])
            if not paths.is_harmless_variable(name):
                self.effects.add(Effect.UNKNOWN)
        for call in reading.calls:
            self.call(call, depth + 1)
        for script in reading.scripts:
            self.script(script, depth + 1)

    def places(self, word: Word) -> set[str]:
        """A `cd` may fail, or end with its subshell, so a path counts both with and without it."""
        spend(6 + (len(self.folder) + len(word.text)) / 10)
        return {posixpath.normpath(word.text), posixpath.normpath(posixpath.join(self.folder, word.text))}

    def takes_in_credentials(self, scope: list[Word]) -> bool:
        """A folder that has them somewhere beneath it, or a pattern that singles them out."""
        is_wide = any(paths.is_wide(path) for word in scope for path in self.places(word))
        patterns = [word.text for word in scope if re.search(r"[*?\[]|(?<!\$)\{", word.text)]
        return is_wide or any(picks for pattern in patterns for _, picks in paths.globs_in(pattern))

    def mention(self, mentioned: list[Word]) -> None:
        for word in mentioned:
            self.words.update(re.findall(r"[^\W_]+", word.text.lower()))
            if any(paths.holds_credentials(word._replace(text=path)) for path in self.places(word)):
                self.effects.add(Effect.CREDENTIALS)


def _only_tells(program: Program, given: list[str]) -> bool:
    root, *subcommands = program.name.split()
    if given in map(words, program.reads_as) or (given in (["--help"], ["--version"]) and not subcommands):
        return True
    verbs = takewhile(lambda word: re.fullmatch(r"[a-z][a-z-]*", word), given) if program.verbs else ()
    return programs()[root].has_help and given == [*verbs, "--help"]


def _by_table(program: Program, arguments: Arguments) -> Reading:
    effects = {effect for effect, flags in program.flags.items() if arguments.may_have(flags)}
    named = named_options(program) | {"--"}
    has_strange_option = any(option not in named for option, _ in arguments.options)
    # --check=false checks nothing, and an option unknown to us could take --check as its value.
    only_checks = arguments.has(program.reads_with) and not arguments.values(program.reads_with)
    if not only_checks or (has_strange_option and program.effect != Effect.READS):
        effects.add(Effect.READS if program.subcommands is not None and arguments.operands else program.effect)
        if program.max_operands is not None and _most_operands(arguments) > program.max_operands:
            effects.add(program.otherwise)
    if has_strange_option and (program.only or program.leads_to_more):
        effects.add(program.otherwise)
    if arguments.unsure and (program.minds_arguments or program.leads_to_more):
        effects.add(Effect.UNKNOWN)
    if program.verbs and arguments.operands:
        effects |= _by_verb(program, arguments.leading)
    if effects <= {Effect.READS}:
        return Reading(effects)
    operands = arguments.operands
    files = {"": [], "operands": operands, "last": operands[-1:], "sources": operands[:-1]}
    return Reading(effects, changed=files[program.changes], deleted=files[program.deletes])


def _most_operands(arguments: Arguments) -> float:
    return len(arguments.operands) if all(word.literal for word in arguments.operands) else float("inf")


def _by_verb(program: Program, operands: list[Word]) -> set[Effect]:
    effects: set[Effect] = set()
    for word in operands if program.verb_at is None else operands[program.verb_at :][:1]:
        matching = (
            e for e, patterns in program.verbs.items() if any(fnmatchcase(word.text, p) for p in words(patterns))
        )
        effects.update(islice(matching, 1))
    return effects or {Effect.UNKNOWN}
