"""What a check reports."""

import asyncio
from collections.abc import Awaitable
from typing import Literal, NamedTuple

from aiokafka.errors import KafkaError

from signoff.schemas.errors import UserError

PATIENCE_SECONDS = 90


class Result(NamedTuple):
    check: str
    state: Literal["ok", "warning", "failed", "skipped"]
    detail: str


class Doubtful(Exception):
    """signoff would run, but this is probably not what is wanted."""


async def result_of(check: str, work: Awaitable[str]) -> Result:
    """A check returns what it found to be in order, or raises."""
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            return Result(check, "ok", await work)
    except Doubtful as doubt:
        return Result(check, "warning", str(doubt))
    except UserError as error:
        return Result(check, "failed", str(error))
    except TimeoutError:
        return Result(check, "failed", "no answer came in time")
    except (KafkaError, OSError) as error:
        return Result(check, "failed", str(error) or type(error).__name__)
