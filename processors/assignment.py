"""Which worker gets which partition.

It depends only on the workers' names. So two groups of the same workers give each the same partitions, and a
worker that restarts gets back those that are on its disk.
"""

import hashlib
from collections.abc import Sequence


def assign(workers: Sequence[str], partitions: range) -> list[list[int]]:
    """The partitions of each worker, in even shares. Rendezvous hashing leaves most in place when workers change."""
    shares: list[list[int]] = [[] for _ in workers]
    least, with_one_more = divmod(len(partitions), len(workers))
    unassigned = set(partitions)
    pairs = sorted((_rank(name, each), each, index) for index, name in enumerate(workers) for each in partitions)
    for _, partition, index in pairs:
        share = shares[index]
        if partition in unassigned and len(share) < least + bool(with_one_more):
            with_one_more -= len(share) == least
            share.append(partition)
            unassigned.remove(partition)
    return [sorted(share) for share in shares]


def _rank(worker: str, partition: int) -> bytes:
    return hashlib.blake2b(f"{worker} {partition}".encode(), digest_size=8).digest()
