"""For programs whose arguments are a language of their own, which a table cannot describe."""

from collections.abc import Callable

from signoff.processors.command_analysis.program import Arguments
from signoff.processors.command_analysis.readers.local import (
    awk,
    compare,
    date,
    jq,
    listing,
    pager,
    printenv,
    search,
    sed,
    service,
    settings,
    tar,
    xxd,
)
from signoff.processors.command_analysis.readers.reading import Reading
from signoff.processors.command_analysis.readers.remote import fetch, lookup, resources, sql_client, sqlite, wget
from signoff.processors.command_analysis.readers.repository import git, git_checkout, git_config, git_fetch, git_push
from signoff.processors.command_analysis.readers.wrappers import (
    cd,
    command,
    env,
    find,
    joined,
    python,
    read,
    shell,
    shell_options,
    xargs,
)
from signoff.processors.command_analysis.syntax import Call

__all__ = ["READERS", "Reading"]

READERS: dict[str, Callable[[Arguments, Call], Reading]] = {
    reader.__name__: reader
    for reader in (
        *(awk, compare, date, jq, listing, pager, printenv, search, sed, service, settings, tar, xxd),
        *(fetch, lookup, resources, sql_client, sqlite, wget),
        *(git, git_checkout, git_config, git_fetch, git_push),
        *(cd, command, env, find, joined, python, read, shell, shell_options, xargs),
    )
}
