"""One model with one prompt, and the rate at which this process asks it."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from signoff.connectors.models import Model, NoVerdict, Unavailable, open_model
from signoff.processors.review.answers import SCHEMA, NotAVerdict, read_answer
from signoff.processors.review.cases import quoted_within
from signoff.processors.review.prompt import Prompt
from signoff.schemas.envelope import Review
from signoff.schemas.reviewer import ReviewerConfig
from signoff.schemas.strict_json import Json
from signoff.schemas.verdict import Level
from signoff.streams.runtime.rate_limiter import RateLimiter

log = logging.getLogger(__name__)

_MAX_BACKOFF_SECONDS = 5


class _SharedRateLimiter(RateLimiter):
    def set_rate(self, rate: float) -> None:
        self._interval = 1 / rate


class ModelClient:
    def __init__(self, settings: ReviewerConfig, prompt: Prompt, model: Model) -> None:
        self.settings, self.prompt, self._model = settings, prompt, model
        self.slots = asyncio.Semaphore(settings.max_in_flight)
        self.rate_limiter = _SharedRateLimiter(settings.rate, _MAX_BACKOFF_SECONDS)
        self._last_trouble = ""

    def take_share(self, share: float) -> None:
        """Of `rate`. Each copy takes that of its partitions, so that all together keep to it."""
        if self.settings.rate and share:
            self.rate_limiter.set_rate(self.settings.rate * share)

    def quote(self, checklist: Sequence[str], case: Json) -> str:
        """The case, with those results of earlier actions that fit beside the prompt."""
        system = self.prompt.with_checklist(checklist)
        return quoted_within(case, self.settings.max_prompt_bytes - len(system.encode()))

    def system_for(self, checklist: Sequence[str], case: str) -> str:
        """Raises NoVerdict if the two do not fit. An action is never cut: the harm could be in what is left out."""
        system, limit = self.prompt.with_checklist(checklist), self.settings.max_prompt_bytes
        if (size := len(system.encode()) + len(case.encode())) > limit:
            raise NoVerdict("too_large", f"the prompt would have {size} bytes, and max_prompt_bytes is {limit}")
        return system

    async def ask(self, system: str, case: str) -> Review:
        """One call, for which the caller holds a slot and has had its turn. Raises NoVerdict or Unavailable."""
        started_at = time.monotonic()
        try:
            async with asyncio.timeout(self.settings.timeout / 1000):
                completion = await self._model.complete(system, case, SCHEMA)
            answer = read_answer(completion.text)
        except (Unavailable, TimeoutError) as error:
            outage = error if isinstance(error, Unavailable) else Unavailable("its API did not answer in time")
            self.rate_limiter.failed(started_at, outage.retry_after)
            raise self._noted(outage) from None
        except Exception as error:  # the SDKs do not check a reply's shape, so a strange one can raise anything
            self.rate_limiter.succeeded()
            detail = str(error) if isinstance(error, NotAVerdict) else "its API's reply has another shape"
            raise self._noted(error if isinstance(error, NoVerdict) else NoVerdict("invalid", detail)) from None
        self.rate_limiter.succeeded()
        self._last_trouble = ""
        return Review(
            Level(answer.risk_level),
            answer.decision,
            answer.reason,
            answer.safe_alternative,
            self.settings.model,
            self.prompt.version,
            round((time.monotonic() - started_at) * 1000),
            completion.input_tokens,
            completion.output_tokens,
        )

    async def ask_in_turn(self, checklist: Sequence[str], case: str, tries: int) -> Review:
        system = self.system_for(checklist, case)
        async with self.slots:
            while True:
                while not await self.rate_limiter.turn(60):
                    pass
                try:
                    return await self.ask(system, case)
                except Unavailable:
                    if not (tries := tries - 1):
                        raise

    def _noted(self, trouble: Exception) -> Exception:
        if str(trouble) != self._last_trouble:
            self._last_trouble = str(trouble)
            log.warning("no verdict from the AI reviewer: %s", trouble)
        return trouble


@asynccontextmanager
async def open_model_client(settings: ReviewerConfig, prompt: Prompt) -> AsyncIterator[ModelClient]:
    model = open_model(settings)
    try:
        yield ModelClient(settings, prompt, model)
    finally:
        await model.close()
