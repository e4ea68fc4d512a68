"""What a target says, made fit to store: no credentials, and no larger than an envelope can hold."""

import base64
import html
import json
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus

from signoff.processors.findings import mask_secrets
from signoff.processors.findings.masking import masked
from signoff.processors.findings.scan import may_hold_findings
from signoff.schemas import strict_json
from signoff.schemas.errors import InvalidProposal

_SHORTEST_SECRET = 3
_SHORTEST_INSIDE_A_WORD = 6  # a shorter one would blank out parts of ordinary words
_KEYWORDS = ("true", "false", "null")
_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode


def scrubbed(text: str, secrets: Iterable[str]) -> str:
    return mask_secrets(_without(text, secrets).encode(errors="replace").decode())


def _without(text: str, secrets: Iterable[str]) -> str:
    for form in _forms(tuple(secrets)):
        if len(form) >= _SHORTEST_INSIDE_A_WORD:
            text = text.replace(form, "[secret]")
        elif form in text:
            text = re.sub(rf"(?:(?<![^\W_])|(?<=\\[nrt])){re.escape(form)}(?![^\W_])", "[secret]", text)
    return text


def _with_named_secrets_masked(text: str) -> str:
    """Some secrets are known only by the name of their field, as in a record that a target sends back."""
    try:
        return _compact(masked(json.loads(text)))
    except (ValueError, RecursionError):
        return text


@lru_cache(maxsize=256)
def _forms(secrets: tuple[str, ...]) -> list[str]:
    """The ways in which a target may repeat them, longest first."""
    forms = set()
    for secret in secrets:
        if len(secret := secret.strip()) >= _SHORTEST_SECRET and secret not in _KEYWORDS:
            data = secret.encode(errors="surrogateescape")
            forms |= {secret, quote(data), quote(data, safe=""), quote_plus(data), html.escape(secret)}
            forms.add(base64.b64encode(data).decode().rstrip("="))
    for _ in range(2):  # JSON, and JSON within a JSON string
        forms |= {json.dumps(form, ensure_ascii=narrow)[1:-1] for form in forms for narrow in (True, False)}
        forms |= {form.replace("/", "\\/") for form in forms}
    return sorted(forms, key=lambda form: (-len(form), form))


def storable(value: Any, secrets: Iterable[str], max_bytes: int) -> str:
    """JSON text. An oversized value is cut and marked."""
    text = _compact(value)
    oversized = len(data := text.encode(errors="replace")) > max_bytes
    if not oversized and may_hold_findings(data, changes=len(text)):
        text = _with_named_secrets_masked(_without(text, secrets))
    text = scrubbed(text, secrets)
    if oversized or len(text.encode()) > max_bytes:
        return strict_json.canonical({"truncated": True, "text": text[: max_bytes // 8]}).decode()
    try:
        return strict_json.canonical(strict_json.loads(text.encode())).decode()
    except InvalidProposal:  # a huge number, or nesting too deep: as text it survives exactly
        return strict_json.canonical(text).decode()
