"""Secrets that are known by their own shape: an issuer's token, or a private key.

We use no outside scanner because of its cost: Kingfisher took 4.4 s to load, and 15 microseconds for a tiny scan, of
the 33 that a whole classification may take.
"""

import re
from collections.abc import Iterator

from signoff.processors.findings.literals import is_words
from signoff.processors.work_limit import metered

# What each issuer's tokens start with, what must follow for a guess, and what follows in a true one.
_SHAPES = {
    "sk-": (
        r"[\w-]{20,}",
        r"[A-Za-z0-9]{48,}|(?:or-v1-)?[a-f0-9]{32,}|(?:proj|svcacct|admin|None)-[\w-]{40,}|ant-[a-z]+\d\d-[\w-]{80,}",
    ),
    "[sr]k_(?:live|test)_|whsec_": (r"[A-Za-z0-9]{16,}", r"\w{24,}"),
    "AKIA|ASIA": (r"[A-Z0-9]{16}\b", r"\w+"),
    "gh[pousr]_|npm_|gsk_|xai-|r8_": (r"[A-Za-z0-9]{30,}", r"\w{36,}"),
    "hf_": (r"[A-Za-z0-9]{30,}", r"\w{34,}"),
    "github_pat_": (r"[\w-]{20,}", r"\w{82,}"),
    "glpat-": (r"[\w-]{20,}", r".+"),
    "GOCSPX-|dckr_pat_": (r"[\w-]{20,}", r".{27,}"),
    "pypi-AgE|lin_api_|sbp_|ntn_": (r"[\w-]{20,}", r".{40,}"),
    "xox[abeprs]-|xapp-": (r"\d[A-Za-z0-9-]{9,}", r"(?:[A-Z\d]+-)+\w{24,}"),
    "AIza": (r"[\w-]{35,}", r".{35}"),
    r"ya29\.|hvs\.|SG\.": (r"[\w-]{20,}(?:\.[\w-]+)?", r"\w{24}|.{60,}"),
    "shp(?:at|ss|ca|pa)_|do[por]_v1_|dapi": (r"[a-f0-9]{32,}", r"\w+"),
    "LTAI|AKID": (r"[A-Za-z0-9]{16,}", r"\w{20}|\w{32}"),
    "AGE-SECRET-KEY-1": (r"[A-Z0-9]{50,}", r"\w{58}"),
    "eyJ": (r"[\w-]{10,512}\.eyJ[\w-]{7,}\.[\w-]*", r"[\w-]+\.[\w-]+\.[\w-]{40,}"),
    r"hooks\.slack\.com/services/": (r"T\w+/B\w+/\w{16,}", r"\w+/\w+/\w{24,}"),
}
TOKEN_START = rf"\b(?:{'|'.join(_SHAPES)})"
KEY_HEADER = "-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_SHORTEST_KEY = 40  # characters of Base64; an Ed25519 key has 64

_token = re.compile("|".join(rf"\b(?:{prefix}){rest}" for prefix, (rest, _) in _SHAPES.items()), re.A)
_true_token = re.compile("|".join(f"(?:{prefix})(?:{rest})" for prefix, (_, rest) in _SHAPES.items()), re.A)
# What a manual or a test has in place of a token. The last is the subject of the usual sample of a JWT.
_made_up = re.compile(
    r"(?i:example|sample|dummy|fake|your|(?<!^[sr]k)[-_](?:test|mock|demo|key|token|secret)|abcdef|qwerty)"
    r"|123456|654321|(\w)\1{7}|\.eyJzdWIiOiIxMjM0NTY3ODkw"
)

# Between the lines of a key: space, and what source code needs to quote, join or comment them.
_GAP = r"""(?:[\s"'`,\\#*>.]|\+(?=[\s"'])|//(?=\s)|b(?=["'])){0,200}+"""
_private_key = re.compile(
    rf"{KEY_HEADER}(?:{_GAP}(?:Proc-Type|DEK-Info|Version|Comment): [\w ,.:/()-]{{0,100}}+){{0,4}}+"
    rf"(?P<lines>(?:{_GAP}[A-Za-z0-9+/=]{{16,}}+)++)"
    rf"(?:(?:{_GAP}[A-Za-z0-9+/=]++){{0,2}}+{_GAP}-----END [A-Z ]{{0,40}}-----)?"
)


def tokens(text: str) -> Iterator[tuple[int, int, bool]]:
    """Where each starts and ends, and whether it is certain. Only one in a true shape, and not made up, is."""
    for match in metered(_token.finditer(text), 12):
        if not is_words(match[0]) and "xxxxxxxx" not in match[0].lower():
            head = match[0][:512].replace("AAAA", "")  # Base64 for zeros
            yield *match.span(), bool(_true_token.fullmatch(match[0])) and not _made_up.search(head)


def private_keys(text: str) -> Iterator[tuple[int, int, bool]]:
    """As `tokens`. A header that no key follows, as in code that parses keys, is none."""
    for match in metered(_private_key.finditer(text), 8):
        yield *match.span(), len(match["lines"]) >= _SHORTEST_KEY
