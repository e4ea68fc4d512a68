"""What the two APIs have in common."""

import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal, NamedTuple, Protocol

from signoff.schemas.errors import UserError
from signoff.schemas.reviewer import ReviewerConfig
from signoff.schemas.strict_json import Json

_LONGEST_RETRY_AFTER = 120
# An account with nothing left to spend is answered with 429 or 400, so only the body tells it from other faults.
_NO_QUOTA = re.compile(
    r"insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_(exceeded|reached)|billing_hard_limit_reached"
    r"|credit balance is too low|reached your specified (workspace )?API usage limits"
)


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
    """The model gave no usable verdict, and should not be asked again."""

    def __init__(self, cause: Literal["refused", "invalid", "too_large"], detail: str) -> None:
        super().__init__(detail)
        self.cause = cause


class Model(Protocol):
    async def complete(self, system: str, user: str, schema: Json) -> Completion: ...

    async def close(self) -> None: ...


@contextmanager
def endpoint(settings: ReviewerConfig, makers_url: str) -> Iterator[tuple[str, str]]:
    """The URL and the key, with which to construct an SDK's client inside this block.

    The maker's environment variables apply only to the maker's own address. The SDKs read them in their constructors
    and have no switch for that, so with a `url` they are hidden until the block ends.
    """
    prefix = f"{settings.api.upper()}_"
    if settings.url:
        hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(prefix)}
        try:
            yield settings.url, settings.key or "none"
        finally:
            os.environ.update(hidden)
        return
    # Following it would give another server the key. Ignoring it would give the maker actions meant for that server.
    if os.environ.get(f"{prefix}BASE_URL", "").rstrip("/") not in ("", makers_url):
        raise UserError(f"{prefix}BASE_URL does not move the reviewer: set reviewer.url and reviewer.key, or unset it")
    if not (key := settings.key or os.environ.get(f"{prefix}API_KEY")):
        raise UserError(f"the reviewer has no API key: set reviewer.key, or {prefix}API_KEY")
    yield makers_url, key


def failure(status: int, headers: Mapping[str, str], body: str, settings: ReviewerConfig) -> Exception:
    """The body is read but never repeated: it may quote the key or the action."""
    if status == 402 or (status in (400, 429) and _NO_QUOTA.search(body)):
        return NoVerdict("refused", "its API account has used up its quota; add credit, or raise the spend limit")
    if status in (408, 409, 429) or status >= 500:
        return Unavailable(f"its API answered {status}", _retry_after(headers))
    if status in (400, 422) and settings.effort and re.search("effort|think|reasoning", body):
        return NoVerdict("refused", f"its API answered {status}, so check reviewer.effort")
    hints = {400: "max_prompt_bytes and structured_output", 401: "key", 403: "key", 413: "max_prompt_bytes"}
    return NoVerdict("refused", f"its API answered {status}, so check reviewer.{hints.get(status, 'url and model')}")


def out_of_tokens(settings: ReviewerConfig) -> NoVerdict:
    return NoVerdict(
        "invalid",
        f"its answer, with any thinking, used up reviewer.max_output_tokens ({settings.max_output_tokens}); "
        "raise that, or lower reviewer.effort",
    )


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
