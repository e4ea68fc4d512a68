"""The parts of an account, which is what admins have set for one agent or person. Secrets are never stored as such."""

import hashlib
from typing import Literal

from msgspec import Struct

Kind = Literal["agent", "person"]
Change = Literal["add", "rotate", "change", "revoke", "reencrypt", "restore"]

_PREFIXES = ("agent ", "person ")


class Secret(Struct, frozen=True, forbid_unknown_fields=True):
    """A key or a token that a console made."""

    hash: str
    encrypted: str = ""  # only an agent's key, which the gate needs to check signatures
    until: int | None = None  # set once a newer one replaces it
    teams: tuple[str, ...] | None = None  # those of the admin who made it, and so saw it; None is the whole company


def account_key(kind: Kind, name: str) -> str:
    return f"{kind} {name}"


def is_account_key(key: str) -> bool:
    return key.startswith(_PREFIXES) and key.count(" ") == 1


def hash_of(secret: bytes) -> str:
    """Prefixed, because HMAC replaces a long key by its plain SHA-256, which would then sign as the key does."""
    return hashlib.sha256(b"signoff secret " + secret).hexdigest()
