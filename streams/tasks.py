"""Background tasks that live as long as a block, and whose failure is the block's."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

log = logging.getLogger(__name__)


class _Finished(Exception):
    pass


@asynccontextmanager
async def running(*work: Coroutine[Any, Any, None]) -> AsyncIterator[asyncio.TaskGroup]:
    """A task group that cancels its tasks when the block ends, and raises the first error as itself."""
    try:
        async with asyncio.TaskGroup() as group:
            for coroutine in work:
                group.create_task(coroutine)
            yield group
            raise _Finished
    except BaseExceptionGroup as errors:
        for error in errors.exceptions:
            if not isinstance(error, _Finished):
                raise error from error.__cause__


async def uncancelled(work: Awaitable[None]) -> None:
    """A cancellation that leaks out of a library becomes an error, in place of silently ending the caller."""
    try:
        await work
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise RuntimeError("a library cancelled its own work") from None


async def keep_running(what: str, work: Callable[[], Awaitable[None]]) -> None:
    """For a follower that can always start again from what is stored."""
    while True:
        try:
            await uncancelled(work())
        except Exception as error:
            log.warning("%s starts again after %r", what, error, exc_info=log.isEnabledFor(logging.DEBUG))
            await asyncio.sleep(1)
