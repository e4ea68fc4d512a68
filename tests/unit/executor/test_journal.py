"""What a lane that failed hands to its successor in the same process."""

import asyncio
from contextlib import closing
from unittest.mock import Mock

import msgspec
import pytest

from signoff.schemas.envelope import Phase, Status
from signoff.schemas.messages import Claim, Execution
from signoff.streams.executor.ledger_store import LedgerStore, UncommittedResults


def line(attempt=1, **fields):
    return Execution("act_1", Phase.DO, attempt, "digest", 0, **fields)


def a_lane():
    return Mock()


def a_changelog(stored):
    return Mock(mirror=Mock(value=stored.get, damaged_at=0))


OUR_CLAIM, RESULT = line(claim=Claim.HELD, actor="us"), line(status=Status.EXECUTED)
RELEASE = line(claim=Claim.RELEASED)


@pytest.mark.parametrize(
    ("known", "stored", "is_written"),
    [
        (RESULT, OUR_CLAIM, True),
        (RELEASE, OUR_CLAIM, True),
        (RELEASE, line(claim=Claim.HELD, actor="another"), False),  # whose call may have happened
        (RELEASE, line(attempt=2, claim=Claim.HELD, actor="us"), False),
        (RESULT, line(status=Status.IN_DOUBT), False),  # the gate has heard that already
    ],
)
def test_only_our_own_open_claim_is_settled_from_memory(known, stored, is_written):
    memory = UncommittedResults("us")
    with closing(LedgerStore(a_lane(), a_changelog({}), memory)) as failed:
        failed.write(b"key", known)
    ledger_store = LedgerStore(a_lane(), a_changelog({b"key": msgspec.json.encode(stored)}), memory)
    assert ledger_store.entry(b"key", Mock(cleared_at=1)) == (known if is_written else stored)


async def test_nobody_waits_for_ever_on_a_commit_that_failed():
    ledger_store = LedgerStore(a_lane(), a_changelog({}), UncommittedResults())
    waits = []
    for key in (b"under way", b"next"):
        ledger_store.give_entries()
        ledger_store.write(key, OUR_CLAIM)
        waits.append(asyncio.create_task(ledger_store.committed()))
        await asyncio.sleep(0)
    ledger_store.stop()
    assert [*await asyncio.gather(*waits), await ledger_store.committed()] == [False, False, False]
