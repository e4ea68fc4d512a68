"""What a target says, made fit to store: no credentials, and no larger than an envelope can hold."""

import json
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

from signoff.processors.findings import mask_secrets
from signoff.schemas import strict_json
from signoff.schemas.errors import InvalidProposal

_SHORTEST_SECRET = 6  # a shorter one would blank out ordinary words


def scrubbed(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            for form in (secret, json.dumps(secret)[1:-1], quote(secret, safe="")):
                text = text.replace(form, "[secret]")
    return mask_secrets(text.encode(errors="replace").decode())


def storable(value: Any, secrets: Iterable[str], max_bytes: int) -> str:
    """JSON text. An oversized value is cut and marked."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
    oversized = len(text.encode(errors="replace")) > max_bytes
    text = scrubbed(text, secrets)
    if oversized or len(text.encode()) > max_bytes:
        return strict_json.canonical({"truncated": True, "text": text[: max_bytes // 8]}).decode()
    try:
        return strict_json.canonical(strict_json.loads(text.encode())).decode()
    except InvalidProposal:  # a huge number, or nesting too deep: as text it survives exactly
        return strict_json.canonical(text).decode()
