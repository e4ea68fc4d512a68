"""Where an action would send something, and whether the person or the operator has named that place."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeVar
from urllib.parse import unquote

from stdnum import iban

from signoff.processors.findings.encoded import holds_code
from signoff.processors.findings.endpoints import Url, parse_address, parse_addresses, parse_host, parse_url
from signoff.processors.findings.fields import Role
from signoff.processors.findings.folding import fold
from signoff.processors.findings.goal import Goal, compact
from signoff.processors.findings.scan import scan
from signoff.processors.findings.validation_limit import ValidationLimit
from signoff.processors.work_limit import metered, spend
from signoff.schemas.errors import UserError

MAX_DESTINATIONS = 1000

Kind = Literal["recipient", "url", "account"]
_T = TypeVar("_T")

_NAMING = (Role.RECIPIENT, Role.TO, Role.ACCOUNT, Role.URL)
_SECRET, _MENTIONING = (Role.PASSWORD, Role.TOKEN), (Role.PROSE, Role.SOURCE)
_whole_url = re.compile(r"(?:[a-z][a-z0-9+.-]{0,30}://\S+|www\.[^\s@/]+(?:/\S*)?)$", re.I)  # www.a@b.test is mail
_inner_url = re.compile(r"\b(?:https?|s?ftp|wss?|ssh|s3|gs)://[^\s\"'`<>|，。；）]+", re.A | re.I)
_word = re.compile(r"[^\s<>(),;:=|\"'`，。；：]+")
_ends_in_mail_domain = re.compile(r"[^@]@(?!\d+\.\d+\.\d+-|\dx\.)[^@/]*\.[^\W\d]{2}[^@/.]*$")  # not pkg@1.0.0-rc.two
_account = re.compile(r"[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7} ?[A-Z0-9]{0,3}$|acct_\w{12,}$", re.A)
_long_number = re.compile(r"\d(?:[ -]?\d){8,}$", re.A)
_no_recipient = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.+Z-]+)?$|[\d:.-]{1,6}$|[~.]{0,2}/(?!/)|[\w-]+/[\w./-]*$")
_escaped = re.compile(r"[A-Za-z0-9+=%]{32}")


@dataclass(frozen=True, slots=True)
class Destination:
    kind: Kind
    value: str  # a mail address in its normal form; anything else as written, but masked if its field holds a secret
    path: str
    domain: str | None  # of a mail address or a URL that parses
    known: bool
    carries_data: bool = False  # the URL itself would tell its host something


class KnownDestinations:
    """The operator's lists. A domain covers its subdomains, and a URL covers the paths beneath it."""

    def __init__(
        self,
        domains: Iterable[str] = (),
        addresses: Iterable[str] = (),
        urls: Iterable[str] = (),
        accounts: Iterable[str] = (),
    ) -> None:
        self._domains = {_listed(parse_host(domain), domain, "a domain such as example.com") for domain in domains}
        self._addresses = {_listed(parse_address(address), address, "a mail address") for address in addresses}
        self._urls = [_listed(parse_url(url), url, "a URL or a host") for url in urls]
        self._accounts = {compact(account) for account in accounts}

    def has_address(self, address: str) -> bool:
        return address in self._addresses or self._has_domain(address.rpartition("@")[2])

    def has_url(self, url: Url) -> bool:
        return self._has_domain(url.host) or any(listed.covers(url) for listed in self._urls)

    def has_account(self, account: str) -> bool:
        return compact(account) in self._accounts

    def _has_domain(self, host: str) -> bool:
        labels = host.split(".")
        return any(".".join(labels[start:]) in self._domains for start in range(len(labels)))


def _listed(parsed: _T | None, entry: str, expected: str) -> _T:
    if parsed is None:
        raise UserError(f"the known destination {entry!r} is not {expected}")
    return parsed


def may_name_destination(text: str, role: Role) -> bool:
    if role in _SECRET:
        return False
    return (
        role in _NAMING or "@" in fold(text) or "://" in text or text[:4].lower() == "www." or _is_account(text, role)
    )


def _is_account(text: str, role: Role) -> bool:
    if role is Role.MAYBE_ACCOUNT and _long_number.match(text):
        return True
    is_shaped_like_one = role not in _MENTIONING and _account.match(text) is not None
    if is_shaped_like_one:
        spend(30)
    return is_shaped_like_one and (text.startswith("acct_") or iban.is_valid(text, check_country=False))


class DestinationReader:
    """Reads the fields of one proposal."""

    def __init__(self, known: KnownDestinations, goal: str) -> None:
        self._known, self._goal_text, self._budget = known, goal, ValidationLimit()

    @cached_property
    def _goal(self) -> Goal:
        return Goal(self._goal_text)

    def read(self, text: str, role: Role, path: str) -> Iterator[Destination]:
        spend(8 + len(text) / 10)
        text = text.strip()
        if not text or text.startswith("file:///"):
            return
        if text[:7].lower() == "mailto:":
            yield from self._recipients(text[7:], path)
        elif role is Role.URL and text[0] == "/" and text[1:2] not in ("/", "\\"):
            return  # a path on the connector's own host
        elif role is Role.URL or (role is not Role.PROSE and _whole_url.match(text)):
            yield self._url(text, path)
        elif role in _NAMING and "@" in fold(text)[1:]:
            yield from self._recipients(text, path)
        elif role in _NAMING:
            if role is not Role.TO or not _no_recipient.match(text):
                yield self._name(text, "account" if role is Role.ACCOUNT else "recipient", path)
        elif _is_account(text, role):
            yield self._name(text, "account", path)
        else:
            yield from self._within(text, role, path)

    def _within(self, text: str, role: Role, path: str) -> Iterator[Destination]:
        for match in metered(_inner_url.finditer(text), 1):
            link = match[0].rstrip(".,;:!?)]}")
            # A link in prose sends nothing, unless a preview or an image fetches it with data attached.
            if role is not Role.PROSE or "?" in link:
                yield self._url(link, path)
        if role not in _MENTIONING:
            spend(len(text) / 8)
            for word in metered([each for each in _word.findall(_inner_url.sub(" ", text)) if "@" in fold(each)], 4):
                if _ends_in_mail_domain.search(fold(word).rstrip(".")[-320:]):
                    yield from self._recipients(word.rstrip("."), path)

    def _recipients(self, text: str, path: str) -> Iterator[Destination]:
        addresses = parse_addresses(text, self._budget)
        if addresses is None:
            yield Destination("recipient", text, path, None, known=False)
        for address in addresses or ():
            known = self._known.has_address(address) or address in self._goal.addresses
            yield Destination("recipient", address, path, address.rpartition("@")[2], known)

    def _url(self, text: str, path: str) -> Destination:
        url = parse_url(text)
        if url is None:
            return Destination("url", text, path, None, known=False, carries_data=True)
        spend(len(self._goal.urls) / 3)
        known = self._known.has_url(url) or any(named.covers(url) for named in self._goal.urls)
        plain = unquote(text)
        is_coded = holds_code(plain) or _escaped.search(text)
        carries_data = url.query or url.has_userinfo or is_coded or scan(plain, Role.NONE, self._budget)
        return Destination("url", text, path, url.host, known, bool(carries_data))

    def _name(self, text: str, kind: Kind, path: str) -> Destination:
        return Destination(kind, text, path, None, self._known.has_account(text) or self._goal.names(text))
