"""What a lane that failed hands to its successor in the same process."""

import asyncio
from contextlib import closing
from unittest.mock import AsyncMock, Mock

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
    lane = a_lane()
    lane.commit.side_effect = ConnectionError
    ledger_store = LedgerStore(lane, a_changelog({}), UncommittedResults())
    ledger_store.write(b"key", OUR_CLAIM)
    waited, error = await asyncio.gather(
        ledger_store.committed(), ledger_store.keep_committing(int, AsyncMock()), return_exceptions=True
    )
    assert (waited, type(error), await ledger_store.committed()) == (False, ConnectionError, False)
