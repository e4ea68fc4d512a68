"""`matches` for conditions. CEL's own compiles its pattern at every call, and its work cannot be counted."""

from collections.abc import Callable
from functools import lru_cache

import re2
from cel_expr_python import cel

from signoff.processors.work_limit import Exhausted, spend

NAME = "Matches"  # as long as `matches`, so that the columns in an error still hold


@lru_cache(maxsize=1024)
def _compiled(pattern: str) -> Callable[[bytes], object]:
    options = re2.Options()
    options.log_errors, options.never_capture = False, True
    try:
        return re2.compile(pattern.encode(), options).search  # type: ignore[no-any-return]
    except re2.error as error:
        raise ValueError(f"invalid regular expression: {error.args[0].decode(errors='replace')}") from None


def _matches(text: str, pattern: str) -> bool:
    try:
        spend(6 + len(text) / 50)
    except Exhausted:  # raising at every turn of a loop would be slow; the condition sees the refusal afterwards
        return False
    return _compiled(pattern)(text.encode()) is not None


FUNCTION = cel.FunctionDecl(
    NAME,
    [
        cel.Overload(f"{NAME}{is_member}", cel.Type.BOOL, [cel.Type.STRING] * 2, is_member, _matches)
        for is_member in (True, False)
    ],
)
