"""Whether a value under the name of a secret could be one, and whether it could be anything more than a value."""

import re

from signoff.processors.work_limit import spend

_MIN_PASSWORD = 3
_MIN_PIN = 4
_MIN_TOKEN = 12
_LONGEST_READ = 512

# A reference to a secret kept elsewhere, a path, a blank to fill in, or a word about a secret.
_placeholder = re.compile(
    r"\$[A-Z_][A-Z_\d]*$|\$[a-z_]+(?:[A-Z][a-z]+)*$|\$\d$|\$[({]|\$env:|\{\{|[#%]?\{.*\}$|<.*>$|\[.*\]$|%\w+%$|%\(|%s$"
    r"|(?:\$[A-Za-z_]+\W*){2,}$|[A-Z][a-z]+\[[\w., ]+\]$|[:@][a-z_]+$|\[(?:masked|secret|encrypted)"
    r"|(?i:(?:env|vault|secrets?|ref|op|arn|ssm|file|keyring|https?|urn):|(?:os\.environ|process\.env|secrets\.))"
    r"|[~.]{0,2}/\.?[A-Za-z][a-z]{1,11}(?:/[\w./-]*)?$|[A-Z]+(?:_[A-Z]+)+$|\W*$"
    r"|(?i:.*(?:x{5}|\*{3}|\.{3}|…|redacted|placeholder|change[_-]?me|\byour[_ -]|[_-]here$)|x+$)"
    r"|(?i:(?:none|null|nil|true|false|yes|off|str|string|text|required|optional|hidden|unset|empty|todo|example|pass"
    r"|n/a|options?|argument|parameter|switch"
    r"|(?:[a-z]+[_ -])*(?:password|passwd|secret|token|key)(?: [a-z0-9 ]+)?\.?)$)",
    re.A,
)
# What images and tutorials set for a local service, and what tests type. Everybody knows these.
_default = re.compile(
    r"(?:(?:postgres(?:ql)?|mysql|maria|mongo|redis|rabbit(?:mq)?|minio|elastic|neo4j|keycloak|grafana|airflow|db"
    r"|admin|root|guest|user|default|change(?:it|this)|dev(?:elopment)?|local|demo|test(?:ing)?|dummy|fake|mock|sample"
    r"|example|foo|bar|baz|wrong|bad|invalid|incorrect|short|old|new|some|other|my|pass(?:word|wd)?|pwd?|secret)"
    r"[_-]?){1,4}(?P<digits>1?2?3?4?5?6?)",
    re.I,
)
_about_secrets = re.compile(r"pass(?:word|wd|phrase|code)|pwd|secret|token|credential|key(?![a-z])", re.I)
_sentence = re.compile(r"^\W*[A-Z][a-z]* |[^ -~\v]|[.:?]$|\b(?:a|an|the|is|are|be|to|of|for|in|or|not|must|with)\b")
_validation_rules = re.compile(r"[a-z_]+(?::[\w,]+)?(?:\|[a-z_]+(?::[\w,]+)?)+")
_name = re.compile(r"[#./_-]{0,2}[A-Za-z]+(?:[_./:-]+[A-Za-z]+)*+(?:[_-]?\d)?")
_word = re.compile(r"[a-z]{0,14}+(?:[A-Z][a-z]{2,14}+)*|\d{1,2}")
_public = re.compile(r"0x[0-9a-fA-F]{40}$|(?:pk|tok|pm)_")  # a coin's address, a payment reference

_substitution = re.compile(r"\$\(.*\)|`.*`", re.S)
_never_plain = re.compile(r"""[^\S ]|["'`\\]|\$(?:[({]|IFS)|\{.*[,(].*\}|#\{""")
_path = re.compile(r"/|\w\.[a-z]{1,4}$")
_base64 = re.compile(r"[\w+/-]{16,}=*", re.A)
_operator = re.compile(r"[;&|<>()]")
_command_or_path = re.compile(r"[;&|<>(](?:[./~]|(?:[a-z_-]{2,}\d?|\$\w+)(?![^;&|<>()./]))|[a-z_]{3}\(.*\)")
_closed_quotes = re.compile(r"""(?:[^"'`\\]|"[^"`\\]*+"|'[^']*+')*+""")


def is_placeholder(value: str) -> bool:
    return _placeholder.match(value[:_LONGEST_READ]) is not None


def is_password(value: str, *, is_field: bool = False) -> bool:
    """`is_field`: it is a whole argument and no part of a text, so `admin123` is somebody's real password."""
    spend(3 + min(len(value), _LONGEST_READ) / 4)
    if len(value) < (_MIN_PIN if value.isdigit() else _MIN_PASSWORD) or is_placeholder(value):
        return False
    default = _default.fullmatch(value)
    return not default or (is_field and bool(default["digits"]))


def is_token(value: str) -> bool:
    is_one_word = len(value) >= _MIN_TOKEN and value.isascii() and " " not in value
    return is_one_word and not _public.match(value) and not is_words(value) and is_password(value)


def is_words(value: str) -> bool:
    """`sk-learn-compatible-estimators` is a name, not a random string."""
    return all(_word.fullmatch(part) for part in re.split(r"[-_./ ]", value[:_LONGEST_READ]))


def is_label(value: str) -> bool:
    """Text for a screen, or the name of a field, route, header or error: `Forgot it?`, `auth/weak-password`."""
    if " " in value:
        return bool(_sentence.search(value) or _about_secrets.search(value))
    if value.isalpha() and not value.isascii():
        return True
    return bool(_validation_rules.fullmatch(value) or (_about_secrets.search(value) and _name.fullmatch(value)))


def holds_substitution(value: str) -> bool:
    return _substitution.search(value[:_LONGEST_READ]) is not None


def is_inert(value: str) -> bool:
    """It holds no quote, escape or substitution, and names no file. Base64 has slashes too, but more capitals."""
    if _never_plain.search(value):
        return False
    return not _path.search(value) or bool(_base64.fullmatch(value) and 7 * sum(map(str.isupper, value)) >= len(value))


def is_plain(value: str, line_before: str | None) -> bool:
    """Whether a value in a text is one word that runs nothing, so that a mask over it hides no command or argument.

    `line_before` is what precedes its opening quote, or None if it has none. In `echo "password="a;reboot;""` that
    quote really closes a string, so an operator is plain only where no quote is open, and no command follows it.
    """
    if " " in value or not is_inert(value):
        return False
    if not _operator.search(value):
        return True
    is_quoted = line_before is not None and _closed_quotes.fullmatch(line_before) is not None
    return is_quoted and not _command_or_path.search(value)
