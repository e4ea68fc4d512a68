"""The metrics that are states and not events. Every console reports the same, so take their `max`."""

import asyncio
import math

from signoff.console.services import Console
from signoff.processors.audit.filter import Filter
from signoff.processors.stats.dashboard import by_reviewer
from signoff.schemas.envelope import WITH_PEOPLE
from signoff.streams import metrics
from signoff.streams.clock import now_ms

_EVERY_SECONDS = 5


async def keep_gauges(console: Console) -> None:
    if settings := console.config.reviewer:
        metrics.start_judgements_at_zero(settings.model)
    while True:
        await console.queue.current.wait()
        _queues(console)
        metrics.IN_DOUBT.set(await asyncio.to_thread(console.view.table.count, Filter(in_doubt=True)))
        if console.samples.current.is_set():
            _reviewer(console)
        await asyncio.sleep(_EVERY_SECONDS)


def _queues(console: Console) -> None:
    now = now_ms()
    for wait in WITH_PEOPLE:
        asked = [each.asked_people_at or now for each in console.queue.waiting.values() if each.waiting_for is wait]
        metrics.QUEUE_DEPTH.labels(wait).set(len(asked) + console.queue.unlisted[wait])
        metrics.QUEUE_AGE.labels(wait).set(max(0, now - min(asked, default=now)) / 1000)


def _reviewer(console: Console) -> None:
    """Only the model and prompt in use, so that an old one's record raises no alert."""
    samples = console.samples
    metrics.REVIEWER_WRONG.clear()
    metrics.SAMPLES_WAITING.clear()
    for latest in by_reviewer(samples.judged.values(), samples.probings.values())[:1]:
        metrics.SAMPLES_WAITING.labels(latest["model"]).set(len(samples.unjudged))
        for error in ("miss", "false_block"):
            for bound, name in (("estimate", "rate"), ("low", "low"), ("high", "high")):
                gauge = metrics.REVIEWER_WRONG.labels(latest["model"], latest["prompt_version"], error, bound)
                gauge.set(math.nan if latest[error][name] is None else latest[error][name])
