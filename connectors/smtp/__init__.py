"""`kind: smtp`: one mail for each action, to all of its recipients or to none."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from signoff.connectors.base import Connector, Settings
from signoff.connectors.opening import is_loopback, needing
from signoff.connectors.smtp.message import mailbox
from signoff.schemas.route import Route

_PORTS = {"starttls": 587, "implicit": 465, "none": 25}


def _is_a_mailbox(text: str) -> str:
    mailbox(text)
    return text


class SmtpSettings(Settings):
    host: Annotated[str, Field(min_length=1)]
    """The mail server."""
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    """Without it, 587, 465 or 25, by `tls`."""
    sender: Annotated[str, AfterValidator(_is_a_mailbox)]
    """The `From` of every mail, such as `Sales <sales@acme.example>`."""
    username: str | None = None
    """Give it with `password`, or give neither."""
    password: Annotated[str | None, Field(repr=False)] = None
    """Write `{env.NAME}`, so that only the executor needs it."""
    tls: Literal["starttls", "implicit", "none"] | None = None
    """Without it, `starttls`; but `implicit` on port 465, and `none` on loopback. The certificate is always verified,
    and a server without TLS gets nothing unless this is `none`."""
    ca_file: Path | None = None
    """A PEM file of authorities to trust in place of the system's."""
    max_in_flight: Annotated[int, Field(ge=1, le=10_000)] = 8
    """Low, since mail servers allow few connections."""

    @model_validator(mode="after")
    def _signs_in_with_both(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("give both `username` and `password`, or neither")
        return self

    def transport(self, host: str) -> tuple[str, int]:
        """The kind of TLS, and the port."""
        tls = self.tls or ("implicit" if self.port == 465 else "none" if is_loopback(host) else "starttls")
        return tls, self.port or _PORTS[tls]

    def route(self, name: str, action_type: str) -> Route:
        return Route(name, preflights=True)

    def open(self, base: Path) -> Connector:
        with needing("smtp"):
            from signoff.connectors.smtp.connector import Smtp
        return Smtp(self, base)
