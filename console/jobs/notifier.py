"""Tells people what waits for them. Every console offers to, and Kafka's order picks the one that does."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from functools import partial
from urllib.parse import quote

import msgspec

from signoff.config.settings import NotificationsConfig, TeamNotifications
from signoff.connectors.notifications import Channel
from signoff.console.api.summary import sections_since
from signoff.console.services import Console
from signoff.processors import notifications
from signoff.processors.audit.filter import Filter
from signoff.processors.gate.notifications import is_owed
from signoff.processors.presentation.turns import in_turns
from signoff.schemas.envelope import Envelope, Notice
from signoff.schemas.messages import Notify, Ping
from signoff.schemas.teams import EVERYWHERE, Reach
from signoff.schemas.topics import Topic
from signoff.streams.clock import now_ms
from signoff.streams.kafka.follower import Follower

_TICK_SECONDS = 0.5
_OFFER_STANDS_MS = 10_000
_MAX_IN_ONE_MESSAGE = 2000
_SUMMARY_WITHIN_MS = 3_600_000  # of its time; a console that starts later leaves it out
_DAY_MS = 86_400_000


class _Audience:
    """The addresses of one team, or with None those of the company, which hear of every action."""

    def __init__(self, team: str | None, settings: NotificationsConfig | TeamNotifications) -> None:
        self.team, self.reach = team, EVERYWHERE.narrowed([team] if team else [])
        section = f"teams.{team}.notifications" if team else "notifications"
        self.everyone, self.superiors = (
            [Channel(url, f"{section}.{name}[{position}]") for position, url in enumerate(urls)]
            for name, urls in (("to", settings.to), ("escalate_to", settings.escalate_to))
        )

    def channels(self, notice: Notice) -> list[Channel]:
        return self.everyone + self.superiors if notice is Notice.ESCALATION else self.everyone


class Notifier:
    def __init__(self, console: Console) -> None:
        self._console, self._config = console, console.config
        self._settings = self._config.notifications
        teams = (_Audience(name, team.notifications) for name, team in self._config.teams.items())
        self._audiences = [_Audience(None, self._settings), *teams]

    def duties(self) -> list[Callable[[], Awaitable[None]]]:
        """Each kind keeps its own pace, so a stream of new requests delays no escalation."""
        duties = [channel.deliver for each in self._audiences for channel in (*each.everyone, *each.superiors)]
        summary = [self._send_summaries] if self._settings.summary_at and self._told_of(Notice.REQUEST) else []
        return [*duties, *summary, *(partial(self._send, notice) for notice in Notice if self._told_of(notice))]

    def _told_of(self, notice: Notice) -> list[_Audience]:
        return [audience for audience in self._audiences if audience.channels(notice)]

    async def _send(self, notice: Notice) -> None:
        audiences = self._told_of(notice)
        # An action that no address hears of is not marked as notified.
        teams = frozenset(each.team for each in audiences if each.team)
        reach = Reach(teams, everywhere=any(each.team is None for each in audiences))
        while True:
            await asyncio.sleep(_TICK_SECONDS + len(self._console.queue.waiting) / 5000)
            owed = in_turns(await self._owed(notice, reach), 1)[:_MAX_IN_ONE_MESSAGE]
            granted = await asyncio.gather(*(self._offer(each, notice) for each in owed), return_exceptions=True)
            if ours := [each for each, answer in zip(owed, granted, strict=True) if answer is True]:
                for audience in audiences:
                    self._post(audience, notice, [each for each in ours if each.team in audience.reach])
                await asyncio.sleep(self._settings.batch / 1000)

    def _post(self, audience: _Audience, notice: Notice, envelopes: list[Envelope]) -> None:
        if envelopes:
            agents = self._console.control.snapshot.directory.agents_with(self._config.agents)
            title, body = notifications.message(notice, envelopes, self._config.console.public_url, agents)
            for channel in audience.channels(notice):
                channel.post(title, body)

    async def _owed(self, notice: Notice, reach: Reach) -> list[Envelope]:
        if notice is Notice.IN_DOUBT:
            doubts = await asyncio.to_thread(
                self._console.view.table.search, Filter(in_doubt=True, reach=reach), _MAX_IN_ONE_MESSAGE
            )
            return [each for each in doubts if is_owed(each, notice)]
        shares, now = (self._settings.remind_at, self._settings.escalate_at), now_ms()
        return [each for each in self._console.queue.listed(reach) if notice in notifications.due(each, now, *shares)]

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
                summaries = {each: await self._summary(each, moment) for each in self._told_of(Notice.REQUEST)}
                if await self._is_first_to_claim(f"summary {moment}", moment):
                    for audience, (title, body) in summaries.items():
                        for channel in audience.everyone:
                            channel.post(title, body)
                handled = moment
            await asyncio.sleep(10)

    async def _summary(self, audience: _Audience, moment: int) -> tuple[str, str]:
        sections = await sections_since(self._console, moment - _DAY_MS, 1, audience.reach)
        lines = [f"{section['title']}: {section['count']:,}" for section in sections]
        title, link = "Summary of the last 24 hours", f"{self._config.console.public_url}/#/summary?since=24h"
        if audience.team:
            title, link = f"{title} in team {audience.team}", f"{link}&team={quote(audience.team)}"
        return title, "\n".join([*lines, link])

    async def _is_first_to_claim(self, what: str, since: int) -> bool:
        """A summary has no envelope to remember it, so the first claim on `decisions` wins."""
        cluster, ours = self._console.cluster, Ping(id=what, request=secrets.token_hex(8))
        decisions = Follower(cluster, Topic.DECISIONS, 0)
        await self._console.gate.send(ours, 0)
        starts = await cluster.offsets_at(decisions.partitions, since)
        claims = [record.value async for record in decisions.read_once(lambda each: each.key == what.encode(), starts)]
        return claims[:1] == [msgspec.json.encode(ours)]
