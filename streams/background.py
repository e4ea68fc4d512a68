"""Background tasks that live as long as a block, and whose failure is the block's."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, closing
from typing import Any

from signoff.streams.health import Health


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


async def cancel(task: asyncio.Task[None]) -> None:
    """Returns once it has ended. aiokafka swallows a cancellation here and there, so this asks again."""
    while not task.done():
        task.cancel()
        await asyncio.wait([task], timeout=3)


async def keep_running(what: str, work: Callable[[], Awaitable[None]]) -> None:
    """For a follower that can always start again from what is stored."""
    with closing(Health(what)) as health:
        while True:
            try:
                async with health.trying():
                    await uncancelled(work())
            except Exception as error:
                health.failed(error)
                await asyncio.sleep(1)
