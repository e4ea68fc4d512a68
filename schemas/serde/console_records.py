"""What a console writes for the gate. Whatever may hold a secret is encrypted, since the gate has yet to look at it."""

from typing import NamedTuple, Self

import msgspec

from signoff.schemas.encryption import Cipher
from signoff.schemas.messages import Amend, Decision, Message
from signoff.schemas.trace import PARENT, STATE, Trace

# A request that starts with this needs no reply if its action is cleared at once: the audit record names it instead.
ON_AUDIT = "+"
_ENCRYPTED = b"signoff-encrypted "
_DECISION: msgspec.json.Decoder[Decision] = msgspec.json.Decoder(Decision)


class Vouched(NamedTuple):
    """What a console signs beside a proposal: `AGENT REQUEST[:REQUEST-ID] [TRACEPARENT [TRACESTATE]]`."""

    agent: str  # whose key it checked
    request: str  # names the reply
    request_id: str | None
    trace: Trace | None

    def as_state(self) -> bytes:
        request = f"{self.request}:{self.request_id}" if self.request_id else self.request
        return " ".join((self.agent, request, *(self.trace or {}).values())).encode()

    @classmethod
    def from_state(cls, state: bytes) -> Self:
        agent, request, *trace = state.decode().split(" ", 3)
        request, _, request_id = request.partition(":")
        return cls(agent, request, request_id or None, dict(zip((PARENT, STATE), trace, strict=False)) or None)


class Cleared(NamedTuple):
    """The audit record that names a request, in place of the gate's reply."""

    id: str
    version: int
    value: bytes


def encrypt_proposal(cipher: Cipher, body: bytes) -> bytes:
    return _ENCRYPTED + cipher.encrypt(body, "proposal")


def decrypt_proposal(cipher: Cipher, value: bytes) -> bytes:
    """Only for a record that a console signed. One that is not encrypted is returned as it is."""
    return cipher.decrypt(value.removeprefix(_ENCRYPTED), "proposal") if value.startswith(_ENCRYPTED) else value


def encode_decision(cipher: Cipher, message: Message) -> bytes:
    value = msgspec.json.encode(message)
    return _ENCRYPTED + cipher.encrypt(value, "edit") if isinstance(message, Amend) else value


def decode_decision(cipher: Cipher, value: bytes) -> Decision:
    is_encrypted = value.startswith(_ENCRYPTED)
    return _DECISION.decode(cipher.decrypt(value.removeprefix(_ENCRYPTED), "edit") if is_encrypted else value)
