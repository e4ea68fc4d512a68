"""A proposal that goes on with a secret in it. It is stored masked, with the true one encrypted beside it.

So whoever only reads an envelope needs no key, and no text inside a proposal is ever decrypted.
"""

import json
from contextlib import suppress
from typing import TypeVar

from msgspec.structs import replace

from signoff.processors.findings.masking import masked_action
from signoff.schemas.control_records import OPERATIONS
from signoff.schemas.encryption import CannotDecrypt, Cipher
from signoff.schemas.envelope import Clearance, Envelope
from signoff.schemas.proposal import digest_of
from signoff.schemas.strict_json import canonical

Record = TypeVar("Record", Envelope, Clearance)


def may_hold_secret(envelope: Envelope) -> bool:
    if envelope.risk is None:  # a fault hid its findings too
        return envelope.agent != OPERATIONS
    return bool(envelope.findings) and any(finding.kind == "secret" for finding in envelope.findings)


def masked_proposal(proposal: str) -> str:
    return canonical(masked_action(json.loads(proposal))).decode()


def encrypted(record: Record, cipher: Cipher) -> Record:
    """The record as it is stored. One that is masked already, such as a blocked action's, is returned as it is."""
    true = record.proposal.encode()
    if digest_of(true) != record.digest or (hidden := masked_proposal(record.proposal)) == record.proposal:
        return record
    return replace(record, proposal=hidden, encrypted_proposal=cipher.encrypt(true, _purpose(record.id)).decode())


def stored_clearance(clearance: Clearance, envelope: Envelope | None, cipher: Cipher) -> Clearance:
    """The findings of its envelope, if that is still of the same revision, save a search for secrets."""
    if envelope is None or envelope.digest != clearance.digest:
        return encrypted(clearance, cipher)
    if envelope.encrypted_proposal:  # its key is gone, which the executor will report
        return replace(clearance, encrypted_proposal=envelope.encrypted_proposal)
    return encrypted(clearance, cipher) if may_hold_secret(envelope) else clearance


def decrypted(record: Record, cipher: Cipher) -> Record:
    """The record with its true proposal. If its key is gone it stays as it is, and nothing can run it."""
    if record.encrypted_proposal:
        with suppress(CannotDecrypt):
            true = true_proposal(record.encrypted_proposal, record.id, cipher)
            return replace(record, proposal=true, encrypted_proposal=None)
    return record


def for_connector(record: Envelope | Clearance) -> str:
    """The proposal, or its ciphertext if it has one. Only the connector's wrapper decrypts that."""
    return record.encrypted_proposal or record.proposal


def is_ciphertext(proposal: str) -> bool:
    return not proposal.startswith("{")


def true_proposal(proposal: str, action_id: str, cipher: Cipher) -> str:
    return cipher.decrypt(proposal.encode(), _purpose(action_id)).decode() if is_ciphertext(proposal) else proposal


def _purpose(action_id: str) -> str:
    return f"proposal {action_id}"
