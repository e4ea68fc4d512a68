"""A seal over the latest record of each key. A hash chain would break under compaction; a set does not.

Each record has a secret leaf, and the last record of each transaction carries a stamp: a MAC of the XOR of
all live leaves. Leaves and their XOR never leave the worker, so nobody can pick records that cancel out.
"""

import hashlib
import hmac
from collections.abc import Sequence
from copy import copy

from msgspec import Struct, structs

from signoff.schemas.signing import key_id, keyed_mac, mac_of

STAMP = "signoff-seal"
LEAF_BYTES = 32


class Tally(Struct):
    sequence: int = 0  # of the latest stamp
    count: int = 0
    xor: int = 0
    resealed: int = 0  # the offset of the last reseal that was completed
    stamp: bytes = b""  # on the latest record


class Seal:
    def __init__(self, keys: Sequence[str], deployment: str, topic: str, partition: int, tally: Tally) -> None:
        place = partition if topic == "audit" else f"{topic} {partition}"  # format 1 sealed only that topic
        purpose = f"seal {deployment} {place}".encode()
        self._things = "envelopes" if topic == "audit" else "records"
        derived = {key_id(key): hmac.digest(key.encode(), purpose, "sha256") for key in keys}
        self._macs = {name: keyed_mac(key) for name, key in derived.items()}
        self._leaves = {name: hashlib.blake2b(key=key, digest_size=LEAF_BYTES) for name, key in derived.items()}
        self._newest, self.tally = key_id(keys[0]), tally

    def replace(self, old_leaf: bytes | None, signature: bytes) -> bytes:
        """Put in the record that has this verified signature, and return its leaf."""
        hasher = self._leaves[signature[2:10]].copy()
        hasher.update(signature)
        leaf, tally = hasher.digest(), self.tally
        tally.xor ^= int.from_bytes(leaf) ^ int.from_bytes(old_leaf or b"")
        tally.count += old_leaf is None
        return leaf

    def remove(self, leaf: bytes) -> None:
        self.tally.xor ^= int.from_bytes(leaf)
        self.tally.count -= 1

    def next_stamp(self) -> bytes:
        self.tally.sequence += 1
        self.tally.stamp = self._stamp(self._newest)
        return self.tally.stamp

    def saw(self, stamp: bytes) -> None:
        """Note the stamp on the record that was just read, if it has one."""
        self.tally.stamp = stamp
        parts = stamp.split(b" ")
        if len(parts) == 5 and all(part.isdigit() and len(part) < 20 for part in parts[:3]):
            self.tally.sequence, self.tally.resealed = int(parts[0]), int(parts[2])

    def matches(self, stamp: bytes) -> bool:
        """Whether this stamp, from anywhere, vouches for the records that are in the seal now."""
        other = copy(self)
        other.tally = structs.replace(self.tally)
        other.saw(stamp)
        return bool(stamp) and other.flaw() is None

    def flaw(self) -> str | None:
        """How the records differ from what the latest stamp vouches for."""
        parts, count = self.tally.stamp.split(b" "), self.tally.count
        if len(parts) != 5 or parts[3] not in self._macs or not parts[1].isdigit():
            return "its last record carries no seal" if count else None
        if hmac.compare_digest(self.tally.stamp, self._stamp(parts[3])):
            return None
        if parts[1] != b"%d" % count:
            return f"it holds {count} {self._things}, and its seal counts {parts[1][:20].decode()}"
        return f"one of its {self._things} is not the one that was sealed: it was changed or rolled back"

    def _stamp(self, key: bytes) -> bytes:
        tally = self.tally
        shown = b"%d %d %d %b" % (tally.sequence, tally.count, tally.resealed, key)
        return b"%b %b" % (shown, mac_of(self._macs[key], b"%b %x" % (shown, tally.xor)))
