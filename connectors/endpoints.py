"""The URLs and headers of a target that speaks HTTP."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from typing import Annotated
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import AfterValidator

from signoff.connectors import templates
from signoff.schemas.errors import UserError

Url = Annotated[str, AfterValidator(templates.check_url)]
Headers = Annotated[dict[str, str], AfterValidator(templates.check_names), AfterValidator(templates.check_headers)]

_PLAIN_HEADERS = {"accept", "accept-language", "content-type", "user-agent"}


def check_filled(urls: dict[str, str], headers: dict[str, str]) -> None:
    """Check the URL and headers at start-up, because the same mistake in a call would leave its action in doubt."""
    setting = "headers"
    try:
        templates.check_headers(headers)
        for setting in urls:
            templates.check_url(urls[setting])
            if "@" in urlsplit(urls[setting]).netloc and "authorization" in map(str.lower, headers):
                raise ValueError("it has a user name, and there is an Authorization header too; keep one")
    except ValueError as error:
        raise UserError(f"a connector's {setting}, once filled from the environment: {error}") from None


def credentials_in(urls: Iterable[str], headers: dict[str, str]) -> Iterator[str]:
    """Every part of the settings that could be a credential. We cannot tell which parts came from `${NAME}`."""
    for name, text in headers.items():
        if name.lower() not in _PLAIN_HEADERS:
            yield from text.split()[-1:]
    for parts in map(urlsplit, urls):
        yield from (value for _, value in parse_qsl(parts.query) if len(value) >= 12)
        if parts.username is not None:
            user, password = unquote(parts.username), unquote(parts.password or "")
            yield password or user  # some APIs take their key as the user name
            yield b64encode(f"{user}:{password}".encode()).decode()
