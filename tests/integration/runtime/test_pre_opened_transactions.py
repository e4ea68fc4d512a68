"""The transaction that an idle lane opens ahead of its next batch."""

import asyncio
import random

import pytest
from aiokafka.errors import MessageSizeTooLargeError, ProducerFenced

from signoff.schemas.topics import Topic
from signoff.streams.runtime import transactions
from support.deployment import events
from support.lanes import a_lane


@pytest.fixture
def gate(deploy):
    return deploy("rules: [{id: all, action: '*', level: L1}]", kafka={"partitions": 1})


async def commit(lane, value, topic=Topic.AUDIT):
    (output := lane.output()).add(topic, b"k", value)
    return (await lane.commit(output, {lane.tp(Topic.PROPOSED): 0}))[topic]


async def until(holds):
    async with asyncio.timeout(30):
        while not holds():
            await asyncio.sleep(0.01)


async def pre_opening(lane):
    await lane.pre_open_for(Topic.AUDIT, with_offsets=True)
    await commit(lane, b"first")
    manager = lane.transactions.producer._txn_manager
    await until(lambda: manager.is_in_transaction() and manager.txn_partitions and manager._txn_consumer_group)


def test_the_next_commit_only_sends_and_ends(gate, monkeypatch):
    monkeypatch.setattr(transactions, "_OPEN_FOR_SECONDS", 300)
    requests = set()

    async def work(cluster):
        async with (lane := a_lane(cluster)).opened():
            await pre_opening(lane)
            assert [record.value for record in await asyncio.to_thread(gate.records, Topic.AUDIT)] == [b"first"]
            send = (client := lane.transactions.producer.client).send
            client.send = lambda node, request, **k: requests.add(type(request).__name__) or send(node, request, **k)
            await commit(lane, b"second")
            return requests - {"MetadataRequest", "FindCoordinatorRequest"}  # any retry looks its broker up again

    assert gate.with_cluster(work) == {"ProduceRequest", "TxnOffsetCommitRequest", "EndTxnRequest"}


def test_every_marker_is_counted_whether_or_not_its_transaction_wrote_there(gate, monkeypatch):
    monkeypatch.setattr(transactions, "_OPEN_FOR_SECONDS", 1)

    async def work(cluster):
        async with (lane := a_lane(cluster)).opened():
            markers, tp = lane.transactions.markers, lane.tp(Topic.AUDIT)
            await pre_opening(lane)
            await commit(lane, b"elsewhere", Topic.REPLIES)
            await until(lambda: markers[tp] >= 3)  # the next one got nothing, and was ended
            return await commit(lane, b"second"), markers[tp]

    end, markers = gate.with_cluster(work)
    assert end + 1 == 2 + markers
    assert [record.value for record in gate.records(Topic.AUDIT)] == [b"first", b"second"]


def test_a_new_owner_fences_a_transaction_that_was_opened_before_it(gate):
    async def work(cluster):
        async with (old := a_lane(cluster)).opened():
            await pre_opening(old)
            async with a_lane(cluster).opened():
                with pytest.raises(ProducerFenced):
                    await commit(old, b"too late")

    gate.with_cluster(work)
    assert [record.value for record in gate.records(Topic.AUDIT)] == [b"first"]


@pytest.mark.parametrize("is_standing_by", [True, False])
def test_a_commit_that_failed_is_left_alone_while_its_lane_winds_down(gate, monkeypatch, is_standing_by):
    monkeypatch.setattr(transactions, "_OPEN_FOR_SECONDS", 1)
    monkeypatch.setattr(transactions, "_IDLE_AFTER_SECONDS", 0.01 if is_standing_by else 1)

    async def work(cluster):
        async with (lane := a_lane(cluster)).opened():
            if is_standing_by:
                await pre_opening(lane)
            else:
                await lane.pre_open_for(Topic.AUDIT, with_offsets=True)
                await commit(lane, b"first")
            (output := lane.output()).add(Topic.AUDIT, b"k", b"half of it")
            output.add(Topic.REPLIES, b"k", random.Random(1).randbytes(cluster.max_record_bytes + 1))
            with pytest.raises(MessageSizeTooLargeError):
                await lane.commit(output, {})
            await asyncio.sleep(2)
        async with lane.opened():
            await commit(lane, b"next")

    gate.with_cluster(work)
    assert [record.value for record in gate.records(Topic.AUDIT)] == [b"first", b"next"]


def test_a_gate_takes_its_own_markers_for_nobody_elses_records(gate):
    process = gate.start()
    for _ in range(3):
        assert gate.propose("note", target="x")["status"] == "executed"
        gate.dead_letter(gate.produce_proposal(b"not JSON"))  # a commit with no envelope
    assert events(gate.envelope(gate.propose("note", target="x"))) == ["proposed", "approved", "executed"]
    process.stop()

    async def epochs(cluster):
        async with (lane := a_lane(cluster)).opened():
            return lane.transactions.producer._txn_manager.producer_epoch

    # Two for the gate's fencing, one for the abort of what it left open, and two for ours: it never reopened.
    assert gate.with_cluster(epochs) <= 4
