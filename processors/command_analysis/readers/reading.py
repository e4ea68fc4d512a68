"""What a reader finds in one call."""

from dataclasses import dataclass, field

from signoff.processors.command_analysis.effects import Effect
from signoff.processors.command_analysis.syntax import Call, Word


@dataclass
class Reading:
    effects: set[Effect] = field(default_factory=set)
    calls: list[Call] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    launched: list[Call] = field(default_factory=list)  # calls that may be of the project's own program
    python: list[str] = field(default_factory=list)  # inline code
    ran: list[Word] = field(default_factory=list)  # files and folders whose code it runs
    tools: list[Word] = field(default_factory=list)  # installed files that it runs, and that are judged by their names
    modules: list[str] = field(default_factory=list)  # that it runs, and that may not be the project's
    handed: list[Word] = field(default_factory=list)  # the arguments of the project's own code
    language: str = ""  # of those, where inline code of that language can be read
    texts: list[Word] = field(default_factory=list)  # words that it prints or matches, and does not open
    prints_texts: bool = False  # so that another program may take them for files
    connects: bool = False  # it may send something to an address that it is given
    downloads: bool = False
    assigned: list[tuple[str, Word]] = field(default_factory=list)
    folders: list[Word] = field(default_factory=list)
    changed: list[Word] = field(default_factory=list)
    arriving: list[Word] = field(default_factory=list)  # files that it writes if its last operand is a folder
    made: list[Word] = field(default_factory=list)  # folders
    deleted: list[Word] = field(default_factory=list)
    searched: list[Word] = field(default_factory=list)  # folders and patterns, of which it shows what the files hold
    swept: list[Word] = field(default_factory=list)  # folders, of which it would show the secrets in a `.env`
    listed: list[Word] = field(default_factory=list)  # folders and patterns, of which it names the files
    narrows: bool = False  # it lists only files whose names fit a pattern
    pushed: list[str] = field(default_factory=list)


def unless(is_fine: object, effect: Effect = Effect.UNKNOWN) -> Reading:
    return Reading(set() if is_fine else {effect})


def setting(word: Word) -> tuple[str, Word]:
    name, _, value = word.text.partition("=")
    return name, word._replace(text=value)
