"""Whether a URL or a host name holds a code, where a person would have written words."""

import re
from base64 import b32decode, urlsafe_b64decode

from signoff.processors.work_limit import metered

_long = re.compile(r"[A-Za-z0-9+=%]{32}")
_piece = re.compile(r"[A-Za-z0-9]{6,}|[A-Za-z0-9]{2,}(?==)")
_syllable = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_MAX_PIECES = 64


def holds_code(text: str) -> bool:
    if _long.search(text):
        return True
    pieces = _piece.findall(text)
    return len(pieces) > _MAX_PIECES or any(_is_jumbled(each) or _decodes_to_text(each) for each in metered(pieces, 12))


def _is_jumbled(piece: str) -> bool:
    """Whether it looks encoded: it switches between upper case, lower case and digits more often than words do."""
    syllables = len(_syllable.findall(piece))
    return len(piece) >= 8 and syllables >= 4 and len(piece) < 3 * syllables


def _decodes_to_text(piece: str) -> bool:
    for decode in (_base64, _base32, _hex):
        try:
            text = decode(piece).decode().rstrip("\n")
        except ValueError:
            continue
        if text and text.isprintable() and (text.isascii() or not piece[1:].islower()):
            return True
    return False


def _base64(piece: str) -> bytes:
    return urlsafe_b64decode(piece + "==")


def _base32(piece: str) -> bytes:
    return b"" if piece.isalpha() and len(piece) < 10 else b32decode(piece + "=" * (-len(piece) % 8), casefold=True)


def _hex(piece: str) -> bytes:
    return b"" if piece.isdigit() and len(piece) < 10 else bytes.fromhex(piece)  # a short number is a record's id
