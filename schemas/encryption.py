"""Encrypting, under the deployment's key, a secret that has to be stored."""

import base64
import hmac
from collections.abc import Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from signoff.schemas.signing import key_id


class CannotDecrypt(ValueError):
    pass


class Cipher:
    """AES-SIV, so equal values for one purpose give equal text, and no nonce can be repeated.

    The text reads `KEY-ID.CIPHERTEXT`. `purpose` says what the value belongs to: it decrypts for no other.
    """

    def __init__(self, keys: Sequence[str]) -> None:
        self._ciphers = {
            key_id(key): AESSIV(hmac.digest(key.encode(), b"signoff encryption", "sha512")) for key in keys
        }
        self._newest = key_id(keys[0])

    def encrypt(self, value: bytes, purpose: str) -> bytes:
        encrypted = self._ciphers[self._newest].encrypt(value, [purpose.encode()])
        return b"%b.%b" % (self._newest, base64.urlsafe_b64encode(encrypted))

    def decrypt(self, text: bytes, purpose: str) -> bytes:
        name, _, encrypted = text.partition(b".")
        if name not in self._ciphers:
            raise CannotDecrypt("it is encrypted under a key that is not in signing_key")
        try:
            return self._ciphers[name].decrypt(base64.urlsafe_b64decode(encrypted), [purpose.encode()])
        except (InvalidTag, ValueError):
            raise CannotDecrypt("it was changed, or was encrypted for something else") from None
