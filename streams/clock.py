import asyncio
import time
from contextlib import suppress


def now_ms() -> int:
    return time.time_ns() // 1_000_000


async def wait_at_most(event: asyncio.Event, seconds: float) -> None:
    """Wait for the event or the time, whichever comes first, and clear the event."""
    if not event.is_set():
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()
    event.clear()
