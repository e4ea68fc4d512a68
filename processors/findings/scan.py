"""One linear pass that says which detectors could find something, so that only those run."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import re2

from signoff.processors.findings import credentials, fields, identifiers, phones, wording
from signoff.processors.findings.fields import Role
from signoff.processors.findings.folding import DISGUISED, HAN, fold
from signoff.processors.findings.validation_limit import ValidationLimit
from signoff.processors.work_limit import spend

_ENOUGH_VALUES = 32  # of one kind in one field; more would change no finding

Finder = Callable[[str, Role, ValidationLimit], Iterator[str]]


@dataclass(frozen=True, slots=True)
class Detector:
    kind: str
    trigger: str  # matches whatever `find` could find, unless the field has one of `roles`
    find: Finder | None = None  # without one, a match of the trigger is a finding
    roles: tuple[Role, ...] = ()


def _secrets(text: str, role: Role, budget: ValidationLimit) -> Iterator[str]:
    if sureness := credentials.sureness(text, role):
        yield sureness


def _street(text: str, role: Role, budget: ValidationLimit) -> Iterator[str]:
    if re.search(rf"\d,? [^\W\d]|[^\W\d],? \d|[{HAN}]{{5}}", text) and "@" not in text:
        yield ""


_NEVER = r"[^\s\S]"
DETECTORS = (
    Detector("secret", credentials.TRIGGER, _secrets, (Role.PASSWORD, Role.TOKEN)),
    Detector("email", identifiers.EMAIL_TRIGGER, identifiers.emails),
    Detector("phone", phones.TRIGGER, phones.phones, (Role.PHONE,)),
    Detector("card", identifiers.LONG_NUMBER_TRIGGER, identifiers.cards),
    Detector("iban", identifiers.IBAN_TRIGGER, identifiers.ibans),
    Detector("us_ssn", identifiers.SSN_TRIGGER, identifiers.ssns),
    Detector("cn_id", identifiers.LONG_NUMBER_TRIGGER, identifiers.cn_ids),
    Detector("amount", wording.AMOUNT),
    Detector("address", wording.ADDRESS),
    Detector("address", _NEVER, _street, (Role.STREET,)),
    Detector("contract", wording.CONTRACT),
    Detector("customer_list", wording.CUSTOMER_LIST),
)
_BY_ROLE = {role: [index for index, each in enumerate(DETECTORS) if role in each.roles] for role in Role}
# An escape inside a value can hide where a secret starts.
_ESCAPED = r"\\[nrtu/]"
_DESTINATION = r"@|://|(?i:\bwww\.|mailto:)|\bacct_"
_EXPONENT = r"\de\+?1\d"  # a long number that is not spelt out


def _compiled(*patterns: str) -> Callable[[bytes], list[int] | None]:
    options = re2.Options()
    options.max_mem = 64 << 20
    matcher = re2.Set.SearchSet(options)
    for pattern in patterns:
        matcher.Add(pattern)
    matcher.Compile()
    return matcher.Match  # type: ignore[no-any-return]


_TRIGGERS = [f"{DETECTORS[0].trigger}|{_ESCAPED}", *(detector.trigger for detector in DETECTORS[1:])]
_triggered = _compiled(*_TRIGGERS)
_ONLY_DISGUISED = [0]
_BACKSLASH = ord("\\")  # bytes are searched for a number several times sooner than for bytes
_notable = _compiled(DISGUISED, *_TRIGGERS, fields.TRIGGER, _DESTINATION, _EXPONENT)


def may_hold_findings(document: bytes, changes: int = 0) -> bool:
    """False only if no field of this compact JSON could give a finding. `changes` is the length of its diff."""
    if _BACKSLASH in document:
        # Only ASCII is ever escaped, and Latin-1 carries the other bytes through unchanged.
        document = document.decode("unicode_escape").encode("latin-1")
    hits = _notable(document)
    if hits == _ONLY_DISGUISED:
        document = fold(document.decode()).encode()
        hits = _notable(document)
    # Each change has one `to`; any other may be a recipient.
    return hits is not None or document.count(b'"to":') > changes


def scan(text: str, role: Role, budget: ValidationLimit) -> dict[str, set[str]]:
    """Each kind in the text, with some of its values."""
    text = fold(text)
    hits, by_role = _triggered(text.encode()), _BY_ROLE[role]
    if not hits and not by_role:
        return {}
    found = {}
    for index in sorted({*hits, *by_role} if hits and by_role else hits or by_role):
        detector = DETECTORS[index]
        if detector.find is None:
            spend(2)
            found[detector.kind] = {""}
        else:
            spend(2 + len(text) / 40)
            if values := set(islice(detector.find(text, role, budget), _ENOUGH_VALUES)):
                found[detector.kind] = values
    return found
