"""Queues each clearance for its own target, so that no target holds up another."""

import asyncio
import logging
from contextlib import ExitStack, closing, suppress
from functools import partial

from aiokafka import TopicPartition

from signoff.processors.executor import ledger
from signoff.processors.secret_proposals import decrypted
from signoff.schemas.control_records import Halt
from signoff.schemas.envelope import Clearance, Phase
from signoff.schemas.errors import UserError
from signoff.schemas.messages import Execution
from signoff.schemas.serde.codec import CLEARANCE
from signoff.schemas.signing import BadSignature
from signoff.schemas.topics import Topic
from signoff.streams.clock import now_ms
from signoff.streams.control import Control
from signoff.streams.executor.ledger_store import LedgerStore
from signoff.streams.executor.runner import Runner, RunResult
from signoff.streams.executor.spill_queue import Job, SpillQueue
from signoff.streams.executor.targets import Target
from signoff.streams.kafka.cluster import Record
from signoff.streams.runtime.input_buffer import InputBuffer
from signoff.streams.runtime.lane import Lane

log = logging.getLogger(__name__)

RECORDS_PER_STEP = 2000
WIND_DOWN_SECONDS = 50  # how long a failed lane waits for the answers to its calls


class Dispatcher:
    def __init__(
        self,
        lane: Lane,
        input_buffer: InputBuffer,
        ledger_store: LedgerStore,
        control: Control,
        targets: dict[str, Target],
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._lane, self._input_buffer, self._ledger = lane, input_buffer, ledger_store
        self._control, self._targets, self._tasks = control, targets, tasks
        self._runner = Runner(lane, ledger_store, control)
        self._active: dict[bytes, list[Job]] = {}  # a job that has left its queue, then others with its ledger key
        self._unknown: set[str] = set()  # connectors that a clearance named, and that the log has told of
        self._control_changed = self._closed = False
        self._cleanup = ExitStack()
        self._held = self._cleanup.enter_context(closing(SpillQueue(lane.directory)))
        self._queues = {name: self._cleanup.enter_context(closing(SpillQueue(lane.directory))) for name in targets}
        self._starters = {name: partial(self._start_runners, name) for name in targets}
        control.listeners.add(self._on_control_change)
        self._cleanup.callback(control.listeners.discard, self._on_control_change)
        lane.finish_calls = self._runner.finish

    async def keep_time(self) -> None:
        """What is held, by a halt or for lack of a connector, can expire."""
        while True:
            await asyncio.sleep(1)
            if self._held:
                self._lane.wake()

    async def wind_down(self) -> None:
        """Nothing more is committed, but an answer that is heard now saves its action from doubt."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._runner.finish(), WIND_DOWN_SECONDS)

    def step(self) -> None:
        self._review_held()
        for record in self._input_buffer.take(RECORDS_PER_STEP):
            self._accept(record)
        for start in self._starters.values():
            start()

    def oldest_unfinished(self) -> dict[TopicPartition, int]:
        waiting = (offset for queue in (self._held, *self._queues.values()) for offset in queue.offsets())
        active = (job.offset for jobs in self._active.values() for job in jobs)
        return {self._input_buffer.tp: min((self._input_buffer.offset, *active, *waiting))}

    def close(self) -> None:
        self._closed = True
        self._cleanup.close()

    def _accept(self, record: Record) -> None:
        try:
            self._lane.cluster.verify(Topic.APPROVED, record)
            clearance = self._decoded(record)
            if clearance.phase is Phase.ERASE:
                self._ledger.erase(clearance)
                return
            true = decrypted(clearance, self._lane.cluster.cipher)  # the job stays encrypted: it may wait on disk
            if not (ledger.is_intact(true) or true.encrypted_proposal):  # what cannot be decrypted fails its check
                raise BadSignature("the proposal does not match the digest that was approved")
        except BadSignature as error:
            self._lane.output.refuse(record, error)
        else:
            self._place(Job(record.offset, clearance))

    def _decoded(self, record: Record) -> Clearance:
        try:
            return CLEARANCE.decode(record.value)
        except ValueError as error:
            if record.offset < self._control.snapshot.accepted_below(Topic.APPROVED, record.partition):
                raise BadSignature(f"it cannot be read: {error}") from None
            place = f"{record.topic}, partition {record.partition}, offset {record.offset}"
            advice = "If a newer release wrote it, upgrade the executor; `signoff audit reseal` sets it aside."
            raise UserError(f"{place}: a clearance cannot be read ({error}). {advice}") from None

    def _place(self, job: Job) -> None:
        clearance, snapshot = job.clearance, self._control.snapshot
        is_held = isinstance(ledger.blocker(snapshot, clearance), Halt) and now_ms() < clearance.expires_at
        if is_held and clearance.cleared_at > self._ledger.damaged_at:  # otherwise it ends in doubt, with no call
            self._held.append(job)
        elif clearance.connector in self._queues:
            self._queues[clearance.connector].append(job)
        else:
            self._place_without_connector(job)

    def _place_without_connector(self, job: Job) -> None:
        """A job that is held keeps its offset uncommitted, so the executor that comes next reads it again."""
        key, name = ledger.ledger_key(job.clearance), job.clearance.connector
        move = self._runner.attempt(key, job.clearance, 0).without_connector(self._control.snapshot, now_ms())
        if isinstance(move, Execution):
            self._ledger.write(key, move)
        elif move is ledger.Move.HOLD:
            self._held.append(job)
            if name not in self._unknown:
                self._unknown.add(name)
                log.warning("this executor has no connector %s, and holds its actions; add it and restart", name)

    def _on_control_change(self) -> None:
        self._control_changed = True
        self._lane.wake()

    def _review_held(self) -> None:
        if self._control_changed:
            self._control_changed = False
            for _ in range(len(self._held)):
                self._place(self._held.pop())
        while self._held and self._held.first().clearance.expires_at <= now_ms():
            self._place(self._held.pop())

    def _start_runners(self, name: str) -> None:
        slots, me = self._targets[name].slots, self._starters[name]
        while not self._closed and self._queues[name] and slots.has_room_for(me):
            try:
                runner = self._tasks.create_task(self._run_queue(name, self._take(name)))
            except RuntimeError:  # the lane is ending
                return
            slots.hold(runner, me)
            runner.add_done_callback(slots.give_back)  # even if it is cancelled before it starts

    def _take(self, name: str) -> tuple[bytes, Job] | None:
        while self._queues[name]:
            job = self._queues[name].pop()
            key = ledger.ledger_key(job.clearance)
            if key not in self._active:
                self._active[key] = [job]
                return key, job
            if all(job.clearance != other.clearance for other in self._active[key]):  # otherwise it is a repeat
                self._active[key].append(job)
        return None

    def _put_back(self, key: bytes, job: Job) -> None:
        if not self._closed:
            self._place(job)
            self._release(key)
            self._lane.wake()

    def _release(self, key: bytes) -> None:
        for job in self._active.pop(key)[1:]:
            self._place(job)
            self._lane.wake()

    async def _run_queue(self, name: str, taken: tuple[bytes, Job] | None) -> None:
        """Holds one slot. A result and the next claim share a commit, so a crash leaves one call a slot in doubt."""
        target, me = self._targets[name], self._starters[name]
        while taken:
            key, job = taken
            outcome = await self._runner.run(key, job.clearance, target)
            if outcome is RunResult.RESTING and (entry := self._ledger.entry(key, job.clearance)):
                asyncio.get_running_loop().call_later(
                    target.rate_limiter.rest_after(entry.failures), self._put_back, key, job
                )
            elif outcome is RunResult.FINISHED:
                self._release(key)
            else:
                self._put_back(key, job)
            taken = None if target.slots.is_owed_to_another(me) else self._take(name)
        target.slots.hold(asyncio.current_task(), None)
        me()  # asks for a slot again if work is left
        if not target.honours_key_ms:  # until its result is committed, the last call could still end in doubt
            await self._ledger.committed()
