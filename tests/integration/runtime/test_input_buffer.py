"""However large its records are, a lane holds a bounded amount of them."""

import asyncio

from signoff.schemas.topics import Topic
from signoff.streams.background import running
from signoff.streams.runtime.input_buffer import MAX_BYTES, InputBuffer

SIZE, COUNT = 200_000, 100


def test_large_records_come_in_small_batches_and_all_arrive_in_order(deploy):
    gate = deploy("rules: []", kafka={"partitions": 1, "compression": "none"})

    async def work(cluster):
        async with cluster.sending() as producer:
            for _ in range(COUNT):
                await producer.send_and_wait(cluster.name(Topic.PROPOSED), bytes(SIZE), partition=0)
        tp, batches = cluster.tp(Topic.PROPOSED, 0), []
        async with cluster.reader({tp: 0}) as consumer, running() as tasks:
            tasks.create_task((feed := InputBuffer(consumer, tp, 0, lambda: None)).fetch())
            while len(feed.waiting) < MAX_BYTES // SIZE + 2:
                await asyncio.sleep(0.01)
            await asyncio.sleep(0.5)
            assert len(feed.waiting) < 2 * MAX_BYTES // SIZE
            while feed.offset < COUNT:
                batches.append([record.offset for record in feed.take(COUNT)])
                await asyncio.sleep(0.01)
            return batches

    batches = gate.with_cluster(work)
    assert max(map(len, batches)) == MAX_BYTES // SIZE + 1
    assert [offset for batch in batches for offset in batch] == list(range(COUNT))
