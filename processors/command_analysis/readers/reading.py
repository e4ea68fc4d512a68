"""What a reader finds in one call."""

from dataclasses import dataclass, field

from signoff.processors.command_analysis.effects import Effect
from signoff.processors.command_analysis.syntax import Call, Word


@dataclass
class Reading:
    effects: set[Effect] = field(default_factory=set)
    calls: list[Call] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    assigned: list[tuple[str, Word]] = field(default_factory=list)
    folders: list[Word] = field(default_factory=list)
    changed: list[Word] = field(default_factory=list)
    deleted: list[Word] = field(default_factory=list)
    searched: list[Word] = field(default_factory=list)  # folders and patterns, of which it shows what the files hold
    listed: list[Word] = field(default_factory=list)  # folders and patterns, of which it names the files
    pushed: list[str] = field(default_factory=list)


def unless(is_fine: object, effect: Effect = Effect.UNKNOWN) -> Reading:
    return Reading(set() if is_fine else {effect})
