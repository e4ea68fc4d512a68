"""`python -m chaos.mutants GUARD ARGS...` is `signoff ARGS...` with one guard taken out, to see the checker fail."""

import asyncio
import sys
import uuid
from importlib.metadata import entry_points


def without_fencing():
    """A lane that a new owner has shut out commits all the same, under a transactional id of its own."""
    from aiokafka.errors import KafkaError

    from signoff.streams.runtime.lane import Lane
    from signoff.streams.runtime.output_batch import OutputBatch
    from signoff.streams.runtime.transactions import Transactions

    add, commit = OutputBatch.add_as_is, Lane.commit

    def add_and_remember(output, *record):
        vars(output).setdefault("records", []).append(record)
        add(output, *record)

    async def commit_regardless(lane, output, offsets):
        # Shielded, or the outcome would hang on whether the group's news arrives a moment sooner.
        return await asyncio.shield(commit_or_evade(lane, output, offsets))

    async def commit_or_evade(lane, output, offsets):
        try:
            return await commit(lane, output, offsets)
        except (KafkaError, AssertionError):  # aiokafka asserts that a producer has not failed before
            markers = lane.transactions.markers
            own_id = f"{lane.name}-{uuid.uuid4().int % 10**9}"
            lane.transactions = Transactions(lane.cluster, own_id, lane._group, lane.committing)
            lane.transactions.markers = markers
            await lane.transactions.fence()
            again = lane.output()
            for record in getattr(output, "records", ()):
                add(again, *record)
            return await commit(lane, again, offsets)

    OutputBatch.add_as_is, Lane.commit = add_and_remember, commit_regardless


def without_ledger():
    """The executor writes its ledger, and never reads it."""
    from signoff.streams.executor.ledger_store import LedgerStore

    LedgerStore.line = lambda *_: None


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
