"""Finding the schema of each proposal that names one. While the registry is away, proposals wait in their topic."""

import asyncio
import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING

from signoff.schemas.errors import UserError
from signoff.schemas.serde.confluent import Framed, Framing, Writer, framing_of
from signoff.streams.kafka.cluster import Record
from signoff.streams.runtime.input_buffer import InputBuffer
from signoff.streams.runtime.lane import Lane

if TYPE_CHECKING:
    from signoff.streams.schema_registry import Registry

log = logging.getLogger(__name__)

_ASK_AGAIN_SECONDS = 2


class ProposalReader:
    """A feed that stops before a record whose schema is not yet known, and never makes its lane wait."""

    def __init__(self, lane: Lane, feed: InputBuffer, registry: "Registry | None") -> None:
        self._lane, self._feed, self._registry = lane, feed, registry
        self._held: list[Record] = []
        self._answers: dict[bytes, Writer] = {}  # a refusal holds only for records that were written before it
        self._asking: asyncio.Task[None] | None = None

    @property
    def offset(self) -> int:
        return self._held[0].offset if self._held else self._feed.offset

    def take(self, limit: int, max_bytes: int) -> Iterator[tuple[Record, Framed | None]]:
        if not self._held:
            self._answers = {}
        elif self._asking and not self._asking.done():
            return
        else:
            self._lane.wake()  # more may have been fetched meanwhile
        records = self._held or self._feed.take(limit, max_bytes)
        records, self._held = records[:limit], records[limit:]
        for index, record in enumerate(records):
            if not self._registry or not (framing := framing_of(record.value, record.headers)):
                yield record, None
            elif writer := self._registry.known(framing) or self._answers.get(framing.name):
                yield record, Framed(framing, writer)
            else:
                self._held = records[index:] + self._held
                self._asking = asyncio.create_task(self._ask(self._registry, framing))
                return

    async def _ask(self, registry: "Registry", framing: Framing) -> None:
        try:
            self._answers[framing.name] = await registry.look_up(framing)
        except Exception as error:
            log.warning("proposals wait on %s: %s", self._lane, error if isinstance(error, UserError) else repr(error))
            await asyncio.sleep(_ASK_AGAIN_SECONDS)
        finally:
            self._lane.wake()
