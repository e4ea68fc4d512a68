"""What the two APIs have in common."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal, NamedTuple, Protocol

from signoff.schemas.errors import UserError
from signoff.schemas.reviewing import ReviewerConfig
from signoff.schemas.strict_json import Json

_LONGEST_RETRY_AFTER = 120


class Completion(NamedTuple):
    text: str
    input_tokens: int
    output_tokens: int


class Unavailable(Exception):
    """Asking again later may work."""

    def __init__(self, detail: str, retry_after: float = 0) -> None:
        super().__init__(detail)
        self.retry_after = retry_after


class NoVerdict(Exception):
    """Asking again would not help, or would only roll the dice again."""

    def __init__(self, cause: Literal["refused", "invalid", "too_large"], detail: str) -> None:
        super().__init__(detail)
        self.cause = cause


class Model(Protocol):
    async def complete(self, system: str, user: str, schema: Json) -> Completion: ...

    async def close(self) -> None: ...


def key_for(settings: ReviewerConfig, variable: str) -> str:
    """The maker's usual variable is read only for the maker's own address, so that no other server gets that key."""
    if key := settings.key or ("none" if settings.url else os.environ.get(variable)):
        return key
    raise UserError(f"the reviewer has no API key: set reviewer.key, or {variable}")


def failure(status: int, headers: Mapping[str, str]) -> Exception:
    """The body is left out: it may quote the key or the action."""
    if status in (408, 409, 429) or status >= 500:
        return Unavailable(f"its API answered {status}", _retry_after(headers))
    hints = {400: "max_prompt_bytes and structured_output", 401: "key", 403: "key", 413: "max_prompt_bytes"}
    return NoVerdict("refused", f"its API answered {status}, so check reviewer.{hints.get(status, 'url and model')}")


def tokens(usage: Any, *names: str) -> int:
    counts = (getattr(usage, name, None) for name in names)
    return sum(count for count in counts if type(count) is int and 0 <= count < 2**31)


def _retry_after(headers: Mapping[str, str]) -> float:
    seconds, text = 0.0, headers.get("retry-after", "")
    with suppress(ValueError):
        if milliseconds := headers.get("retry-after-ms"):
            seconds = float(milliseconds) / 1000
        else:
            seconds = float(text) if text[:1].isdigit() else parsedate_to_datetime(text).timestamp() - time.time()
    return min(seconds, _LONGEST_RETRY_AFTER) if seconds > 0 else 0
