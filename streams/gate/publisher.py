"""Puts each policy that people have approved in force, one at a time, and tells the gate what came of it."""

import asyncio
from collections.abc import Iterable
from functools import partial

from aiokafka.errors import KafkaError

from signoff.processors.gate.lifecycle import Event
from signoff.processors.gate.publications import Published
from signoff.processors.policy.publication import author_of, publication_in
from signoff.schemas.envelope import Envelope
from signoff.streams.clock import now_ms
from signoff.streams.control import Control
from signoff.streams.policies import put_in_force
from signoff.streams.runtime.lane import Lane


class Publisher:
    def __init__(self, lane: Lane, control: Control) -> None:
        self._lane, self._control = lane, control
        self._approved = asyncio.Queue[Envelope]()
        self._results: list[Published] = []

    def notice(self, approved: Iterable[Envelope]) -> None:
        """They are taken up once the step that approved them is committed."""
        for envelope in approved:
            self._lane.after_commit(partial(self._approved.put_nowait, envelope))

    def take(self) -> list[Published]:
        results, self._results = self._results, []
        return results

    async def run(self) -> None:
        while True:
            envelope, result = await self._approved.get(), None
            while result is None:
                try:
                    result = await self._publish(envelope)
                except (KafkaError, TimeoutError):
                    await asyncio.sleep(1)
            self._results.append(result)
            self._lane.wake()

    async def _publish(self, envelope: Envelope) -> Published:
        """After a crash this runs again. It then finds its own setting in force, or writes the very same one."""
        if (publication := publication_in(envelope)) is None:
            return Published(envelope.id, Event.FAILED, "its content was erased")
        snapshot = await self._control.refresh()
        in_force = snapshot.policy_text(publication.team)
        if in_force is None or in_force.approved_in != envelope.id:
            if snapshot.policy_base(publication.team) != publication.base:
                return Published(envelope.id, Event.STALE, "the policy in force changed meanwhile; publish it again")
            if now_ms() >= (envelope.expires_at or 0):
                return Published(envelope.id, Event.EXPIRED, "no gate put it in force in time")
            await put_in_force(self._control, publication.setting(author_of(envelope), envelope.moved_at, envelope.id))
        return Published(envelope.id, Event.EXECUTED, f"version {publication.policy_version} is in force")
