"""One run: start everything, keep up the load, strike round after round, drain, and read the log."""

import asyncio
import itertools
import sys
import time
from contextlib import AsyncExitStack
from functools import partial

from aiokafka.errors import KafkaError

from chaos import faults, script
from chaos.brokers import all_in_sync, force_compaction, one_broker, three_brokers
from chaos.checker import Checker
from chaos.driver import Driver
from chaos.faults import BROKER, CLEANER, LAYOUTS, Round
from chaos.targets import Target
from chaos.workers import Worker
from signoff.schemas.ids import partition_of
from signoff.schemas.serde.codec import ENVELOPE
from signoff.schemas.topics import Topic
from signoff.streams.background import keep_running, running
from signoff.streams.control import following_control
from signoff.streams.kafka.cluster import connect
from signoff.streams.kafka.hanging_transactions import held_partitions, patiently
from signoff.streams.kafka.topics import COMPACTED
from signoff.streams.runtime.mirror import BrokenLog, copy_of
from support.deployment import Deployment

PARTITIONS = 4
ROUND_SECONDS, SMALL_ROUND_SECONDS = 18, 11  # what a round is expected to take, which sets the rate
CALM_SECONDS = 2
STRAGGLERS_SECONDS = 1  # a call this soon after a strike may have been on its way before it


class Stalled(Exception):
    pass


class Run:
    def __init__(self, options, directory):
        self.options, self._directory, self._began = options, directory, time.monotonic()
        self.checker, self.rounds, self.stalled, self.log_verifies = Checker(), [], None, False
        self.targets = [Target(name, self.checker.saw_effect) for name in script.TARGETS]
        self._broker_returning = None

    @property
    def seconds(self):
        return time.monotonic() - self._began

    async def go(self):
        async with AsyncExitStack() as stack:
            await self._start(stack)
            options = self.options
            plan = faults.plan(options.seed, options.faults, options.roles, options.apart, options.single_node)
            layouts = [options.roles[0], *(each.layout for each in plan)]
            small = sum(options.apart or layout == "combined" for layout in layouts)
            rate = options.actions / (small * SMALL_ROUND_SECONDS + (len(layouts) - small) * ROUND_SECONDS)
            try:
                async with running(self.driver.keep_proposing(rate, self.options.actions)) as self._tasks:
                    await self._until_work_resumes()
                    if self.options.rolling_restart:
                        await self._restart_in_turn()
                    for each in plan:
                        if each.layout != self._layout:
                            await self._change_layout(each.layout)
                        await self._strike(each)
                    await self._until_brokers_are_whole()
            except Exception as error:  # the checker still has its say on what happened so far
                self.stalled = repr(error)
            else:
                self.driver.propose(max(0, self.options.actions - len(self.checker.actions)))
            await self._drain()
            await self._look_for_hangs()
            await self._read_the_log(stack)

    async def _start(self, stack):
        brokers = one_broker if self.options.single_node else three_brokers
        self.brokers = await stack.enter_async_context(brokers(self._directory))
        connectors = {}
        for target in self.targets:
            stack.callback((await target.listen()).close)
            connectors[target.name] = {
                "kind": "http",
                "actions": [f"{target.name}.*"],
                "url": target.url,
                "idempotent": target.honours_keys,
                "undo": "reverse_diff",
                "max_in_flight": self.options.max_in_flight,
            }
        bootstrap = [f"127.0.0.1:{broker.port}" for broker in self.brokers]
        kafka = {"partitions": PARTITIONS, "replication": len(self.brokers)}
        self._deployment = Deployment(self._directory, bootstrap, script.POLICY, connectors, kafka)
        await asyncio.to_thread(self._deployment.create_topics)
        self._cluster = await stack.enter_async_context(connect(self._deployment.config))
        places = {place for layout in self.options.roles for pair in LAYOUTS[layout].values() for place in pair}
        self._workers = {place: Worker(self._deployment, *place, self.options.without) for place in places}
        self.every_worker = list(self._workers.values())
        for worker in self.every_worker:
            stack.callback(worker.end)
        self._start_workers(self.options.roles[0])
        self.driver = Driver(self._cluster, self.checker, self.options.seed)
        supervisors = [worker.supervise() for worker in self.every_worker]
        followers = keep_running("sending", self.driver.send), keep_running("following", self.driver.follow)
        await stack.enter_async_context(running(*supervisors, *followers))
        await self._until_ready()
        self._say("started")

    def _start_workers(self, layout):
        self._layout = layout
        self._on_duty = [self._workers[place] for place in itertools.chain(*LAYOUTS[layout].values())]
        for worker in self._on_duty:
            worker.start()

    async def _restart_in_turn(self):
        self.rounds.append(Round(self._layout, [], time.time()))
        for places in zip(*LAYOUTS[self._layout].values(), strict=True):
            await asyncio.gather(*(self._workers[place].restart() for place in places))
            await self._until_ready()
        await self._until_work_resumes()
        self._say("rolling restart")

    async def _change_layout(self, layout):
        """Every worker stops before the new ones start. As in a rolling restart, nothing may end in doubt."""
        self.rounds.append(Round(layout, [], time.time()))
        await asyncio.gather(*(worker.stop() for worker in self._on_duty))
        self._start_workers(layout)
        await self._until_ready()
        await self._until_work_resumes(stragglers=0)
        self._say(f"changed to {layout} roles")

    async def _strike(self, this):
        if this.count(BROKER) or this.count(CLEANER):
            await self._until_brokers_are_whole()
        if this.count(CLEANER):
            await self._until("compaction to be forced", self._compact)
        this.began_at = time.time()
        self.rounds.append(this)
        await asyncio.gather(*(self._deal(fault) for fault in this.faults if fault.role != CLEANER))
        struck_at = time.time()
        killed = [self.brokers[fault.number] for fault in this.faults if fault.role == BROKER]
        try:
            if self.options.single_node:  # nothing resumes without it
                await killed.pop().start()
            await self._until_work_resumes()
        finally:
            for worker in self._on_duty:  # a frozen one wakes to find its partitions taken
                worker.thaw()
        this.resumed_after = time.time() - struck_at
        for broker in killed:  # it recovers during the next rounds
            self._broker_returning = self._tasks.create_task(broker.start())
        if any(fault.kind == "freeze" for fault in this.faults):  # time for the one that woke to do harm
            await asyncio.sleep(CALM_SECONDS)
        await self._until_ready()
        await self._until_work_resumes(stragglers=0)  # a worker that came back has taken its share again
        self._say(f"{' '.join(map(str, this.faults))}: resumed after {this.resumed_after:.1f} s")

    async def _deal(self, fault):
        await asyncio.sleep(fault.delay)
        if fault.role == BROKER:
            await self.brokers[fault.number].kill()
            self.brokers[fault.number].keep_log()
        else:
            getattr(self._workers[fault.role, fault.number], fault.kind)()

    async def _compact(self):
        try:
            await force_compaction(self._cluster, COMPACTED)
        except (KafkaError, TimeoutError):
            return False
        return True

    async def _drain(self):
        settled, since = -1, 0
        while self.driver.settled < len(self.checker.actions):
            if self.driver.settled > settled:
                settled, since = self.driver.settled, time.monotonic()
            elif time.monotonic() - since > (5 if self.stalled else self.options.patience):
                break
            await asyncio.sleep(0.1)
        await asyncio.sleep(CALM_SECONDS)
        self._say("drained")

    async def _look_for_hangs(self):
        """On every topic, since a hang where the driver does not read would hold up no action."""

        async def nothing_is_held():
            await self._cluster.client.force_metadata_update()
            return not await patiently(self._cluster, partial(held_partitions, self._cluster, Topic))

        try:
            if not self.stalled:
                await self._until("every transaction to end", nothing_is_held)
        except (Stalled, KafkaError) as error:
            self.stalled = repr(error)

    async def _read_the_log(self, stack):
        control = await stack.enter_async_context(following_control(self._cluster))
        mirrors = [stack.enter_context(copy_of(control, Topic.AUDIT, partition)) for partition in range(PARTITIONS)]
        undone = [action for action in self.checker.actions if action.undo_was_asked]

        def envelope_of(action_id):
            value = mirrors[partition_of(action_id)].value(action_id.encode())
            return value and ENVELOPE.decode(value)

        async def undos_have_ended():  # one that ends in doubt has no outcome, only its envelope
            for mirror in mirrors:
                await mirror.catch_up()
            undos = (envelope and envelope.undo for envelope in (envelope_of(action.id) for action in undone))
            return self.stalled or all(undo and undo.status != "approved" for undo in undos)

        verifying = asyncio.create_task(asyncio.to_thread(self._deployment.command, "audit", "verify"))
        try:
            await self._until("the last undos", undos_have_ended)
        except Stalled:
            pass  # each is counted as having no outcome
        except (BrokenLog, KafkaError) as error:
            self._say(f"the log cannot be read: {error!r}")
            mirrors = None
        self.checker.conclude(mirrors and envelope_of)
        [verified] = await asyncio.gather(verifying, return_exceptions=True)
        self.log_verifies = bool(mirrors) and getattr(verified, "returncode", None) == 0
        audit = self._cluster.name(Topic.AUDIT)
        self.compacted_offsets = max(broker.compacted_offsets(audit) for broker in self.brokers)
        self._say("checked" if self.log_verifies else f"audit verify: {verified}")

    async def _until_work_resumes(self, stragglers=STRAGGLERS_SECONDS):
        """On every partition, a target was called from now on and the outcome of that call has come back."""
        after = time.time() + stragglers

        async def has_resumed():
            return min(self.driver.worked_at) > after

        await self._until("work to resume", has_resumed)

    async def _until_ready(self):
        for worker in self._on_duty:
            await self._until(f"{worker.name} to be ready", worker.is_ready)

    async def _until_brokers_are_whole(self):
        if self._broker_returning:
            await self._broker_returning
        await self._until("every replica to be in sync", partial(all_in_sync, self._cluster))

    async def _until(self, what, holds):
        give_up_at = time.monotonic() + self.options.patience
        while not await holds():
            if time.monotonic() > give_up_at:
                raise Stalled(f"waited {self.options.patience} s for {what}")
            await asyncio.sleep(0.1)

    def _say(self, news):
        struck, flaws = sum(len(each.faults) for each in self.rounds), sum(map(len, self.checker.flaws.values()))
        counts = f"{self.driver.settled}/{len(self.checker.actions)} settled, {struck} faults, {flaws} flaws"
        print(f"{self.seconds:4.0f} s  {counts}  {news}", file=sys.stderr, flush=True)
