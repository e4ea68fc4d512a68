"""Text as a reader sees it: full-width letters as plain ones, invisible characters gone."""

import re
import unicodedata
from functools import cache

from signoff.processors.work_limit import spend

_INVISIBLE = "\u00ad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufe00-\ufe0f\ufeff\U000e0000-\U000e01ef"
_SPACES = "\u00a0\u2000-\u200a\u202f\u205f\u3000"
_DASHES = "\u2010-\u2013\u2212"
_DIGITS = "\u0660-\u0669\u06f0-\u06f9\u0966-\u096f"
_WIDE_AND_STYLED = "\ufe50-\ufe6b\uff01-\uff5e\uffe0-\uffe6\U0001d400-\U0001d7ff"

DISGUISED = f"[{_INVISIBLE}{_SPACES}{_DASHES}{_DIGITS}{_WIDE_AND_STYLED}]"
HAN = "\u4e00-\u9fff"

_disguised = re.compile(DISGUISED)


def fold(text: str) -> str:
    if text.isascii():
        return text
    folded, changes = _disguised.subn(lambda match: _plain(match[0]), text)
    spend(1 + len(text) / 50 + changes / 2)
    return folded


@cache
def _plain(character: str) -> str:
    if re.match(f"[{_INVISIBLE}]", character):
        return ""
    if re.match(f"[{_DASHES}]", character):
        return "-"
    if character.isdecimal():
        return str(int(character))
    return unicodedata.normalize("NFKC", character)[0]
