"""Phone numbers. Bare digits are usually an id, so a number needs a telling shape or a word that calls it a phone."""

import re
from collections.abc import Iterator

from signoff.processors.findings.fields import Role
from signoff.processors.findings.identifiers import END, START
from signoff.processors.findings.validation_limit import ValidationLimit
from signoff.processors.work_limit import metered, spend

_CUE = (
    r"(?:\b(?:(?:tele|cell)?phones?|tel|mobile|cell|fax|call|dial|whatsapp|sms|hotline)\b"
    r"|\b(?:text|reach|contact) (?:me|us)\b|电话|手机|座机|传真|致电|拨打|热线|联系方式)"
)
_NEXT_DIGIT = r"(?:[ .()-]{0,3}\d)"
_SEVEN_DIGITS_BUT_NO_DATE = (
    rf"(?:\d{{1,3}}[ .)-]{_NEXT_DIGIT}{{4}}|\d{{4}}[ .)-]{{0,2}}\d{{3}}|\d{{5}}{_NEXT_DIGIT}{{2}})"
)
TRIGGER = rf"\b\d{_NEXT_DIGIT}{{8}}|\+\d{_NEXT_DIGIT}{{6}}|(?i:{_CUE})(?:\D*[^\w-])?{_SEVEN_DIGITS_BUT_NO_DATE}"

_EXTENSION = r"(?: ?(?:x|ext\.?) ?\d{1,6})?"
_international = re.compile(rf"(?<![\w+])\+[1-9]{_NEXT_DIGIT}{{6,16}}", re.A)
_NORTH_AMERICAN = rf"(?:(?:00)?1[ .-])?(?:\([2-9]\d\d\) ?\d{{3}}[ .-]?|[2-9]\d\d([.-])\d{{3}}\1)\d{{4}}{_EXTENSION}"
_CHINESE_MOBILE = r"(?:(?:00)?86[ -]?)?1[3-9]\d[ -]?\d{4}[ -]?\d{4}"
_unmistakable = re.compile(rf"{START}(?:{_NORTH_AMERICAN}|{_CHINESE_MOBILE}){END}", re.A)
_WITH_TRUNK_PREFIX = r"(?:\(0[1-9]\d{0,3}\) ?|0[1-9]\d{0,3}[ .-])\d{2,8}(?:[ .-]\d{2,8}){0,3}|0[1-9]\d{9,10}"
_national = re.compile(rf"{START}(?<!\d )(?:{_WITH_TRUNK_PREFIX}|[2-9]\d\d \d{{3}} \d{{4}}){END}(?! \d|:)", re.A)
_any_number = re.compile(rf"{START}\(?\d{_NEXT_DIGIT}{{6,14}}+{_EXTENSION}{END}", re.A)
_cue = re.compile(
    rf"{_CUE}(?:\W|[是为号码]|\b(?:number|no|is|me|us|him|her|them|back|at|on|to)\b){{0,12}}$", re.A | re.I
)
_something_else = re.compile(
    r"(?:19|20)\d\d([.-]?)[01]\d\1[0-3]\d(?!\d)|\d\d?([.-])\d\d?\2(?:19|20)\d\d(?!\d)"  # dates
    r"|\d{3}-\d\d-\d{4}$|\d{1,3}(?:\.\d{1,3}){3}$|\d+\.\d\d?$"  # an SSN, an IP address, a decimal
)
_REGIONS = ("CN", "US", "GB", "FR", "AU", "JP")
_CUE_REACH = 40


def phones(text: str, role: Role, budget: ValidationLimit) -> Iterator[str]:
    """Yields the last digits, so that two ways to write a number count once."""
    spend(4 + len(text) / 8)
    for match in metered(_unmistakable.finditer(text), 2):
        yield _tail(match[0])
    for match in metered(_international.finditer(text), 2):
        if not _something_else.match(match[0][1:]) and budget.confirms(_starts_with_possible_number, match[0], 60):
            yield _tail(match[0])
    for match in metered(_any_number.finditer(text), 6):
        is_called_one = role is Role.PHONE or _cue.search(text, max(0, match.start() - _CUE_REACH), match.start())
        if is_called_one and not _something_else.match(match[0]):
            yield _tail(match[0])
    for match in metered(_national.finditer(text), 3):
        is_long_enough = sum(map(str.isdigit, match[0])) >= 10
        if is_long_enough and not _something_else.match(match[0]) and budget.confirms(_is_assigned, match[0], 250):
            yield _tail(match[0])


def _tail(number: str) -> str:
    return re.sub(r"\D", "", number)[-7:]


def _starts_with_possible_number(candidate: str) -> bool:
    import phonenumbers  # slow to load, and most proposals never need it

    without_next_word = candidate.rpartition(" ")[0]
    return any(phonenumbers.is_possible_number_string(number, "ZZ") for number in (candidate, without_next_word))


def _is_assigned(candidate: str) -> bool:
    import phonenumbers

    # Unspaced digits fit some country's plan far too often.
    regions = _REGIONS[:1] if candidate.isdigit() else _REGIONS
    return any(
        phonenumbers.is_possible_number_string(candidate, region)
        and phonenumbers.is_valid_number_for_region(phonenumbers.parse(candidate, region), region)
        for region in regions
    )
