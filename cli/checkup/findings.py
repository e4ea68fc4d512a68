"""What a check reports."""

import asyncio
from collections.abc import Awaitable
from typing import Literal, NamedTuple

from aiokafka.errors import KafkaError

from signoff.schemas.errors import UserError

PATIENCE_SECONDS = 90


class Finding(NamedTuple):
    check: str
    state: Literal["ok", "warning", "failed", "skipped"]
    detail: str


class Doubtful(Exception):
    """signoff would run, but this is probably not what is wanted."""


async def finding(check: str, work: Awaitable[str]) -> Finding:
    """A check returns what it found to be in order, or raises."""
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            return Finding(check, "ok", await work)
    except Doubtful as doubt:
        return Finding(check, "warning", str(doubt))
    except UserError as error:
        return Finding(check, "failed", str(error))
    except TimeoutError:
        return Finding(check, "failed", "no answer came in time")
    except (KafkaError, OSError) as error:
        return Finding(check, "failed", str(error) or type(error).__name__)
