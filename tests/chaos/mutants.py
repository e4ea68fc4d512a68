"""`python -m chaos.mutants GUARD ARGS...` is `signoff ARGS...` with one guard taken out, to see the checker fail."""

import os
import sys
from importlib.metadata import entry_points


def without_fencing():
    """Each process has transactional ids of its own, so a new owner does not shut the last one out."""
    from signoff.streams.cluster import Cluster

    producer = Cluster.producer

    def unfenced(cluster, **options):
        if "transactional_id" in options:
            options["transactional_id"] += f".{os.getpid()}"
        return producer(cluster, **options)

    Cluster.producer = unfenced


def without_ledger():
    """The executor writes its ledger, and never reads it."""
    from signoff.streams.journal import Journal

    Journal.line = lambda *_: None


def without_digest():
    """A vote counts for whatever the action has become."""
    from msgspec.structs import replace

    from signoff.processors.gate import votes

    check = votes.check
    votes.check = lambda batch, envelope, vote: check(batch, envelope, replace(vote, digest=envelope.digest))


GUARDS = {"fencing": without_fencing, "ledger": without_ledger, "digest": without_digest}

if __name__ == "__main__":
    if (guard := sys.argv.pop(1)) != "nothing":
        GUARDS[guard]()
    entry_points(group="console_scripts")["signoff"].load()()
