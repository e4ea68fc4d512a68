"""The words in which commands and queries are described to rules."""

from enum import StrEnum


class Effect(StrEnum):
    READS = "reads"
    ROUTINE = "routine"  # adds, and loses nothing: a folder, a commit, a branch, a pull request
    EDITS = "edits"  # changes files of the project, or chosen rows
    BUILDS = "builds"  # tests, builds, installs
    RUNS = "runs"  # runs a script of the project, or inline code that plainly stays inside it
    UNSEEN = "unseen"  # shows files whose names are not in the command, or Git's settings
    OUTSIDE = "outside"  # changes the machine, a service or a file beyond the project, or sends data away
    DESTROYS = "destroys"
    PERMISSIONS = "permissions"
    CREDENTIALS = "credentials"
    MIGRATES = "migrates"
    DEPLOYS = "deploys"
    UNKNOWN = "unknown"


class Unreadable(Exception):
    """The text does not parse, passes a bound, or could mean something else to the program that runs it."""


def expect(condition: object) -> None:
    if not condition:
        raise Unreadable
