"""Keeps a commit loop running over some lanes. After each failure a new producer takes over from the last."""

import asyncio
import copy
import logging
from collections.abc import Awaitable, Callable, Collection

from aiokafka.errors import KafkaError, NodeNotReadyError, ProducerFenced

from signoff.schemas.errors import UserError
from signoff.streams.background import cancel, running, uncancelled
from signoff.streams.control import Control
from signoff.streams.kafka.kafka_requests import STALE_MEMBER
from signoff.streams.runtime.commit_loop import CommitLoop
from signoff.streams.runtime.lane import Lane
from signoff.streams.runtime.takeover import Place, Takeover
from signoff.streams.runtime.transactions import Reopen, Transactions

log = logging.getLogger(__name__)

_STOP_WITHIN_SECONDS = 5
_REST_SECONDS = 2


class Committer:
    def __init__(
        self,
        control: Control,
        lanes: Collection[Lane],
        new_producer: Callable[[], Transactions],
        confirm: Callable[[], Awaitable[None]],
        blame: Callable[[set[int]], None],
    ) -> None:
        """`confirm` raises if a lane has been given to another worker. `blame` is told which partitions failed it."""
        self._control, self._lanes, self._new_producer = control, lanes, new_producer
        self._confirm, self._blame = confirm, blame
        self.loop: CommitLoop | None = None  # None until it has taken over
        self._should_stop = False
        self._task = asyncio.create_task(self._run())

    async def stop(self) -> None:
        """An open transaction would hold up every reader until the next owner, so a commit gets time to end."""
        self._should_stop = True
        if self.loop:
            self.loop.stop()
            await asyncio.wait([self._task], timeout=_STOP_WITHIN_SECONDS)
        await cancel(self._task)

    async def _run(self) -> None:
        while not self._should_stop:
            transactions = self._new_producer()
            takeover = Takeover(self._control, transactions, {(lane.role, lane.partition) for lane in self._lanes})
            try:
                await uncancelled(self._commit_with(transactions, takeover))
            except Exception as error:
                if isinstance(error, ProducerFenced):
                    log.warning(
                        "%s was fenced, probably by a partition's new owner; its lanes start again", transactions.id
                    )
                    self._fail(Reopen(), ())
                elif self.loop:
                    self._fail(error, self.loop.lanes_that_wrote_to(transactions.at_fault))
                elif not isinstance(error, STALE_MEMBER):  # then a new assignment is on its way
                    self._fail(error, [lane for lane in self._lanes if lane.partition in takeover.blocked_partitions])
                self.loop = None
                await asyncio.sleep(0 if self._should_stop else seconds_to_rest(error))
            except asyncio.CancelledError:
                if self.loop:  # a commit may have been cut off
                    self._fail(Reopen(), ())
                raise

    async def _commit_with(self, transactions: Transactions, takeover: Takeover) -> None:
        await takeover.prepare(self._confirm)
        async with transactions.started():
            await takeover.run(self._confirm, self._reopen)
            self.loop = CommitLoop(self._control.cluster, transactions, self._lanes)
            async with running(takeover.settle(), takeover.watch_names(if_lost=self.loop.stop)):
                await self.loop.run()
            self.loop = None

    def _reopen(self, place: Place) -> None:
        for lane in self._lanes:
            if (lane.role, lane.partition) == place:
                lane.fail(Reopen())

    def _fail(self, error: Exception, blamed: Collection[Lane]) -> None:
        """All the lanes of a transaction start again, but only those to blame are down."""
        for lane in self._lanes:
            own = copy.copy(error) if lane in blamed or not blamed else Reopen()  # or it would gather every traceback
            own.__cause__ = None if isinstance(error, KafkaError) else error
            lane.fail(own)
        self._blame({lane.partition for lane in blamed})


def seconds_to_rest(error: Exception) -> float:
    if isinstance(error, UserError):  # a person has to act first
        return 5
    if isinstance(error, Reopen):
        return 0
    return 0.5 if isinstance(error, NodeNotReadyError) else _REST_SECONDS
