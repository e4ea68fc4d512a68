"""Transactions that really hang. A second node leaves while they end, so Kafka skips the markers of its partitions."""

import asyncio
import threading
from contextlib import AsyncExitStack, suppress

import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.admin import NewTopic
from aiokafka.errors import KafkaError
from aiokafka.protocol.transaction import EndTxnRequest

from signoff.schemas.errors import UserError
from signoff.schemas.serde.codec import OUTCOME
from signoff.schemas.topics import Topic
from signoff.streams import patches
from signoff.streams.background import running
from signoff.streams.control import following_control
from signoff.streams.kafka.cluster import connect
from signoff.streams.kafka.embedded_broker import embedded_broker
from signoff.streams.kafka.topics import settings_for
from signoff.streams.runtime.worker import Role, Worker
from support.deployment import Deployment
from support.lanes import WITH_A_SHORT_DEADLINE, an_open_lane, commit_offset
from support.processes import a_port, eventually

CLUSTER_ID = "c2lnbm9mZi1oYW5ncy0wMQ"
POLICY = "rules: [{id: note, action: note, level: L1}]"
WHOLE = {Topic.AUDIT: [b"first"], Topic.OUTCOMES: [b"first"]}


class Case:
    """A deployment with partition 0 of `outcomes` on the second node, or else its group's offsets."""

    def __init__(self, directory, bootstrap, name, offsets_hang=False, partitions=1):
        # Of two partitions, a group gets the second if the sum of its characters is odd.
        prefix = next(p for p in (f"{name}0", f"{name}1") if sum(f"{p}.gate".encode()) % 2 == offsets_hang)
        self.gate = Deployment(directory / name, bootstrap, POLICY, kafka={"prefix": prefix, "partitions": partitions})
        self.group, self._away = f"{prefix}.gate", None if offsets_hang else Topic.OUTCOMES
        self.has_written = asyncio.Event()

    async def create_topics(self, stack):
        self.cluster = cluster = await stack.enter_async_context(connect(self.gate.config))
        await cluster.admin.create_topics(
            [
                NewTopic(
                    cluster.name(t),
                    -1,
                    -1,
                    {tp.partition: [1 + (t is self._away and not tp.partition)] for tp in cluster.every_partition(t)},
                    settings_for(t, cluster.kafka, cluster.max_record_bytes, 1),
                )
                for t in Topic
            ]
        )
        await once_it_works(lambda: asyncio.to_thread(self.gate.create_topics))

    def lane(self):
        return an_open_lane(self.cluster)

    async def commit(self, lane, value, offset):
        for topic in WHOLE:
            lane.output.add(topic, b"k", value)
        await commit_offset(lane, Topic.PROPOSED, offset)

    async def commit_first(self, lane, ending):
        """`ending` runs once all is written, and is given the step that would commit it."""
        self.transactional_id, producer = lane.transactions.id, lane.transactions.producer
        commit = producer.commit_transaction

        async def end():
            producer.commit_transaction = commit
            self.has_written.set()
            await ending(commit)

        producer.commit_transaction = end
        await self.commit(lane, b"first", 7)

    async def fence_blindly(self):
        producer = self.cluster.producer(transactional_id=self.transactional_id)
        await producer.start()
        await patches.stop(producer)

    async def take_over(self):
        async with self.lane():
            pass

    async def readable(self):
        """What a reader of committed records gets at once. None for a topic on which it would wait."""
        found = {}
        async with AIOKafkaConsumer(**self.cluster.connection, isolation_level="read_committed") as consumer:
            for topic in WHOLE:
                tp = self.cluster.tp(topic, 0)
                is_held = await consumer.end_offsets([tp]) != await self.cluster.ends([tp])
                records = None if is_held else await asyncio.to_thread(self.gate.records, topic)
                found[topic] = records and [record.value for record in records]
        return found

    async def first_outcome(self, partition):
        async with self.cluster.reader({self.cluster.tp(Topic.OUTCOMES, partition): 0}) as consumer:
            with suppress(TimeoutError):
                return OUTCOME.decode((await asyncio.wait_for(consumer.getone(), 60)).value).status

    async def committed_offset(self):
        tp = self.cluster.tp(Topic.PROPOSED, 0)
        await once_it_works(lambda: self.cluster.admin.committed(self.group, [tp]))
        return (await self.cluster.admin.list_consumer_group_offsets(self.group, partitions=[tp]))[tp].offset


async def once_it_works(ask):
    """The second node learns of a change a moment after the first."""
    async with asyncio.timeout(60):
        while True:
            with suppress(UserError, KafkaError):
                return await ask()
            await asyncio.sleep(0.1)


async def make_them_hang(directory, stack):
    ports, controller = (a_port(), a_port()), a_port()
    shared = {"controller.quorum.voters": f"1@127.0.0.1:{controller}", "offsets.topic.num.partitions": 2}
    shared["log.flush.interval.messages"] = 2**63 - 1
    first = shared | {"listeners": f"PLAINTEXT://127.0.0.1:{ports[0]},CONTROLLER://127.0.0.1:{controller}"}
    second = shared | {"process.roles": "broker", "node.id": 2, "listeners": f"PLAINTEXT://127.0.0.1:{ports[1]}"}
    names = ("committed", "interrupted", "forgotten", "aborted", "busy", "idle")
    cases = {name: Case(directory, f"127.0.0.1:{ports[0]}", name) for name in names}
    cases["offsets"] = Case(directory, f"127.0.0.1:{ports[0]}", "offsets", offsets_hang=True)
    cases["lame"] = lame = Case(directory, f"127.0.0.1:{ports[0]}", "lame", partitions=2)
    has_left = asyncio.Event()

    async def commit_once_it_has_left(commit):
        await has_left.wait()
        await commit()

    async def be_aborted(_):
        await has_left.wait()
        await cases["aborted"].fence_blindly()

    async def write_and_die(name):
        async with cases[name].lane() as lane:
            await cases[name].commit_first(lane, be_aborted if name == "aborted" else commit_once_it_has_left)

    async def write_and_go_on(lane):
        await cases["busy"].commit_first(lane, commit_once_it_has_left)

    async def write_and_idle(lane):
        if not cases["idle"].has_written.is_set():
            lane.transactions = worker.committers[0].loop._transactions
            await cases["idle"].commit_first(lane, commit_once_it_has_left)
            idles.set()
        await lane.serve(lambda _: None)

    second_node, idles = await stack.enter_async_context(AsyncExitStack()), asyncio.Event()
    await stack.enter_async_context(embedded_broker(directory / "1", ports[0], first, CLUSTER_ID))
    async with connect(cases["idle"].gate.config) as cluster:
        await cluster.admin.create_topics([NewTopic("__transaction_state", 1, 1)])
        await second_node.enter_async_context(embedded_broker(directory / "2", ports[1], second, CLUSTER_ID))
        await cluster.admin.create_topics([NewTopic("__consumer_offsets", -1, -1, {0: [1], 1: [2]})])
    stack.push_async_callback(second_node.aclose)  # before the controller goes
    await asyncio.gather(*(case.create_topics(stack) for case in cases.values()))

    stack.callback(lame.gate.kill_all)
    process = lame.gate.start("gate", "executor", ready=False, command=WITH_A_SHORT_DEADLINE)
    control = await stack.enter_async_context(following_control(cases["idle"].cluster))
    worker = Worker(control, [Role("gate", Topic.PROPOSED, {"gate": write_and_idle})], directory / "lanes")
    await stack.enter_async_context(running(worker.run()))
    await cases["idle"].has_written.wait()
    cases["busy"].owner = busy = await stack.enter_async_context(cases["busy"].lane())
    dying = (write_and_die(name) for name in cases if name not in ("busy", "idle", "lame"))
    writing = asyncio.gather(write_and_go_on(busy), idles.wait(), *dying)
    for case in cases.values():
        await (asyncio.to_thread(process.until_it_says, "Ready") if case is lame else case.has_written.wait())
    await second_node.aclose()
    has_left.set()
    await writing
    for _ in range(2):
        await cases["forgotten"].fence_blindly()
    await asyncio.to_thread(lame.gate.produce_action, "note", 0)
    await asyncio.to_thread(process.until_it_says, "lane gate-0 starts again")
    await asyncio.to_thread(lame.gate.produce_action, "note", 1)
    lame.served_meanwhile = await lame.first_outcome(partition=1)
    await second_node.enter_async_context(embedded_broker(directory / "2", ports[1], second, CLUSTER_ID))
    for case in cases.values():  # their old connections know of no leader
        case.cluster = await stack.enter_async_context(connect(case.gate.config))
    return cases


@pytest.fixture(scope="module")
def run():
    """Runs a coroutine on a loop that outlives each test, as the brokers and the live lanes do."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield lambda work: asyncio.run_coroutine_threadsafe(work, loop).result()
    loop.call_soon_threadsafe(loop.stop)


@pytest.fixture(scope="module")
def cases(run, tmp_path_factory):
    made, done = asyncio.Queue(), asyncio.Event()

    async def keep():
        async with AsyncExitStack() as stack:
            made.put_nowait(await make_them_hang(tmp_path_factory.mktemp("hangs"), stack))
            await done.wait()

    async def start():
        keeping, getting = asyncio.create_task(keep()), asyncio.create_task(made.get())
        await asyncio.wait([keeping, getting], return_when=asyncio.FIRST_COMPLETED)
        return keeping, keeping.result() if keeping.done() else getting.result()

    async def stop():
        done.set()
        await keeping

    keeping, cases = run(start())
    yield cases
    run(stop())


def test_doctor_names_the_partition_and_the_next_owner_finishes_the_commit(run, cases):
    case = cases["committed"]
    assert run(case.readable()) == WHOLE | {Topic.OUTCOMES: None}
    before = case.gate.command("doctor", "gate")
    assert (
        f"{case.transactional_id} hangs on {case.cluster.name(Topic.OUTCOMES)}, partition 0, offset 0" in before.stdout
    )
    assert before.returncode == 1
    run(case.take_over())
    assert run(case.readable()) == WHOLE
    assert case.gate.command("doctor", "gate").returncode == 0


def test_offsets_that_hang_are_committed_before_the_next_owner_reads_them(run, cases):
    case = cases["offsets"]
    assert run(case.committed_offset()) == -1
    run(case.take_over())
    assert (run(case.committed_offset()), run(case.readable())) == (7, WHOLE)


def test_a_repair_that_a_crash_left_open_is_not_aborted(run, cases, monkeypatch):
    case = cases["interrupted"]

    class Crash(Exception):
        pass

    def crash(*_):
        raise Crash

    with monkeypatch.context() as patched, pytest.raises(Crash):
        patched.setattr(EndTxnRequest, "build", crash)
        run(case.take_over())
    run(case.take_over())
    assert run(case.readable()) == WHOLE


def test_a_commit_is_finished_although_fencing_has_erased_how_it_ended(run, cases):
    run(cases["forgotten"].take_over())
    assert run(cases["forgotten"].readable()) == WHOLE


def test_an_abort_that_hangs_is_not_committed_by_the_next_transaction(run, cases):
    case = cases["aborted"]

    async def write_again():
        async with case.lane() as lane:
            await case.commit(lane, b"second", 8)

    run(write_again())
    assert [record.value for record in case.gate.records(Topic.OUTCOMES)] == [b"second"]


def test_the_abort_of_a_later_transaction_does_not_take_a_commit_that_hangs(run, cases):
    case = cases["busy"]

    async def die_before_the_second_commit():
        case.owner.transactions.producer.commit_transaction = None
        await asyncio.gather(case.commit(case.owner, b"second", 8), return_exceptions=True)

    run(die_before_the_second_commit())
    run(case.take_over())
    assert run(case.readable()) == WHOLE


def test_a_lane_with_nothing_more_to_commit_finishes_its_own_hang(run, cases):
    eventually(lambda: run(cases["idle"].readable()) == WHOLE, 30)


def test_a_partition_with_no_leader_stops_no_other_in_its_process_and_goes_on_when_it_is_back(run, cases):
    case = cases["lame"]
    assert (case.served_meanwhile, run(case.first_outcome(partition=0))) == ("executed", "executed")
    assert len(case.gate.records(Topic.OUTCOMES)) == 2
