"""Addresses and numbers that identify a person or an account. Each finder yields the values that it finds."""

import re
from collections.abc import Iterator

from stdnum import iban, luhn
from stdnum.cn import ric
from stdnum.us import ssn

from signoff.processors.findings.fields import Role
from signoff.processors.findings.folding import HAN
from signoff.processors.findings.validation_limit import ValidationLimit
from signoff.processors.work_limit import metered

# A number stands alone: it is no part of an id, a decimal or a longer number. The lookahead only saves time.
START = r"(?=[\d(])(?<![\w#])(?<![A-Za-z0-9]-)(?<!\d\.)"
END = r"(?![\w@]|[.-]\d)"

EMAIL_TRIGGER = r"[^\s\"@/](?:@|%40)[^\s\"@.]+\.[^\s\"]"
IBAN_TRIGGER = r"(?i)\b[a-z]{2}\d\d(?:[ -]?[a-z0-9]{4}){2}[ -]?[a-z0-9]{3}"
LONG_NUMBER_TRIGGER = r"\b\d(?:[ -]?\d){11}"
SSN_TRIGGER = r"\b\d{3}[ .-]?\d\d[ .-]?\d{4}\b"

_LABEL = rf"(?:[^\W_{HAN}]|-){{1,63}}+"
_AT = r"[@%](?<=[\w.+'-].)(?:(?<=@)|40)"  # the sign comes first, so that the search can skip to it
_email_domain = re.compile(rf"{_AT}((?:{_LABEL}\.){{1,8}}(?:[A-Za-z]{{2,24}}+|[а-я]{{2,8}}|中国))")
_local_part = re.compile(r"[\w.+'-]*")  # read backwards from the sign
_not_mail = re.compile(r"\dx\.(?:png|jpe?g|gif|webp|svg)$")  # logo@2x.png
_userinfo = re.compile(r"://[^\s/]*$")

_iban = re.compile(
    r"\b(?=([a-z]{2}\d\d(?:[a-z0-9]{11,30}|(?:[ -][a-z0-9]{4}){2,7}(?:[ -][a-z0-9]{1,3})?))\b)", re.A | re.I
)
_IBAN_LENGTHS = range(15, 35)

_card = re.compile(
    rf"{START}(?<!\+)(?=(\d{{12,19}}|\d{{4}}([ -])(?:\d{{6}}\2\d{{4,5}}|\d{{4}}\2\d{{4}}(?:\2\d{{1,4}}){{0,2}})){END})",
    re.A,
)
_issued = re.compile(
    r"4\d{12}(?:\d{3}){0,2}|(?:5[1-5]|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12}(?:\d\d)?|35\d{14,17}|(?:2131|1800)\d{11}"
    r"|6\d{15,18}|(?:50|5[6-8]|63|67)\d{10,17}|0604\d{8}"
)
_card_cue = re.compile(r"(?:card|\bcc\b|visa|amex|maestro)(?!.?id)|卡|账号|帐号|账户", re.A | re.I)

_ssn = re.compile(rf"{START}\d{{3}}([ .-]?)\d\d\1\d{{4}}{END}", re.A)
_ssn_cue = re.compile(r"\bssn|social security|\bss#|社会安全|社保号", re.A | re.I)

_BIRTHDAY = r"\d\d[ -]?(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_cn_id = re.compile(
    rf"{START}[1-8]\d{{5}}[ -]?(?:(?:19|20){_BIRTHDAY}[ -]?\d{{3}}[\dXx]|{_BIRTHDAY}\d{{3}}){END}", re.A
)
_cn_id_cue = re.compile(r"身份证|证件|\bid (?:card|number|no)|national id|identity", re.A | re.I)

_CUE_REACH = 32


def follows(cue: re.Pattern[str], match: re.Match[str]) -> bool:
    return cue.search(match.string, max(0, match.start() - _CUE_REACH), match.start()) is not None


def emails(text: str, role: Role, budget: ValidationLimit) -> Iterator[str]:
    for match in metered(_email_domain.finditer(text), 3):
        before = text[max(0, match.start() - 64) : match.start()]
        is_git_remote = before.endswith("git") and text.startswith(":", match.end())
        if not (is_git_remote or _not_mail.match(match[1]) or _userinfo.search(before)):
            local = _local_part.match(before[::-1])
            yield f"{local and local[0][::-1]}@{match[1]}".lower()


def ibans(text: str, role: Role, budget: ValidationLimit) -> Iterator[str]:
    for match in metered(_iban.finditer(text), 2):
        if budget.confirms(_starts_with_iban, match[1], 100):
            yield match[1]


def cards(text: str, role: Role, budget: ValidationLimit) -> Iterator[str]:
    for match in metered(_card.finditer(text), 8):
        groups = re.split("[ -]", match[1])
        is_called_a_card = role is Role.CARD or follows(_card_cue, match)
        for number in {"".join(groups), "".join(groups[:4])}:  # an expiry date may follow the fourth group
            # Some UnionPay cards have no check digit.
            is_unionpay = is_called_a_card and number.startswith("62") and len(number) >= 16
            is_candidate = is_called_a_card or _issued.fullmatch(number)
            if is_unionpay or (is_candidate and budget.confirms(_is_card, number)):
                yield number


def ssns(text: str, role: Role, budget: ValidationLimit) -> Iterator[str]:
    for match in metered(_ssn.finditer(text), 3):
        is_called_one = role is Role.SSN or follows(_ssn_cue, match)
        if is_called_one or (match[1] == "-" and budget.confirms(ssn.is_valid, match[0])):
            yield match[0]


def cn_ids(text: str, role: Role, budget: ValidationLimit) -> Iterator[str]:
    for match in metered(_cn_id.finditer(text), 4):
        number = re.sub("[ -]", "", match[0]).upper()
        is_called_one = role is Role.CN_ID or follows(_cn_id_cue, match)
        if is_called_one or (len(number) == 18 and budget.confirms(_has_cn_check_digit, number)):
            yield number


def _starts_with_iban(candidate: str) -> bool:
    """Short words after a spaced IBAN look like more of its groups."""
    groups = re.split("[ -]", candidate)
    heads = ("".join(groups[:count]) for count in range(len(groups), 0, -1))
    return any(len(head) in _IBAN_LENGTHS and iban.is_valid(head, check_country=False) for head in heads)


def _is_card(number: str) -> bool:
    is_cn_id = len(number) == 18 and _cn_id.fullmatch(number) and _has_cn_check_digit(number)
    return luhn.is_valid(number) and len(set(number)) > 1 and not is_cn_id


def _has_cn_check_digit(number: str) -> bool:
    # Not ric.is_valid: its list of counties lacks many that have been merged or renamed.
    return bool(ric.calc_check_digit(number) == number[-1])
