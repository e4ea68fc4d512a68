"""What the tables in programs/ say of a program, and its arguments read by that knowledge."""

from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple

import msgspec

from signoff.processors.command_analysis.effects import Effect
from signoff.processors.command_analysis.syntax import Word
from signoff.processors.command_analysis.tables import table, words

TABLES = ("system", "wrappers", "git", "development", "services")


class Program(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A program, or a subcommand such as `git branch`. Lists are words with spaces between."""

    name: str = ""  # the heading of its table
    effect: Effect = Effect.READS  # of one with subcommands, when it is given none
    also: str = ""  # other names for it
    takes: str = ""  # options that are followed by a value
    switches: str = ""  # options that are not
    flags: dict[Effect, str] = {}  # options that add an effect, in any spelling: -i, -ni, --in-pl
    only: bool = False  # an option that is not named above has the effect `otherwise`
    max_operands: int | None = None  # and so have more operands than this
    otherwise: Effect = Effect.UNKNOWN
    reads_with: str = ""  # options that leave it without its `effect` and `max_operands`, such as --check
    reads_as: tuple[str, ...] = ()  # whole lists of arguments with which it only reads, such as "-v"
    has_help: bool = False  # --help straight after any of its subcommands only prints help
    subcommands: dict[Effect, str] | None = None  # one that is neither here nor in a table of its own is unknown
    shorthand: str = ""  # the table that reads its operands, when the first is no subcommand
    verbs: dict[Effect, str] = {}  # for `gcloud compute disks list`: patterns, of which some operand must match one
    verb_at: int | None = None  # the place of that operand, where it is fixed
    runs_after: int | None = None  # after its options and this many operands comes a command that it runs
    changes: Literal["", "operands", "last", "folders"] = ""  # the files that it writes, when it does more than read
    deletes: Literal["", "operands", "sources"] = ""
    reader: str = ""  # for what a table cannot say: a function in readers/
    options_first: bool = False  # its first operand ends its options

    @property
    def minds_arguments(self) -> bool:
        return bool(self.flags or self.only or self.verbs or self.max_operands is not None)

    @property
    def leads_to_more(self) -> bool:
        return self.options_first or self.subcommands is not None or self.runs_after is not None


class Arguments(NamedTuple):
    options: list[tuple[str, Word | None]]
    operands: list[Word]
    leading: list[Word]  # the operands that cannot be the value of an option unknown to us
    unsure: bool  # some word is made when the command runs, and could be an option

    def values(self, names: str) -> list[Word]:
        return [value for option, value in self.options if value is not None and option in words(names)]

    def has(self, names: str) -> bool:
        return any(option in words(names) for option, _ in self.options)

    def may_have(self, names: str) -> bool:
        """Like `has`, but counts the abbreviations that most programs accept."""
        long_names = [name for name in words(names) if name.startswith("--")]
        return self.has(names) or any(
            name.startswith(option) for option, _ in self.options if len(option) > 2 for name in long_names
        )


@cache
def programs() -> dict[str, Program]:
    known: dict[str, Program] = {}
    for name in TABLES:
        for key, entry in table(f"programs/{name}.toml").items():
            if key == "plain":
                known |= {word: Program(word, Effect(effect)) for effect, text in entry.items() for word in words(text)}
            else:
                program = msgspec.convert(entry, Program)
                parent, space, _ = key.rpartition(" ")
                aliases = [parent + space + alias for alias in words(program.also)]
                known |= dict.fromkeys([key, *aliases], msgspec.structs.replace(program, name=key))
    return known


def subcommand(parent: Program, word: str) -> Program | None:
    """A subcommand inherits the flags of its parent, unless it lists its own."""
    if own := programs().get(f"{parent.name} {word}"):
        return msgspec.structs.replace(own, flags=parent.flags | own.flags)
    effect = next((effect for effect, names in (parent.subcommands or {}).items() if word in words(names)), None)
    return None if effect is None else Program(f"{parent.name} {word}", effect, flags=parent.flags)


def named_options(program: Program) -> frozenset[str]:
    return _all_words(program.takes, program.switches, program.reads_with, *program.flags.values())


@cache
def _all_words(*lists: str) -> frozenset[str]:
    return frozenset(words(" ".join(lists)))


def read_arguments(program: Program, given: list[Word]) -> Arguments:
    """Tell options from operands, as getopt does. Before a subcommand or a command, the first operand ends them."""
    options: list[tuple[str, Word | None]] = []
    operands: list[Word] = []
    leading, unsure = len(given), False
    named, takes, rest = named_options(program), words(program.takes), iter(given)
    for word in rest:
        unsure |= word.loose or (not word.literal and word.text.startswith(("$", "-")))
        if word.text == "--" and program.leads_to_more:
            operands += rest
        elif word.text == "--":
            options.append(("--", None))  # go on looking: an option unknown to us may have taken this as its value
        elif word.text.startswith("-") and word.text != "-":
            for option, value in _options_in(word, named, takes):
                if value is None and option in takes:
                    value = next(rest, None)
                    unsure |= value is not None and value.loose
                elif value is None and option not in named:
                    leading = min(leading, len(operands))
                options.append((option, value))
        else:
            operands += [word, *rest] if program.leads_to_more else [word]
    return Arguments(options, operands, operands[:leading], unsure)


def _options_in(word: Word, named: frozenset[str], takes: list[str]) -> Iterator[tuple[str, Word | None]]:
    name, equals, value = word.text.partition("=")
    if name.startswith("--") or name in named:
        yield name, word._replace(text=value) if equals else None
        return
    for end, letter in enumerate(word.text[1:], 2):
        if f"-{letter}" in takes and word.text[end:]:
            yield f"-{letter}", word._replace(text=word.text[end:])
            return
        yield f"-{letter}", None
