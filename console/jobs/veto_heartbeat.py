"""Reports to the gate how long this console has been up to take a veto of each action in a veto window."""

import asyncio
from dataclasses import dataclass

from signoff.console.services import Console
from signoff.schemas.envelope import Envelope
from signoff.schemas.messages import Shown
from signoff.schemas.topics import Topic
from signoff.streams.clock import now_ms

_TICK_SECONDS = 0.1
_FIRST_REPORT_MS = 1000
_REPORTS_PER_WINDOW = 10  # so a crash loses at most a tenth of a window's count
_LONGEST_STALL_MS = 3000  # of this process or of Kafka; in a longer one no veto could have been taken


@dataclass
class _Span:
    since: int
    report_at: int


class VetoHeartbeat:
    def __init__(self, console: Console) -> None:
        self._console = console

    async def run(self) -> None:
        cluster, queue = self._console.cluster, self._console.queue
        spans: dict[tuple[str, str], _Span] = {}
        last_tick = now_ms()
        while True:
            if not queue.in_veto:
                spans.clear()
                await queue.until_other_than(queue.state, 60)
                continue
            await queue.current.wait()
            await cluster.ends(cluster.every_partition(Topic.DECISIONS))  # it stalls while a veto could not be stored
            now = now_ms()
            unbroken = spans if now - last_tick <= _LONGEST_STALL_MS else {}
            spans, last_tick, reports = {}, now, []
            for envelope in queue.in_veto.values():
                key = envelope.id, envelope.digest
                span = spans[key] = unbroken.get(key) or _Span(now, now + min(_FIRST_REPORT_MS, _left(envelope)))
                if now >= span.report_at:
                    reports.append(Shown(envelope.digest, span.since, now, id=envelope.id))
                    span.report_at = now + _pause(envelope, span.since, now)
            await asyncio.gather(*map(self._console.gate.send, reports))
            await asyncio.sleep(_TICK_SECONDS + len(spans) / 20_000)


def _left(envelope: Envelope) -> int:
    return envelope.window.left_ms if envelope.window else 0


def _pause(envelope: Envelope, since: int, now: int) -> int:
    """Until the next report: the usual interval, or less if the window will be full before then."""
    interval = max(_FIRST_REPORT_MS, (envelope.terms.veto_ms or 0) // _REPORTS_PER_WINDOW)
    full_at = max(since, envelope.window.counted_until if envelope.window else 0) + _left(envelope)
    return min(interval, full_at - now) if full_at > now else interval
