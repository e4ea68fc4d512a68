"""The states that no broker can be brought into at will. `test_hanging_transactions.py` has the real ones."""

import pytest

from signoff.processors import hanging_transactions
from signoff.processors.hanging_transactions import ABORTED, COMMITTED, EMPTY, ONGOING, Part, Repair, Transaction

RECORDS, INPUT = Part("outcomes", 0, 40, epoch=5), Part("proposed-actions", 0, 7, epoch=None)
BOTH = frozenset({RECORDS, INPUT})


def latest(state, epoch=5, topics=(), producer_id=1):
    return Transaction(producer_id, epoch, state, 0, frozenset((topic, 0) for topic in topics))


@pytest.mark.parametrize(
    ("state", "epoch", "committed"),
    [
        (COMMITTED, 5, True),
        (ABORTED, 6, False),
        (EMPTY, 6, True),  # committed just before it was fenced
        (EMPTY, 7, None),  # aborted and fenced, or committed and fenced twice
        (COMMITTED, 7, None),  # these are a later owner's
        (ABORTED, 8, None),
    ],
)
def test_the_coordinator_is_believed_only_about_the_epoch_that_wrote_the_records(state, epoch, committed):
    assert hanging_transactions.was_committed(latest(state, epoch), BOTH) is committed


def test_an_ongoing_transaction_does_not_hang_but_an_earlier_one_beside_it_does():
    assert hanging_transactions.hanging(latest(ONGOING, topics=["outcomes"]), BOTH) == set()
    later = latest(ONGOING, topics=["audit"])
    assert hanging_transactions.hanging(later, BOTH) == {RECORDS}
    assert hanging_transactions.is_in_the_way(later, Repair(1, 5, frozenset({RECORDS}), commit=True))


def test_a_stored_repair_outlasts_an_abort_and_applies_to_nothing_else():
    stored = Repair(1, 5, BOTH, commit=True)
    assert hanging_transactions.unfinished(stored, latest(ABORTED, 6), BOTH) == Repair(1, 6, BOTH, commit=True)
    assert not hanging_transactions.is_in_the_way(
        latest(ONGOING, topics=["outcomes", hanging_transactions.OFFSETS_TOPIC]), stored
    )
    assert hanging_transactions.unfinished(stored, latest(ONGOING), frozenset({RECORDS._replace(offset=43)})) is None
    assert hanging_transactions.unfinished(stored, latest(ONGOING, 7), BOTH) is None
    assert hanging_transactions.unfinished(stored, latest(ONGOING, producer_id=2), BOTH) is None
