"""The services that the configuration names. A target is connected to, and sent no request."""

import asyncio
import shutil
import ssl
from urllib.parse import urlsplit

from signoff.connectors.base import Settings
from signoff.connectors.opening import Environment, verifying_context
from signoff.connectors.smtp import SmtpSettings
from signoff.schemas.errors import UserError
from signoff.streams.config import Config

_PORTS = {"http": 80, "https": 443, "postgresql": 5432, "postgres": 5432, "mysql": 3306}


async def target(config: Config, name: str) -> str:
    settings = config.connectors[name]
    await settings.open(config.base).close()
    command = getattr(settings, "command", None)
    if command and not (shutil.which(command[0]) or shutil.which(config.base / command[0])):
        raise UserError(f"there is no program {command[0]}; install it, or correct `command`")
    if not (address := _address(settings)):
        return "its settings are in order, and it has no fixed address to try"
    host, port, secure = address
    tls = verifying_context(config.base, getattr(settings, "ca_file", None)) if secure else None
    try:
        async with asyncio.timeout(settings.timeout / 1000):
            _, link = await asyncio.open_connection(host, port, ssl=tls)
    except ssl.SSLCertVerificationError as error:
        raise UserError(f"the certificate of {host} is not trusted ({error.verify_message}); set ca_file") from None
    except OSError:
        raise UserError(f"cannot connect to {host}:{port}; start it, or correct the address") from None
    link.close()
    return f"{host}:{port} takes connections; its credentials were not tried"


def _address(settings: Settings) -> tuple[str, int, bool] | None:
    """The host, the port, and whether it starts with TLS."""
    if isinstance(settings, SmtpSettings):
        tls, port = settings.transport(host := Environment().fill(settings.host))
        return host, port, tls == "implicit"
    url = urlsplit(Environment().fill_url(getattr(settings, "url", None) or ""))
    usual = _PORTS.get(url.scheme.partition("+")[0])
    return (url.hostname, url.port or usual, url.scheme == "https") if url.hostname and usual else None
