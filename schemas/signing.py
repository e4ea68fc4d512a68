"""Who wrote a record: our own roles sign with the key ring, an agent with its own key."""

import hmac
import secrets
from binascii import hexlify
from collections.abc import Sequence
from functools import lru_cache

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC

AGENT_SIGNATURE = "signoff-signature"
OUR_SIGNATURE = "signoff-mac"
_FORMAT = b"1"


class BadSignature(Exception):
    pass


class UnknownKey(BadSignature):
    pass


def new_key() -> str:
    return secrets.token_hex(32)


def keyed_mac(key: bytes, start: bytes = b"") -> HMAC:
    """An HMAC-SHA256 for `mac_of`. Setting one up costs more than hashing a record, so it is done once."""
    mac = HMAC(key, SHA256())
    mac.update(start)
    return mac


def mac_of(keyed: HMAC, data: bytes) -> bytes:
    """In hexadecimal."""
    mac = keyed.copy()
    mac.update(data)
    return hexlify(mac.finalize())


@lru_cache(maxsize=16_384)
def _agents_mac(key: str) -> HMAC:
    return keyed_mac(key.encode())


def sign_proposal(key: str, value: bytes) -> bytes:
    """The value of the `signoff-signature` header."""
    return mac_of(_agents_mac(key), value)


def signed_by_one_of(keys: Sequence[str], value: bytes, signature: bytes) -> bool:
    return any(hmac.compare_digest(sign_proposal(key, value), signature.lower()) for key in keys)


def key_id(key: str) -> bytes:
    return hmac.digest(key.encode(), b"signoff key id", "sha256")[:4].hex().encode()


class Signer:
    """Signs and checks the records of one partition of one topic, so that none can be moved to another.

    A signature reads `1 KEY-ID MAC STATE`. The state is a word about the value, which saves decoding it.
    """

    def __init__(self, keys: Sequence[str], deployment: str, topic: str, partition: int) -> None:
        place = f"{deployment} {topic} {partition} ".encode()
        self._macs = {key_id(key): keyed_mac(key.encode(), place) for key in keys}
        self._newest = key_id(keys[0])

    def sign(self, key: bytes, value: bytes | None, state: bytes = b"") -> bytes:
        return b" ".join((_FORMAT, self._newest, self._mac(self._newest, key, value, state), state))

    def verify(self, key: bytes | None, value: bytes | None, headers: Sequence[tuple[str, bytes | None]]) -> bytes:
        """The record's state, if one of our roles wrote it."""
        parts = (dict(headers).get(OUR_SIGNATURE) or b"").split(b" ", 3)
        if len(parts) != 4 or parts[0] != _FORMAT or key is None:
            raise BadSignature("the record is not signed by signoff")
        _, signer, mac, state = parts
        if signer not in self._macs:
            raise UnknownKey(f"the record is signed with key {signer[:8].decode('latin-1')!a}, not one in signing_key")
        if not hmac.compare_digest(mac, self._mac(signer, key, value, state)):
            raise BadSignature("the record's signature is wrong")
        return state

    def _mac(self, signer: bytes, key: bytes, value: bytes | None, state: bytes) -> bytes:
        signed = b"%d %d %d %b%b%b" % (len(key), len(state), value is None, key, state, value or b"")
        return mac_of(self._macs[signer], signed)


def unverified_state(headers: Sequence[tuple[str, bytes | None]]) -> bytes:
    """The state in a record's signature, unchecked. Use it only to skip records."""
    return (dict(headers).get(OUR_SIGNATURE) or b"").split(b" ", 3)[-1]
