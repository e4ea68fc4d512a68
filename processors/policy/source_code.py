"""The code in a file's text, without its comments and prose.

This is no full lexer: it knows only comments and strings, so that it reads any fragment in linear time. What it cannot
place, such as a comment that never ends, counts as code.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from signoff.processors.work_limit import spend

_QUOTED = r""""(?:[^"\\\n]|\\.)*+"?|'(?<!\w')(?:[^'\\\n]|\\.)*+'?"""
# A fragment may start inside a docstring, so bare quotes open one only at the start or after `:`, `=` or `(`.
_DOCSTRING = (
    r'''(?:(?:\A|[:=(])\s*+[rRuU]?|(?=(?:"""|\'\'\')\w))(?P<quotes>"""|\'\'\')(?s:.*?)(?:(?P=quotes)|(?P<open>\Z))'''
)
_HASH = r"#(?<!\S#)(?![\[{]).*"
_SLASHES = r"//(?<![:\\]//).*"
_BLOCK = r"/\*(?<![\w/.*\\]/\*)(?s:.*?)(?:\*/|(?P<open>\Z))"
_MANUAL = r"\n=(?:head|pod|item|over|begin|encoding)(?s:.*?)(?:\n=(?:cut|end)|\Z)"


class Syntax(NamedTuple):
    kind: str  # `source`, `prose` or `other`
    tokens: re.Pattern[str] | None = None


def _syntax(kind: str, *comments: str) -> Syntax:
    return Syntax(kind, re.compile(f"(?P<comment>{'|'.join(comments)})|{_QUOTED}"))


_PROSE, _UNKNOWN = Syntax("prose"), Syntax("other")
_BY_SUFFIX = {
    suffix: syntax
    for suffixes, syntax in {
        "c cc cjs cpp cs cts cxx dart go h hh hpp java js jsx kt m mjs mm mts rs scala swift ts tsx zig"
        " css less scss proto svelte vue": _syntax("source", _SLASHES, _BLOCK),
        "php": _syntax("source", _SLASHES, _BLOCK, _HASH),
        "py pyi pyx ipynb ex exs jl": _syntax("source", _DOCSTRING, _HASH),
        "pl pm r rb t": _syntax("source", _MANUAL, _HASH),
        "bash cfg conf ini properties ps1 sh tf toml yaml yml zsh": _syntax("other", _HASH),
        "gradle groovy json jsonc kts": _syntax("other", _SLASHES, _BLOCK),
        "adoc markdown md mdx po pod rdoc rst": _PROSE,
    }.items()
    for suffix in suffixes.split()
}
_prose_name = re.compile(r"(?:authors|changelog|changes|copying|licen[cs]e|notes|notice|readme)(?:-[\w-]+)?(?:\.txt)?")
_quoted = re.compile(_QUOTED)
_sentence = re.compile(r"""["'][^()=]*$""")


def syntax_of(paths: Iterable[str]) -> Syntax:
    """Text that may go to files of several kinds is all taken for code."""
    names = {path.rpartition("/")[2].lower() for path in paths}
    found = {_PROSE if _prose_name.fullmatch(n) else _BY_SUFFIX.get(n.rpartition(".")[2], _UNKNOWN) for n in names}
    return found.pop() if len(found) == 1 else _UNKNOWN


def code_lines(text: str, syntax: Syntax) -> list[str]:
    """The lines that hold code, with their indentation."""
    if syntax is _PROSE:
        return []
    spend(2 + len(text) / 12 + text.count("\n") / 2)
    if syntax.tokens:
        text = syntax.tokens.sub(_unless_comment, text.replace("\r\n", "\n").replace("\r", "\n"))
    return [code for line in text.split("\n") if (code := line.rstrip())]


def without_sentences(code: str, syntax: Syntax) -> str:
    """Empties each string of several words. A single word, such as a role or a key, is part of the logic."""
    if syntax.kind != "source":
        return code
    spend(len(code) / 25)
    return _quoted.sub(_unless_sentence, code)


def _unless_comment(token: re.Match[str]) -> str:
    spend(1)
    if token["comment"] is None or token.groupdict().get("open") is not None:
        return token[0]
    return token[0][0] if token[0][0] in ":=(" else ""


def _unless_sentence(string: re.Match[str]) -> str:
    spend(1)
    text = string[0]
    return '""' if " " in text and text[0] == text[-1] and _sentence.match(text) else text
