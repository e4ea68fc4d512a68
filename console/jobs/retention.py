"""Removes content that has been kept long enough. Every console does this, since doing it twice changes nothing."""

import asyncio
from dataclasses import replace

from signoff.console.services import GATE_ANSWERS_WITHIN_SECONDS, Console
from signoff.processors.audit.filter import Filter
from signoff.processors.gate.erasure import why_not
from signoff.schemas.control_records import PUBLICATIONS
from signoff.schemas.messages import Erase
from signoff.streams.clock import now_ms

SAMPLE_KEPT_MS = 7 * 24 * 3_600_000
_PAGE = 500
_LONGEST_PAUSE_SECONDS = 3600


async def erase_old_content(console: Console) -> None:
    """Erases each ended action that has not changed for `content_ttl`. Without that setting it waits for ever."""
    ttl = console.config.content_ttl or await asyncio.Future[int]()
    while True:
        cutoff = now_ms() - ttl
        wanted = Filter(erased=False, until=cutoff, moved_until=cutoff)
        while page := await console.view.search(wanted, _PAGE):
            ended = (each for each in page if each.agent != PUBLICATIONS and not why_not(each))
            old = [Erase(each.digest, "content_ttl", "", id=each.id) for each in ended]
            await asyncio.gather(*(console.gate.tell(message, GATE_ANSWERS_WITHIN_SECONDS) for message in old))
            wanted = replace(wanted, before=(page[-1].history[0].at, page[-1].id))
        await asyncio.sleep(min(_LONGEST_PAUSE_SECONDS, ttl / 10_000))


async def drop_old_and_erased_samples(console: Console) -> None:
    """Deletes unjudged samples that are old or quote an erased action, because a sample is a copy of content."""
    while True:
        await asyncio.sleep(2)
        if console.samples.current.is_set() and (unjudged := console.samples.unjudged):
            quoted = {key: {sample.action_id, *sample.quotes} for key, sample in unjudged.items()}
            erased = await asyncio.to_thread(console.view.table.erased_among, set().union(*quoted.values()))
            for key, action_ids in quoted.items():
                if (sample := unjudged.get(key)) and (erased & action_ids or sample.at < now_ms() - SAMPLE_KEPT_MS):
                    await console.store_sample(sample, None)
