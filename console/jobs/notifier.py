"""Tells people what waits for them. Every console offers to, and Kafka's order picks the one that does."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from functools import partial

import msgspec

from signoff.connectors.notifications import Channel
from signoff.console.api.summary import sections_since
from signoff.console.services import Console
from signoff.processors import notifications
from signoff.processors.audit.filter import Filter
from signoff.processors.gate.notifications import is_owed
from signoff.schemas.envelope import Envelope, Notice
from signoff.schemas.messages import Notify, Ping
from signoff.schemas.topics import Topic
from signoff.streams.clock import now_ms
from signoff.streams.kafka.follower import Follower

_TICK_SECONDS = 0.5
_OFFER_STANDS_MS = 10_000
_MAX_IN_ONE_MESSAGE = 2000
_SUMMARY_WITHIN_MS = 3_600_000  # of its time; a console that starts later leaves it out
_DAY_MS = 86_400_000


class Notifier:
    def __init__(self, console: Console) -> None:
        self._console, self._config = console, console.config
        self._settings = settings = self._config.notifications
        self._everyone, self._superiors = (
            [Channel(url, f"notifications.{name}[{position}]") for position, url in enumerate(urls)]
            for name, urls in (("to", settings.to), ("escalate_to", settings.escalate_to))
        )

    def duties(self) -> list[Callable[[], Awaitable[None]]]:
        """Each kind keeps its own pace, so a stream of new requests delays no escalation."""
        duties = [channel.deliver for channel in (*self._everyone, *self._superiors)]
        summary = [self._send_summaries] if self._settings.summary_at and self._everyone else []
        return [*duties, *summary, *(partial(self._send, notice) for notice in Notice if self._audience(notice))]

    def _audience(self, notice: Notice) -> list[Channel]:
        return self._everyone + self._superiors if notice is Notice.ESCALATION else self._everyone

    async def _send(self, notice: Notice) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS + len(self._console.queue.waiting) / 5000)
            owed = (await self._owed(notice))[:_MAX_IN_ONE_MESSAGE]
            granted = await asyncio.gather(*(self._offer(each, notice) for each in owed), return_exceptions=True)
            if ours := [each for each, answer in zip(owed, granted, strict=True) if answer is True]:
                title, body = notifications.message(notice, ours, self._config.console.public_url, self._config.agents)
                for channel in self._audience(notice):
                    channel.post(title, body)
                await asyncio.sleep(self._settings.batch / 1000)

    async def _owed(self, notice: Notice) -> list[Envelope]:
        if notice is Notice.IN_DOUBT:
            doubts = await asyncio.to_thread(
                self._console.view.table.search, Filter(in_doubt=True), _MAX_IN_ONE_MESSAGE
            )
            return [each for each in doubts if is_owed(each, notice)]
        shares, now = (self._settings.remind_at, self._settings.escalate_at), now_ms()
        return [
            each for each in self._console.queue.waiting.values() if notice in notifications.due(each, now, *shares)
        ]

    async def _offer(self, envelope: Envelope, notice: Notice) -> bool:
        offer = Notify(envelope.digest, notice, now_ms() + _OFFER_STANDS_MS, id=envelope.id)
        answer = await self._console.gate.tell(offer, 2 * _OFFER_STANDS_MS / 1000)
        return answer is not None and answer.outcome is not None

    async def _send_summaries(self) -> None:
        handled = None
        while True:
            now = now_ms()
            moment = notifications.last_time_of_day(self._settings.summary_at or "", self._settings.timezone, now)
            if moment != handled and now - moment < _SUMMARY_WITHIN_MS:
                await self._console.queue.current.wait()
                await self._console.view.catch_up(60)
                sections = await sections_since(self._console, moment - _DAY_MS, 1)
                if await self._is_first_to_claim(f"summary {moment}", moment):
                    lines = [f"{section['title']}: {section['count']:,}" for section in sections]
                    link = f"{self._config.console.public_url}/#/summary?since=24h"
                    for channel in self._everyone:
                        channel.post("Summary of the last 24 hours", "\n".join([*lines, link]))
                handled = moment
            await asyncio.sleep(10)

    async def _is_first_to_claim(self, what: str, since: int) -> bool:
        """A summary has no envelope to remember it, so the first claim on `decisions` wins."""
        cluster, ours = self._console.cluster, Ping(id=what, request=secrets.token_hex(8))
        decisions = Follower(cluster, Topic.DECISIONS, 0)
        await self._console.gate.send(ours, 0)
        starts = await cluster.offsets_at(decisions.partitions, since)
        claims = [record.value async for record in decisions.read_once(lambda each: each.key == what.encode(), starts)]
        return claims[:1] == [msgspec.json.encode(ours)]
