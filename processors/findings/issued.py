"""Secrets that are known by their own shape: an issuer's token, or a private key."""

import re
from collections.abc import Iterator

from signoff.processors.findings.literals import is_words
from signoff.processors.work_limit import metered

# What each issuer's tokens start with, and what follows.
_SHAPES = {
    "sk-": r"[\w-]{20,}",
    "[sr]k_(?:live|test)_|whsec_": r"[A-Za-z0-9]{16,}",
    "AKIA|ASIA": r"[A-Z0-9]{16}\b",
    "gh[pousr]_|hf_|npm_|gsk_|xai-|r8_": r"[A-Za-z0-9]{30,}",
    "github_pat_|glpat-|GOCSPX-|pypi-AgE|dckr_pat_|lin_api_|sbp_|ntn_": r"[\w-]{20,}",
    "xox[abeprs]-|xapp-": r"\d[A-Za-z0-9-]{9,}",
    "AIza": r"[\w-]{35,}",
    r"ya29\.|hvs\.|SG\.": r"[\w-]{20,}(?:\.[\w-]+)?",
    "shp(?:at|ss|ca|pa)_|do[por]_v1_|dapi": r"[a-f0-9]{32,}",
    "LTAI|AKID": r"[A-Za-z0-9]{16,}",
    "AGE-SECRET-KEY-1": r"[A-Z0-9]{50,}",
    "eyJ": r"[\w-]{10,512}\.eyJ[\w-]{7,}\.[\w-]*",
    r"hooks\.slack\.com/services/": r"T\w+/B\w+/\w{16,}",
}
TOKEN_START = rf"\b(?:{'|'.join(_SHAPES)})"
KEY_HEADER = "-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_SHORTEST_KEY = 40  # characters of Base64; an Ed25519 key has 64

_token = re.compile("|".join(rf"\b(?:{prefix}){rest}" for prefix, rest in _SHAPES.items()), re.A)
# What a manual prints in place of a token. The last two are an unsigned JWT, and the subject of the usual sample.
_sample = re.compile(r"(?i:example|sample|dummy|fake|your)|(\w)\1{7}|\.$|\.eyJzdWIiOiIxMjM0NTY3ODkw")

# Between the lines of a key: space, and what source code needs to quote, join or comment them.
_GAP = r"""(?:[\s"'`,\\#*>.]|\+(?=[\s"'])|//(?=\s)|b(?=["'])){0,200}+"""
_private_key = re.compile(
    rf"{KEY_HEADER}(?:{_GAP}(?:Proc-Type|DEK-Info|Version|Comment): [\w ,.:/()-]{{0,100}}+){{0,4}}+"
    rf"(?P<lines>(?:{_GAP}[A-Za-z0-9+/=]{{16,}}+)++)"
    rf"(?:(?:{_GAP}[A-Za-z0-9+/=]++){{0,2}}+{_GAP}-----END [A-Z ]{{0,40}}-----)?"
)


def tokens(text: str) -> Iterator[tuple[int, int, bool]]:
    """Where each starts and ends, and whether it is certain. One that looks like a sample is not."""
    for match in metered(_token.finditer(text), 12):
        if not is_words(match[0]) and "xxxxxxxx" not in match[0].lower():
            yield *match.span(), not _sample.search(match[0][:512].replace("AAAA", ""))  # Base64 for zeros


def private_keys(text: str) -> Iterator[tuple[int, int, bool]]:
    """As `tokens`. A header that no key follows, as in code that parses keys, is none."""
    for match in metered(_private_key.finditer(text), 8):
        yield *match.span(), len(match["lines"]) >= _SHORTEST_KEY
