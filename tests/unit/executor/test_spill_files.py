"""What a queue of clearances keeps on disk."""

import os
from contextlib import closing, suppress
from pathlib import Path

from signoff.schemas.envelope import Clearance, Phase
from signoff.streams.executor.spill_queue import Job, SpillQueue

PROPOSAL_BYTES = 200_000


def job(offset):
    return Job(offset, Clearance("id", Phase.DO, 1, "agent", "t", "d", "c", "v", 0, 0, "x" * PROPOSAL_BYTES, None))


def sizes_in(directory):
    """Temporary files have no name, so they are found by their descriptors."""
    found = []
    for descriptor in Path("/dev/fd").iterdir():
        with suppress(OSError):  # the listing's own is closed by now
            status = os.fstat(int(descriptor.name))
            if status.st_nlink == 0 and status.st_dev == directory.stat().st_dev:
                found.append(status.st_size)
    return found


def test_a_queue_that_never_empties_keeps_at_most_twice_its_size_on_disk(tmp_path):
    before, waiting = sizes_in(tmp_path), 50
    with closing(SpillQueue(tmp_path)) as queue:
        for offset in range(waiting):
            queue.append(job(offset))
        assert sum(sizes_in(tmp_path)) - sum(before) > waiting * PROPOSAL_BYTES / 2
        for offset in range(waiting, 500):
            queue.append(job(offset))
            assert queue.pop().offset == offset - waiting
            assert sum(sizes_in(tmp_path)) - sum(before) < 2 * waiting * PROPOSAL_BYTES
    assert len(sizes_in(tmp_path)) == len(before)
