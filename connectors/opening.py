"""What `Settings.open` needs: drivers, certificates and the environment."""

import os
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import quote

from signoff.schemas.errors import UserError

FROM_ENVIRONMENT = re.compile(r"\{env\.(\w+)\}")


class Environment:
    """Fills `{env.NAME}`, and remembers the values as secrets."""

    def __init__(self) -> None:
        self.values: dict[str, str] = {}

    @property
    def secrets(self) -> tuple[str, ...]:
        return tuple(self.values.values())

    def fill(self, text: str) -> str:
        return FROM_ENVIRONMENT.sub(self._value, text)

    def fill_url(self, url: str) -> str:
        """In a user name, password or query a value is escaped. Elsewhere it may be a whole URL, a host or a path."""

        def fill(match: re.Match[str]) -> str:
            before, after = url[: match.start()], url[match.end() :]
            if "?" in before or (before.count("/") == 2 and "@" in after.partition("/")[0]):
                return quote(self._value(match), safe="")
            return self._value(match).strip().replace("{", "%7B").replace("}", "%7D")

        return FROM_ENVIRONMENT.sub(fill, url)

    def _value(self, match: re.Match[str]) -> str:
        if not (value := os.environ.get(match[1])):
            raise UserError(f"a connector needs the environment variable {match[1]}, which is not set or is empty")
        self.values[match[1]] = value
        return value


@contextmanager
def needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(
            f"a connector needs {error.name}, which is not installed. "
            f"In signoff's source folder, run: pip install '.[{extra}]'"
        ) from None


def verifying_context(base: Path, ca_file: Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file and base / ca_file.expanduser())
    except OSError:
        raise UserError(f"a connector's ca_file, {ca_file}, is missing or holds no PEM certificate") from None


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
