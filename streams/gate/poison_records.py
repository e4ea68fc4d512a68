"""Finding the one record that makes a gate's batch fail, so that it does not stop its lane for ever."""

import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

from aiokafka.errors import InvalidTimestampError, KafkaError, MessageSizeTooLargeError, RecordListTooLargeError
from msgspec.structs import replace

from signoff.processors.gate.admission import Arrival
from signoff.processors.gate.operator_log import Operation
from signoff.processors.gate.step import GateEvent
from signoff.processors.gate.unreadable import Unreadable
from signoff.schemas.errors import UserError
from signoff.schemas.messages import Execution
from signoff.streams.runtime.state_store import StoreDamaged
from signoff.streams.runtime.transactions import Reopen

log = logging.getLogger(__name__)

TRIES = 2  # of one event on its own
_SUSPECT_FOR_SECONDS = 60
_ABOUT_A_RECORD = (MessageSizeTooLargeError, RecordListTooLargeError, InvalidTimestampError)
_ABOUT_THE_LANE = (KafkaError, OSError, Reopen, StoreDamaged, UserError)


class PoisonRecords:
    """What one process knows of one partition. It outlives the lane, which starts again after each failure."""

    def __init__(self) -> None:
        self.batch: list[GateEvent] = []
        self._suspects: set[object] = set()  # while there are any, events are taken one at a time
        self._suspected_at = 0.0
        self._failed = Counter[object]()
        self._cause = ""

    def limit(self, usual: int) -> int:
        if self._suspects and time.monotonic() - self._suspected_at > _SUSPECT_FOR_SECONDS:
            self._suspects.clear()  # another worker has dealt with them
        return 1 if self._suspects else usual

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Around a lane's whole life, since a batch may fail in its step or in its commit."""
        self.batch = []
        try:
            yield
        except Exception as error:
            if self.batch and (isinstance(error, _ABOUT_A_RECORD) or not isinstance(error, _ABOUT_THE_LANE)):
                if len(self.batch) == 1:
                    self._failed[_name(self.batch[0])] += 1
                self._suspects.update(map(_name, self.batch))
                self._suspected_at, self._cause = time.monotonic(), type(error).__name__
            raise

    def checked(self, events: Iterable[GateEvent]) -> Iterator[GateEvent]:
        """The next batch. An event that keeps failing is replaced by its refusal."""
        self.batch = []
        for event in islice(events, 1) if self._suspects else events:
            self.batch.append(event)
            yield self._refusal(event) if self._failed and self._failed[_name(event)] >= TRIES else event

    def committed(self) -> None:
        if self._suspects and self.batch and (name := _name(self.batch[0])) in self._suspects:
            self._suspects.remove(name)
            self._suspected_at = time.monotonic()
            self._failed.pop(name, None)
        self.batch = []

    def _refusal(self, event: GateEvent) -> GateEvent:
        if isinstance(event, Operation | Unreadable):
            return event
        what = f"offset {event.offset} of {event.topic}" if isinstance(event, Arrival) else type(event).__name__
        reason = f"the gate failed on {what} again and again ({self._cause})"
        log.error("%s", reason)
        if isinstance(event, Arrival):
            return replace(event, value=None, framed=None, flaw=reason)
        return Unreadable(event.id, reason, is_result=isinstance(event, Execution))


def _name(event: GateEvent) -> object:
    return event.offset if isinstance(event, Arrival) else (type(event), getattr(event, "id", None))
