"""Secrets. One of these blocks an action, so references, placeholders and code that handles a secret do not count."""

import re
from collections.abc import Iterator

import re2

from signoff.processors.findings.fields import HARMLESS_TOKEN_NAMES, PASSWORD_NAMES, TOKEN_NAMES, Role
from signoff.processors.findings.folding import DISGUISED, HAN, fold
from signoff.processors.work_limit import metered, spend

MASK = "[masked]"
_MIN_PASSWORD = 4
_MIN_UNQUOTED_PASSWORD = 6
_MIN_TOKEN = 12

Span = tuple[int, int]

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
_TOKEN_START = rf"\b(?:{'|'.join(_SHAPES)})"
_KEY_HEADER = "-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_NAMES = f"{PASSWORD_NAMES}|{TOKEN_NAMES}"
# Between a name and its value. The last form is `{"name": "DB_PASSWORD", "value": ...}`.
_GIVEN = r"""\\*["']?(?:[ \t]*(?:=>|:=|[:=])| is:?\s|[是为]:?|[,\s]+\\*"?value\\*"?:)"""

TRIGGER = "|".join(
    [
        _TOKEN_START,
        _KEY_HEADER,
        rf"(?i:(?:{_NAMES})(?:{_GIVEN}| +[\"'])|--[a-z-]*(?:{_NAMES}) |(?:密码|口令) *[!-~]|identified by )",
        r"(?i:bearer +[\w.~+/=-]{12}|authorization\W+(?:basic|token) )",
        r"://[^\s/@]*:[^\s/]*@",
        r"(?:-u|--user)[ =]\S+:|mysql\w* (?:.* )?-p|sshpass ",
    ]
)

_token = re.compile("|".join(rf"\b(?:{prefix}){rest}" for prefix, rest in _SHAPES.items()), re.A)
_private_key = re.compile(rf"{_KEY_HEADER}((?:[^-]|-(?!----))*+)(?:-----END [A-Z ]{{0,40}}-----)?")
_key_material = re.compile("[A-Za-z0-9+/]{16}")
_authorization = re.compile(r"(?:\bbearer|\bauthorization\W{1,8}(?:basic|token)) +([\w.~+/=-]{12,})", re.A | re.I)
_positional_password = re.compile(
    r"://[^\s/@:]{0,128}:([^\s/?#\"']{1,256})@[\w\[]"
    r"|\bcurl [^\n|;]{0,200}?(?:-u|--user)[ =]['\"]?[^\s:]{1,128}:([^\s'\"]+)"
    r"|\b(?:mysql\w{0,8} (?:[^\n|;]{0,200}? )?-p|sshpass -p ?)['\"]?([^\s'\"]+)",
    re.A,
)
_assignment = re.compile(
    rf"(?P<harmless>{HARMLESS_TOKEN_NAMES})"
    rf"|(?P<name>(?P<password>{PASSWORD_NAMES}|identified by)|{TOKEN_NAMES})(?P<sign>{_GIVEN}| |(?<=[码令]))[ \t]*+"
    # Only looked at, so that a value which is no secret cannot swallow the next name.
    r"""(?=(?P<quote>\\{0,7}["'`])(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\n])){1,512}+)"""
    rf"""|(?P<bare>[^\s"'`,;&\\。、{HAN}]{{1,128}}+))""",
    re.A | re.I,
)
# Without IGNORECASE, `re` finds these several times sooner than `_assignment` or `_nested` would.
_lower_name = re.compile(f"{HARMLESS_TOKEN_NAMES}|{_NAMES}|identified by")
_flag = re.compile(r"--[a-z-]*$")
_rest_of_word = re.compile(r"[\w+/=.-]*", re.A)
_nested = re.compile(rf'(?:{_NAMES})"\s*:\s*[\[{{]([^\]}}]*)', re.I)
_nested_value = re.compile(r'"((?:\\.|[^"\\])*+)(?:"\s*(:)?)?')

# A reference to a secret kept elsewhere, a path, a blank to fill in, or a word about a secret.
_placeholder = re.compile(
    r"\$[A-Z_]+\d?$|\$[a-z_]+$|\$\d$|\$[({]|\$env:|\{\{|[#%]?\{.*\}$|<.*>$|\[.*\]$|%\w+%$|%\(|%s$|:[a-z_]+$"
    r"|(?i:(?:env|vault|secrets?|ref|op|arn|ssm|file|keyring|https?):|(?:os\.environ|process\.env|secrets\.))"
    r"|[~.]{0,2}/\.?[A-Za-z][a-z]{1,11}(?:/[\w./-]*)?$|[A-Z]+(?:_[A-Z]+)+$|\W*$"
    r"|(?i:.*(?:x{5}|\*{3}|\.{3}|…|redacted|placeholder|change[_-]?me|\byour[_ -]|[_-]here$))"
    r"|(?i:(?:none|null|nil|true|false|yes|str|string|text|required|optional|hidden|unset|empty|todo|example|pass"
    r"|options?|argument|parameter|switch|(?:[a-z]+[_ -])*(?:password|passwd|secret|token|key)(?: [a-z0-9 ]+)?\.?)$)",
    re.A,
)
_code = re.compile(r"[A-Za-z_][\w.]*[(\[<]|[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+$|[(\[=-]", re.A)
_word = re.compile(r"[a-z]{0,14}+(?:[A-Z][a-z]{2,14}+)*|\d{1,2}")
# A vertical tab ends a word, but unlike a real line break it does not end a quoted value.
_ESCAPED = {"n": "\v", "r": "\v", "t": "\v", "/": "/"}
_escape = re.compile(rf"\\u([0-9a-fA-F]{{4}})|\\([nrt/])|{DISGUISED}")

# A set of one is RE2's cheapest call. An escape or a disguise can hide where a secret starts.
_suspects = re2.Set.SearchSet()
_suspects.Add(rf'{TRIGGER}|\\|{DISGUISED}|[码令]|(?i:{_NAMES})[\s"\'`]')
_suspects.Compile()

# What each search needs. One pass of RE2 for them all costs less than any one of the searches.
_cues = re2.Set.SearchSet()
_TOKEN_CUE = _cues.Add(_TOKEN_START)
_AUTHORIZATION_CUE = _cues.Add("(?i)bearer|authorization")
_POSITION_CUE = _cues.Add("://|curl |mysql|sshpass ")
_NAME_CUE = _cues.Add(f"(?i){_NAMES}|identified by")
_cues.Compile()


def may_hold_secret(text: str) -> bool:
    return _suspects.Match(text.encode(errors="replace")) is not None


def holds_secret(text: str, role: Role) -> bool:
    """`text` is folded."""
    return is_named_secret(text, role) or next(_spans(_unescaped(text)[0] if "\\" in text else text), None) is not None


def is_named_secret(value: str, role: Role) -> bool:
    if role is Role.PASSWORD:
        return _is_password(value)
    return role is Role.TOKEN and _is_token(re.sub(r"(?i)^(?:bearer|basic|token) ", "", value))


def mask_secrets(text: str) -> str:
    """Mask the secrets in any text, be it JSON, broken JSON or prose, and leave the rest as it is."""
    if not may_hold_secret(text):
        return text
    plain, origin = _unescaped(text)
    pieces, done = [], 0
    for start, end in sorted([*_spans(plain), *_nested_spans(plain)]):
        if origin[start] >= done:
            pieces += [text[done : origin[start]], MASK]
        done = max(done, origin[end])
    return "".join(pieces) + text[done:]


def _unescaped(text: str) -> tuple[str, list[int] | range]:
    """The folded text with its JSON escapes read, and where each of its characters was."""
    spend(len(text) / 25)
    if not _escape.search(text):
        return text, range(len(text) + 1)
    pieces, origin, done = [], list[int](), 0
    for match in metered(_escape.finditer(text), 1.5):
        code, letter = match.groups()
        character = _ESCAPED[letter] if letter else fold(chr(int(code, 16)) if code else match[0])
        pieces += [text[done : match.start()], character]
        origin += range(done, match.start() + len(character))
        done = match.end()
    return "".join(pieces) + text[done:], [*origin, *range(done, len(text) + 1)]


def _spans(text: str) -> Iterator[Span]:
    spend(8 + len(text) / 8 + 2 * text.count("eyJ") + 6 * (text.count("curl ") + text.count("mysql")))
    cues = _cues.Match(text.encode(errors="replace")) or ()
    for match in metered(_token.finditer(text), 8) if _TOKEN_CUE in cues else ():
        if not _is_words(match[0]) and "xxxxxxxx" not in match[0].lower():
            yield match.span()
    for match in _private_key.finditer(text):
        if _key_material.search(match[1]):
            yield match.span()
    for match in metered(_authorization.finditer(text), 8) if _AUTHORIZATION_CUE in cues else ():
        if _is_token(match[1]):
            yield match.span(1)
    for match in metered(_positional_password.finditer(text), 6) if _POSITION_CUE in cues else ():
        if not _placeholder.match(match[match.lastindex or 0]):
            yield match.span(match.lastindex or 0)
    if _NAME_CUE not in cues:
        return
    end = 0
    for match in _at_names(_assignment, text):
        if match.end() >= end and not match["harmless"] and (value := _assigned_secret(match)):
            start = match.start("quoted" if match["quoted"] else "bare")
            end = start + len(value)
            if value == (match["quoted"] or match["bare"]) and (rest := _rest_of_word.match(text, end)):
                end = rest.end()  # the pattern reads only the head of a long value
            yield start, end


def _at_names(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """What `finditer` would give, for a pattern that starts with the name of a secret."""
    spend(len(text) / 14)
    lowered, position = text.encode(errors="replace").lower().decode(), 0  # only ASCII, so that positions hold
    while name := _lower_name.search(lowered, position):
        match = pattern.match(text, name.start())
        spend(6 + min(512, match.end(match.lastgroup or 0) - name.start()) / 3 if match else 2)
        position = match.end() if match else name.start() + 1
        if match:
            yield match


def _assigned_secret(match: re.Match[str]) -> str | None:
    name, sign, start = match["name"], match["sign"], match.start()
    is_secret = _is_password if match["password"] else _is_token
    is_flag = sign in (" ", "=") and _flag.search(match.string, max(0, start - 32), start) is not None
    if quoted := match["quoted"]:
        closes_a_string = sign[:1] not in ("\\", '"', "'") and quoted[0] in " \v,;.+)]}"  # input("Password: ")
        is_figurative = name.lower() == "secret" and sign[:1] == " " and "=" not in sign and not is_flag
        return (
            quoted if is_secret(quoted) and not closes_a_string and not (is_figurative and _is_words(quoted)) else None
        )
    if (
        (sign == " " and not is_flag and name.isascii())
        or _placeholder.match(match["bare"])
        or _code.match(match["bare"])
    ):
        return None
    value = match["bare"].rstrip(".:)]}")
    is_setting = is_flag or (sign == "=" and (name.isupper() or match.string[start - 1 : start] in (";", "?", "&")))
    # Elsewhere a plain word is a variable, or "the password is wrong".
    is_a_word = match["password"] and not is_setting and re.fullmatch(r"[A-Za-z_-]+[!?]?", value)
    return value if len(value) >= _MIN_UNQUOTED_PASSWORD and is_secret(value) and not is_a_word else None


def _nested_spans(text: str) -> Iterator[Span]:
    """Raw JSON such as `"password": {"from": ..., "to": ...}`, where no name stands next to the value."""
    for container in _at_names(_nested, text):
        for match in metered(_nested_value.finditer(text, *container.span(1)), 2):
            if not match[2] and _is_password(match[1]):
                yield match.span(1)


def _is_password(value: str) -> bool:
    spend(2 + min(len(value), 512) / 4)
    return len(value) >= _MIN_PASSWORD and not _placeholder.match(value[:512])


def _is_token(value: str) -> bool:
    is_one_word = len(value) >= _MIN_TOKEN and value.isascii() and " " not in value
    is_public = re.match(r"0x[0-9a-fA-F]{40}$|(?:pk|tok|pm)_", value)  # a coin's address, a payment reference
    return is_one_word and not is_public and not _is_words(value) and _is_password(value)


def _is_words(value: str) -> bool:
    """`sk-learn-compatible-estimators` is a name, not a random string."""
    return all(_word.fullmatch(part) for part in re.split(r"[-_./ ]", value[:512]))
