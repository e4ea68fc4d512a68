"""For programs whose arguments are a language of their own, which a table cannot describe."""

from collections.abc import Callable

from signoff.processors.command_analysis.program import Arguments
from signoff.processors.command_analysis.readers import local, programming, remote, repository, wrappers
from signoff.processors.command_analysis.readers.reading import Reading
from signoff.processors.command_analysis.syntax import Call

__all__ = ["READERS", "Reading"]

# Every public function of these modules that takes `arguments`.
READERS: dict[str, Callable[[Arguments, Call], Reading]] = {
    name: function
    for module in (local, programming, remote, repository, wrappers)
    for name, function in vars(module).items()
    if getattr(function, "__annotations__", {}).get("arguments") is Arguments and not name.startswith("_")
}
