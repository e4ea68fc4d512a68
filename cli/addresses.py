"""The console's address and one caller's secret. Only these are read, so no other `${NAME}` has to be set."""

import os
import re
from pathlib import Path

from pydantic import BaseModel

from signoff.cli.files import read_text
from signoff.schemas.documents import did_you_mean, load_document
from signoff.schemas.errors import UserError


class _Entry(BaseModel):
    listen: str | int = "127.0.0.1:8080"
    key: str | list[str] = []
    token: str | list[str] = []


class _Settings(BaseModel):
    console: _Entry | None = None
    agents: dict[str, _Entry | None] | None = None
    people: dict[str, _Entry | None] | None = None


def address_and_secret(config_path: Path, name: str | None) -> tuple[str, str | None]:
    settings = load_document(read_text(config_path), str(config_path), _Settings, show_source=False)
    host, _, port = _filled(str((settings.console or _Entry()).listen)).rpartition(":")
    url = f"http://{'127.0.0.1' if host in ('', '0.0.0.0', '[::]') else host}:{port}"
    if name is None:
        return url, None
    entries = (settings.agents or {}) | (settings.people or {})
    secrets = {who: entry.key or entry.token for who, entry in entries.items() if entry and (entry.key or entry.token)}
    if name not in secrets:
        raise UserError(f"{config_path} has no key or token for {name}. {did_you_mean(name, secrets)}")
    secret = secrets[name]
    return url, _filled(secret if isinstance(secret, str) else secret[0])


def _filled(text: str) -> str:
    try:
        return re.sub(r"\$\{(\w+)\}", lambda match: os.environ[match[1]], text)
    except KeyError as error:
        raise UserError(f"the variable {error.args[0]} is not set") from None
