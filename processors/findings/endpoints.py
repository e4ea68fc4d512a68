"""Mail addresses and URLs as their senders read them. Whatever two readers could take differently is None."""

import posixpath
import re
from dataclasses import dataclass
from email.headerregistry import HeaderRegistry
from urllib.parse import unquote, urlsplit

from signoff.processors.findings.validation_limit import ValidationLimit
from signoff.processors.work_limit import metered, spend

_MAX_HEADER = 2000
_DEFAULT_PORTS = {"http": 80, "https": 443}

# No `%`, `!` or quoted `@`, which some servers take as a route to another host.
_mailbox = re.compile(r"([\w.+'=&#$*/?^~-]{1,64})@([^\s@<>(),;:\"\[\]]{1,253})")
_host = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
_scheme = re.compile(r"[A-Za-z][A-Za-z0-9+.-]{0,30}://")
_headers = HeaderRegistry()


@dataclass(frozen=True, slots=True)
class Url:
    host: str
    port: int | None
    path: str  # decoded, without dot segments, ending in a slash
    query: frozenset[str]
    has_userinfo: bool

    def covers(self, other: "Url") -> bool:
        same_host = self.host.removeprefix("www.") == other.host.removeprefix("www.")
        return same_host and self.port == other.port and other.path.startswith(self.path) and self.query <= other.query


def parse_host(text: str) -> str | None:
    """In lower-case ASCII, so that a look-alike letter makes another name."""
    host = text.lower().removesuffix(".")
    if len(host) > 253:
        return None
    if not host.isascii():
        spend(10 * len(host))
        try:
            encoded = host.encode("idna")
            if encoded.decode("idna") != host or "\u212a" in text:  # the Kelvin sign lowers to k
                return None
        except UnicodeError:
            return None
        host = encoded.decode()
    return host if _host.fullmatch(host) else None


def parse_address(text: str) -> str | None:
    match = _mailbox.fullmatch(text)
    host = match and parse_host(match[2])
    return f"{match[1].lower() if match[1].isascii() else match[1]}@{host}" if match and host else None


def parse_addresses(text: str, budget: ValidationLimit) -> list[str] | None:
    """A header's worth: `Ann <ann@example.com>, bob@example.com`."""
    if not re.search(r"[<(\":]", text):
        mailboxes = [part for part in re.split(r"[,; ]+", text) if part]
    elif len(text) > _MAX_HEADER or not text.isprintable() or not budget.spend(100 + 12 * len(text)):
        return None
    else:
        mailboxes = _mailboxes_in_header(text if ":" in text else text.replace(";", ","))
    addresses = [address for mailbox in metered(mailboxes, 4) if (address := parse_address(mailbox))]
    return addresses if addresses and len(addresses) == len(mailboxes) else None


def _mailboxes_in_header(text: str) -> list[str]:
    try:
        header = _headers("to", text.strip(", "))
    except Exception:  # the parser fails on bad input in many ways, from IndexError to RecursionError
        return []
    # An obsolete form, such as the dot in `J. Smith <j@example.com>`, is still read in only one way.
    if any(type(defect).__name__ != "ObsoleteHeaderDefect" for defect in header.defects) or "<@" in text:
        return []
    return [address.addr_spec for address in header.addresses]  # type: ignore[attr-defined]


def parse_url(text: str) -> Url | None:
    """The scheme may be left out."""
    if "\\" in text or not text.isprintable():  # browsers read a backslash as a slash, and libraries do not
        return None
    spend(15 + len(text) / 5)
    try:
        parts = urlsplit(text if _scheme.match(text) or text.startswith("//") else f"//{text}")
        port, name = parts.port, parts.hostname or ""
    except ValueError:
        return None
    host = name if ":" in name else parse_host(name)
    if not host or " " in parts.netloc or parts.netloc.count("@") > 1:
        return None
    path = posixpath.normpath("/" + unquote(parts.path).replace("\\", "/").lstrip("/")).rstrip("/") + "/"
    query = frozenset(filter(None, parts.query.split("&")))
    return Url(host, None if port == _DEFAULT_PORTS.get(parts.scheme) else port, path, query, "@" in parts.netloc)
