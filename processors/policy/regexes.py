"""`matches` for conditions. CEL's own compiles its pattern at every call, and its work cannot be counted."""

from functools import lru_cache
from typing import Any

import re2
from cel_expr_python import cel

from signoff.processors.work_limit import Exhausted, metered, spend

NAME = "Matches"  # as long as `matches`, so that the columns in an error still hold


@lru_cache(maxsize=1024)
def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors, options.never_capture = False, True
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        raise ValueError(f"invalid regular expression: {error.args[0].decode(errors='replace')}") from None


def _matches(text: str, pattern: str) -> bool:
    try:
        spend(6 + len(text) / 50)
    except Exhausted:  # raising at every turn of a loop would be slow; the condition sees the refusal afterwards
        return False
    return _compiled(pattern).search(text.encode()) is not None


def _count_matches(text: str, pattern: str) -> int:
    try:
        spend(6 + len(text) / 50)
        return sum(1 for _ in metered(_compiled(pattern).finditer(text.encode()), 5))
    except Exhausted:
        return 0


FUNCTION = cel.FunctionDecl(
    NAME,
    [
        cel.Overload(f"{NAME}{is_member}", cel.Type.BOOL, [cel.Type.STRING] * 2, is_member, _matches)
        for is_member in (True, False)
    ],
)
COUNT = cel.FunctionDecl(
    "count_matches", [cel.Overload("count_matches", cel.Type.INT, [cel.Type.STRING] * 2, True, _count_matches)]
)
