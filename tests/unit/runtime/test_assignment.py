"""Which worker gets which partition."""

import random

from signoff.processors.assignment import assign


def test_every_partition_has_one_worker_and_shares_are_even_in_any_order_of_workers():
    draw = random.Random(16)
    for _ in range(200):
        workers = [f"host-{draw.random()}" for _ in range(draw.randint(1, 9))]
        partitions = range(first := draw.choice([0, 4]), first + draw.randint(0, 40))
        shares = assign(workers, partitions)
        assert sorted(each for share in shares for each in share) == list(partitions)
        assert max(map(len, shares)) - min(map(len, shares)) <= 1
        assert assign(workers[::-1], partitions) == shares[::-1]


def test_workers_of_one_name_still_share_the_partitions():
    assert sorted(map(len, assign(["copy"] * 3, range(7)))) == [2, 2, 3]


def test_a_new_worker_moves_few_more_partitions_than_it_takes():
    moved = 0
    for seed in range(50):
        workers = [f"{seed}-{number}" for number in range(4)]
        before, after = assign(workers[:3], range(32)), assign(workers, range(32))
        moved += sum(len(set(old) - set(new)) for old, new in zip(before, after, strict=False))
    assert 8 <= moved / 50 < 11
