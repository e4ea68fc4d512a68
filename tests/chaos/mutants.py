"""`python -m chaos.mutants GUARD ARGS...` is `signoff ARGS...` with one guard taken out, to see the checker fail."""

import asyncio
import sys
from importlib.metadata import entry_points
from unittest.mock import AsyncMock, patch


def without_fencing():
    """A new owner fences nobody, and a worker goes on with the partitions that it has lost."""
    from signoff.streams.runtime.committer import Committer
    from signoff.streams.runtime.takeover import Takeover

    stop = Committer.stop

    async def stop_late(committer):
        """Or the outcome would hang on whether the group's news arrives a moment before the next commit."""
        await asyncio.sleep(1 if committer.loop else 0)
        await stop(committer)

    patch.object(Takeover, "fence", AsyncMock()).start()
    patch.object(Committer, "stop", stop_late).start()


def without_ledger():
    """The executor writes its ledger, and never reads it."""
    from signoff.streams.executor.ledger_store import LedgerStore

    patch.object(LedgerStore, "entry", lambda *_: None).start()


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
