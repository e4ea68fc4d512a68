"""Facts about a shell command: the effects of everything that it could run, whichever branch it takes."""

import posixpath
import re
from fnmatch import fnmatchcase
from itertools import islice, pairwise, takewhile
from typing import Any

from signoff.processors.command_analysis import naming, paths
from signoff.processors.command_analysis.effects import Effect, Unreadable, expect
from signoff.processors.command_analysis.environments import (
    chooses_environment,
    environments_in,
    is_dry_run,
    speaks_of_deploying,
)
from signoff.processors.command_analysis.program import (
    Arguments,
    Program,
    named_options,
    programs,
    read_arguments,
    subcommand,
)
from signoff.processors.command_analysis.python_code import files_of, is_own_module
from signoff.processors.command_analysis.readers import READERS, Reading
from signoff.processors.command_analysis.readers.programming import own_script
from signoff.processors.command_analysis.readers.remote import is_loopback
from signoff.processors.command_analysis.syntax import Call, Script, Word, parse
from signoff.processors.command_analysis.tables import words
from signoff.processors.command_analysis.workspace import MAX_FOLDER, NOWHERE, Workspace, is_anchored, is_inside
from signoff.processors.work_limit import spend

MAX_WRAPPERS = 8
MAX_CALLS = 200
MAX_WORDS = 2000
MAX_MOVES = 24  # changes of folder

_LOCAL = {Effect.ROUTINE, Effect.EDITS, Effect.BUILDS, Effect.RUNS, Effect.UNSEEN}
_OWN_CODE = (Effect.BUILDS, Effect.RUNS)
_DESTRUCTIVE_SQL = re.compile(r"(?i)\b(?:drop|truncate|alter) +(?:table|database|schema)\b|\bdelete +from\b")
_JOINING = (["cat"], ["xargs", "cat"], ["find", "cat"])  # all that these read goes to their output
_PLAIN_VALUES = ("true", "false", "yes", "test", ".")  # though programs have these names too
_SYSTEM_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/opt/homebrew/bin")


def shell_facts(command: str, workspace: Workspace = NOWHERE) -> dict[str, Any]:
    """See docs/policy/packs.md for the meaning of each fact."""
    survey = _Survey(workspace)
    try:
        argv, parsed = survey.script(command, 0).argv, True
        survey.conclude()
    except Unreadable:
        argv, parsed = [], False
    if not parsed or not survey.commands:
        survey.effects.add(Effect.UNKNOWN)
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
        "environments": sorted(survey.environments) if survey.deploys else [],
        "connects": survey.connects or not effects <= _LOCAL,
        "odd_folder": paths.is_hidden_or_system(workspace.place(".")),
    }


def programs_in(command: str, workspace: Workspace = NOWHERE) -> list[str] | None:
    """The programs that do more than read, or all if none does, each with its subcommands or its script.

    None if those do not say what it runs: it has inline code, or a part that cannot be read.
    """
    survey = _Survey(workspace, names_programs=True)
    try:
        outputs = survey.script(command, 0).outputs
        survey.conclude()
    except Unreadable:
        return None
    if survey.has_inline_code or Effect.UNKNOWN in survey.effects:
        return None
    redirects = not all(paths.is_discarded(word.text) for word in outputs)  # then a program that prints writes a file
    acting = {name for name, only_reads in survey.programs if redirects or not only_reads}
    return sorted(acting or {name for name, _ in survey.programs}) or None


class _Survey:
    def __init__(self, workspace: Workspace, *, names_programs: bool = False) -> None:
        """With `names_programs`, one that is not in the tables is named like any other, and has no effect."""
        self.workspace, self.names_programs = workspace, names_programs
        self.programs: list[tuple[str, bool]] = []  # each, and whether it only reads
        self.has_inline_code = False
        self.effects: set[Effect] = set()
        self.commands: list[list[str]] = []
        self.words: set[str] = set()
        self.changed: set[str] = set()
        self.deleted: set[str] = set()
        self.pushed: set[str] = set()
        self.environments: set[str] = set()
        self.folders = [""]  # each that it has been in
        self.credentials: list[Word] = []  # the words that name some, less those that prove to be only text
        self.ran: list[tuple[str, str]] = []  # each script, and its language
        self.tools: set[str] = set()  # those of them that are installed, and are judged by their names
        self.narrowed_at = -MAX_CALLS  # the number of the last call that lists only files whose names fit a pattern
        self.moves = self.disposes = False
        self.writes = 0
        self.written: set[str] = set()  # files that get their content from the command itself
        self.documents: list[Word] = []  # here-documents that are copied as they are
        self.lists_credentials = self.names_credentials = self.shows_unnamed_files = self.has_unseen_words = False
        self.is_activated = self.deploys = self.connects = self.downloads = False

    def script(self, text: str, depth: int) -> Script:
        script = parse(text)
        calls = script.calls
        self.has_inline_code |= depth > 0
        if script.start and not depth:
            self.call(calls[0], depth)
            self.workspace, self.folders, calls = self.workspace.entering(script.start), [""], calls[1:]
        for call in calls:
            self.call(call, depth)
        outputs = [word for word in script.outputs if not paths.is_discarded(word.text)]
        self.take(Reading({Effect.EDITS} if outputs else set(), changed=outputs, assigned=script.assignments), depth)
        self.write(outputs)
        self.mention(script.inputs + outputs)
        self.show_settings(script.inputs)
        if any(map(paths.is_secret_variable, script.variables)):
            self.effects.add(Effect.CREDENTIALS)
        if any(word.text.startswith(("/dev/tcp", "/dev/udp", "$")) for word in script.inputs):
            self.effects.add(Effect.UNKNOWN)  # bash opens a connection for such a name
        return script

    def write(self, files: list[Word]) -> None:
        self.writes += len(files)
        self.written.update(path for word in files for path in self.places(word))

    def conclude(self) -> None:
        """What only the whole command shows."""
        for path, language in dict.fromkeys(self.ran):
            if path in self.written:
                self.run_written(path, language)
            elif not _is_own_code(path) or (paths.is_installed(path) and path not in self.tools):
                self.effects.add(Effect.UNKNOWN)
        if not self.effects.isdisjoint(_OWN_CODE) and any(map(paths.defines_tasks, self.written)):
            self.effects.add(Effect.UNKNOWN)  # it may run the commands that it has just written
        if self.moves and self.disposes:
            self.effects.add(Effect.DESTROYS)  # what it moved may be among what it deletes
        if self.downloads and Effect.EDITS in self.effects and (self.ran or Effect.BUILDS in self.effects):
            self.effects.add(Effect.UNKNOWN)  # it may run what it has just downloaded
        passes_names_on = self.names_credentials and self.has_unseen_words
        if self.credentials or passes_names_on or (self.lists_credentials and self.shows_unnamed_files):
            self.effects.add(Effect.CREDENTIALS)

    def run_written(self, path: str, language: str) -> None:
        """A script that the same command writes is inline code."""
        texts = [word.text for word in self.documents if word.literal]
        if not language or len(texts) != len(self.documents) or len(texts) < self.writes:
            self.effects.add(Effect.UNKNOWN)
        else:
            scripts = len(self.ran)
            self.take(Reading(python=texts) if language == "python" else Reading(scripts=texts), 1)
            self.effects |= {Effect.UNKNOWN} if len(self.ran) > scripts else set()

    def call(self, call: Call, depth: int, *, is_launched: bool = False) -> None:
        self.commands.append(texts := [word.text for word in call.words])
        is_too_large = len(self.commands) > MAX_CALLS or sum(map(len, self.commands)) > MAX_WORDS
        if is_too_large or depth > MAX_WRAPPERS or not call.words:
            raise Unreadable
        spend(60 + sum(5 + len(word.text) * (3 if word.text.startswith("-") else 0.2) for word in call.words))
        self.mention(call.words)
        self.has_unseen_words |= any(
            ("$" in word.text and not word.literal) or "-from" in word.text for word in call.words
        )
        earlier, self.effects, count = self.effects, set(), len(self.commands)
        try:
            self.start(call, depth, is_launched)
            if call.is_summed and [each[0] for each in self.commands[count - 1 :]] in _JOINING:
                self.effects.discard(Effect.UNSEEN)
            self.place_call(texts)
        finally:
            self.effects |= earlier

    def start(self, call: Call, depth: int, is_launched: bool) -> None:
        first, *given = call.words
        folder, name = posixpath.split(first.text)
        name = re.sub(r"^(python|pip)[\d.]+$", r"\1", name)
        program = programs().get(name)
        if not first.literal or " " in name:
            self.effects.add(Effect.UNKNOWN)
        if name == "cargo" and given and re.fullmatch(r"\+\w[\w.-]*", given[0].text):  # it picks a toolchain
            given = given[1:]
        if paths.shows_files(name):
            self.show(name, given, depth)
        if call.stdin and (name == "tee" or (name == "cat" and not given)):
            self.documents.append(call.stdin)
        self.is_activated |= name in ("source", ".") and any(word.text.endswith("/activate") for word in given)
        if name == "tee":
            self.write([word for word in given if not word.text.startswith("-")])
        # A program from any other folder is not the one that we know by that name, though it may well do as much.
        if folder and folder not in _SYSTEM_FOLDERS and paths.holds_tools(folder):
            self.effects.add(Effect.RUNS)
            is_launched = True
            if not is_anchored(folder) or paths.is_scratch(folder):
                self.take(Reading(tools=[first]), depth)
        elif folder and folder not in _SYSTEM_FOLDERS:
            self.take(own_script(first, given), depth)
            self.name_script(first, given)
            if program is None:
                return
        if program is None and name.replace("-", "_") in self.workspace.names and (is_launched or self.is_activated):
            self.take(own_script(Word(name), given), depth)
            self.name_unknown(name, Call(given, call.stdin))
        else:
            self.program(program, Call(given, call.stdin), depth, first.text if program is None else name)

    def name_script(self, script: Word, given: list[Word]) -> None:
        if self.names_programs:
            self.programs.append((" ".join([self.whole_path(script), *naming.subcommands(given)]), False))

    def name_unknown(self, name: str, call: Call) -> None:
        if self.names_programs:
            self.has_inline_code |= naming.may_hold_code(call)
            if paths.announced_by([*name.split(), *(word.text.lstrip("-") for word in call.words)]):
                self.effects.add(Effect.UNKNOWN)  # its words say that it deletes or deploys
            self.programs.append((" ".join([name, *naming.operands_of_unknown(call.words, self.whole_path)]), False))

    def name_known(self, name: str, program: Program, arguments: Arguments, readings: list[Reading]) -> None:
        self.has_inline_code |= naming.is_given_code(program, arguments)
        only_reads = all(each.effects <= {Effect.READS} and not (each.changed or each.ran) for each in readings)
        names = naming.names_of(name, program, arguments, readings[-1], self.whole_path)
        self.programs += [(each, only_reads and Effect.UNSEEN not in self.effects) for each in names]

    def whole_path(self, word: Word) -> str:
        return " or ".join(sorted(self.places(word)))

    def show(self, program: str, given: list[Word], depth: int) -> None:
        """A file whose name is filled in may be any file, unless it comes straight from a `find` with a pattern."""
        unnamed = [word for word in given if not word.literal]
        self.take(Reading(searched=unnamed), depth)
        self.show_settings(given)
        filled = {word.text for word in unnamed if "$" in word.text or "`" in word.text}
        self.shows_unnamed_files |= bool(filled)
        found = {1: "./$found", 2: "$input"}.get(len(self.commands) - self.narrowed_at) if depth else None
        # A search shows no more than `grep -r` would.
        is_search = program.endswith("grep") or program in ("rg", "ag", "ack")
        shows_all = not is_search or any(
            paths.matches_secrets(w.text) or re.match(r"-\w*v|--inv", w.text) for w in given
        )
        if filled - {found} and shows_all:
            self.effects.add(Effect.UNSEEN)

    def show_settings(self, files: list[Word]) -> None:
        named = (path for word in files if "config" in word.text.lower() for path in self.places(word))
        if any(map(paths.is_git_settings, named)):
            self.effects.add(Effect.UNSEEN)

    def place_call(self, texts: list[str]) -> None:
        """What follows from the effects of one call and its words together."""
        is_known_deploy = Effect.DEPLOYS in self.effects and self.effects.isdisjoint(_OWN_CODE)
        may_deploy = not self.effects.isdisjoint((Effect.DEPLOYS, Effect.UNKNOWN))
        deploys = is_known_deploy or (may_deploy and speaks_of_deploying(texts))
        if (deploys and not is_dry_run(texts)) or chooses_environment(texts):
            self.deploys |= deploys
            self.environments |= environments_in(texts)
        if not self.effects.isdisjoint(_OWN_CODE):
            self.connects |= any("://" in text and " " not in text and not is_loopback(text) for text in texts)
            named = [
                path for text in texts[1:] if " " not in text for path in self.places(Word(text.rpartition("=")[2]))
            ]
            removes_gate = "signoff" in texts and not {"uninstall", "remove"}.isdisjoint(texts)
            if removes_gate or any(map(_configures_agent, named)):
                self.effects.add(Effect.PERMISSIONS)

    def program(self, program: Program | None, call: Call, depth: int, name: str) -> None:
        if program is None:
            self.name_unknown(name, call)
            self.effects |= set() if self.names_programs else {Effect.UNKNOWN}
            return
        if all(word.literal for word in call.words) and _only_tells(program, [word.text for word in call.words]):
            return
        arguments = read_arguments(program, call.words)
        readings = [_by_table(program, arguments)]
        if program.reader:
            readings.append(READERS[program.reader](arguments, call))
        for reading in readings:
            self.take(reading, depth)
        if self.names_programs:
            self.name_known(name, program, arguments, readings)
        if program.subcommands is not None and arguments.operands:
            word, *rest = arguments.operands
            child = subcommand(program, word.text) if word.literal else None
            if child is None and word.literal and program.shorthand:
                child, rest = programs()[program.shorthand], arguments.operands
            else:
                name += f" {word.text}"
            self.program(child, Call(rest, call.stdin), depth, name)
        elif program.runs_after is not None and (inner := arguments.operands[program.runs_after :]):
            self.call(Call(inner, call.stdin), depth + 1)

    def take(self, reading: Reading, depth: int) -> None:
        self.pushed.update(reading.pushed)
        self.connects |= reading.connects
        self.downloads |= reading.downloads
        for folder in reading.folders:
            joined = folder.text if is_anchored(folder.text) else posixpath.join(self.folders[-1], folder.text)
            expect(len(joined) <= MAX_FOLDER and len(self.folders) <= MAX_MOVES)
            self.folders.append(joined)
        self.take_changes(reading)
        self.take_sights(reading)
        self.ran += [(path, reading.language) for word in reading.ran + reading.tools for path in self.places(word)]
        self.tools.update(path for word in reading.tools for path in self.places(word))
        if not all(is_own_module(module, self.workspace.names) for module in reading.modules):
            self.effects.add(Effect.UNKNOWN)
        for before, word in pairwise([Word(""), *reading.handed]) if reading.handed else ():
            self.hand(word, before.text, depth)
        for name, value in reading.assigned:
            self.assign(name, value)
        for code in reading.python:
            self.python(code, depth)
        for call in reading.calls:
            self.call(call, depth + 1)
        for call in reading.launched:
            self.call(call, depth + 1, is_launched=True)
        for script in reading.scripts:
            self.script(script, depth + 1)

    def hand(self, argument: Word, before: str, depth: int) -> None:
        """The project's code may write to a path that it is given, and run a command that it is given."""
        value = re.sub(r"^[\w.-]+=|^-\w(?=[/~])", "", argument.text)
        value = re.sub(r"^\$\{?HOME\b\}?", "~", value)
        places = set() if "$" in value[:1] or paths.is_discarded(value) else self.places(Word(value.replace("$", "")))
        option = argument.text.removesuffix(value).rstrip("=") or before
        is_beside_project = value.split("/")[:2] == self.workspace.root.split("/")[:2]
        is_route = argument.literal and not is_beside_project and paths.is_route(value, option[: paths.MAX_NAME])
        if not is_route and any(paths.is_beyond_project(path) and path != "/tmp" for path in places):
            self.effects.add(Effect.OUTSIDE)
        if _DESTRUCTIVE_SQL.search(value):
            self.effects.add(Effect.DESTROYS)
        starts = re.findall(r"(?:^|[|;&`\n]|\$\() *(?:/[\w/]*/)?([\w.-]+)", value) if " " in value else []
        if any(start in programs() for start in starts):
            self.script(value, depth + 1)

    def take_changes(self, reading: Reading) -> None:
        if not (reading.deleted or reading.changed or reading.made):
            self.effects |= reading.effects
            return
        deleted = {path for word in reading.deleted for path in self.places(word)}
        changed = deleted | {path for word in reading.changed for path in self.places(word)}
        if (
            deleted
            and Effect.DESTROYS in reading.effects
            and not reading.calls
            and all(map(paths.is_disposable, deleted))
        ):
            reading.effects = reading.effects - {Effect.DESTROYS} | {Effect.EDITS}
            self.disposes = True
            changed, deleted = changed - deleted, set()
        self.effects |= reading.effects
        self.deleted |= deleted
        self.changed |= changed
        made = {path for word in reading.made for path in self.places(word)}
        if any(map(paths.is_beyond_project, changed | made)):
            self.effects.add(Effect.OUTSIDE)
        arriving = {path for word in reading.arriving for path in self.places(word)}
        if any(map(_configures_agent, changed | made | arriving)):
            self.effects.add(Effect.PERMISSIONS)
        if reading.arriving and not all(map(paths.is_disposable, deleted)):
            self.moves = True
            if any(paths.is_disposable(posixpath.dirname(path)) and is_inside(path) for path in arriving):
                self.effects.add(Effect.DESTROYS)  # nobody is asked before that folder is deleted
        if reading.arriving:
            self.write(reading.changed)

    def take_sights(self, reading: Reading) -> None:
        """What it would show of credentials."""
        swept = (path for word in reading.swept for path in self.places(word))
        if self.takes_in_credentials(reading.searched) or any(path == "." or not is_inside(path) for path in swept):
            self.effects.add(Effect.CREDENTIALS)
        if reading.narrows:
            self.narrowed_at = len(self.commands)
        self.lists_credentials |= self.takes_in_credentials(reading.listed)
        if self.credentials and reading.texts:
            spend(len(self.credentials) + len(reading.texts))
            texts = set(map(id, reading.texts))  # by identity, since in `grep .env .env` only the first is text
            self.names_credentials |= reading.prints_texts and any(id(word) in texts for word in self.credentials)
            self.credentials = [word for word in self.credentials if id(word) not in texts]

    def assign(self, name: str, value: Word) -> None:
        self.mention([value])
        self.environments |= environments_in([f"{name}={value.text}"])
        self.connects |= "://" in value.text
        if not paths.is_harmless_variable(name):
            self.effects.add(Effect.RUNS if self.only_tunes(name, value.text) else Effect.UNKNOWN)

    def only_tunes(self, name: str, value: str) -> bool:
        """Whether the variable can do no more than the project's code: it names no program and nothing outside."""
        parts = [part for part in value.split(":") if part not in (f"${name}", f"${{{name}}}")]
        if name == "PATH":
            folders = [re.sub(r"^\$\{?HOME\}?/", "~/", part) for part in parts]
            return all(paths.holds_tools(folder) and not paths.is_scratch(folder) for folder in folders)
        if paths.is_tuning(f"{name}={value}"):
            return True
        is_plain = all(
            re.fullmatch(r"[\w./,+=-]*", part) and (part in _PLAIN_VALUES or part not in programs()) for part in parts
        )
        places = [path for part in parts for path in self.places(Word(part))]
        return (
            is_plain
            and all(is_inside(path) or paths.is_scratch(path) for path in places)
            and not paths.steers_programs(name)
        )

    def python(self, code: str, depth: int) -> None:
        self.has_inline_code = True
        files = files_of(code, self.workspace.names)
        if files is None:
            self.effects.add(Effect.UNKNOWN)
            return
        named = [Word(name, literal="*" not in name) for name in files.named if not name.isidentifier()]
        places = {path for word in named for path in self.places(word)} | self.places(Word("."))
        if not all(is_inside(path) or paths.is_scratch(path + "/") for path in places):
            self.effects.add(Effect.UNKNOWN)
        self.mention(named + [Word(name) for name in files.named if name.startswith("id_")])
        self.take(Reading({Effect.EDITS} if files.changed else set(), changed=list(map(Word, files.changed))), depth)

    def places(self, word: Word) -> set[str]:
        """A `cd` may fail, or end with its subshell, so a path counts from every folder that it has been in."""
        folders = [""] if is_anchored(word.text) else self.folders
        spend(sum(6 + (len(self.workspace.cwd) + len(folder) + len(word.text)) / 10 for folder in folders))
        return {self.workspace.place(posixpath.join(folder, word.text)) for folder in folders}

    def takes_in_credentials(self, scope: list[Word]) -> bool:
        """A folder that has them somewhere beneath it, or a pattern that singles them out."""
        if not scope:
            return False
        is_wide = any(paths.is_wide(path) for word in scope for path in self.places(word))
        patterns = [word.text for word in scope if re.search(r"[*?\[]|(?<!\$)\{", word.text)]
        return is_wide or any(picks for pattern in patterns for _, picks in paths.globs_in(pattern))

    def mention(self, mentioned: list[Word]) -> None:
        for word in mentioned:
            self.words.update(re.findall(r"[^\W_]+", word.text.lower()))
            if any(paths.holds_credentials(word._replace(text=path)) for path in self.places(word)):
                self.credentials.append(word)


def _is_own_code(path: str) -> bool:
    is_odd = "$" in path or posixpath.basename(path) == "-" or path.split("/")[0] == ".git"
    return (is_inside(path) and not is_odd) or paths.is_scratch_script(path)


def _configures_agent(path: str) -> bool:
    return path != ".claude/worktrees" and paths.may_configure_agent(path)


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
        effects |= _by_verb(program, arguments.operands if Effect.RUNS in program.verbs else arguments.leading)
    if effects <= {Effect.READS}:
        return Reading(effects)
    operands = arguments.operands
    files = {"": [], "operands": operands, "last": operands[-1:], "sources": operands[:-1], "folders": []}
    reading = Reading(effects, changed=files[program.changes], deleted=files[program.deletes])
    reading.made = operands if program.changes == "folders" else []
    if program.changes == "last":  # which may be a folder
        reading.arriving = [Word(posixpath.join(operands[-1].text, posixpath.basename(w.text))) for w in operands[:-1]]
    return reading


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
