"""The reviewer as its settings describe it, with the files that they name."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from signoff.cli.files import read_proposals, read_text
from signoff.config.settings import Config
from signoff.processors.review.labelled import Labelled, own_probes, read_labelled
from signoff.processors.review.prompt import Prompt
from signoff.schemas.errors import UserError
from signoff.schemas.reviewer import ReviewerConfig
from signoff.streams.reviewer.model_client import open_model_client
from signoff.streams.reviewer.worker import Reviewer


def prompt_of(settings: ReviewerConfig, base: Path) -> Prompt:
    questions = read_text(base / settings.prompt.expanduser()) if settings.prompt else None
    if questions is not None and not questions.strip():
        raise UserError(f"the reviewer's prompt, {settings.prompt}, is empty")
    prompt = Prompt.of(questions, settings.instructions)
    if len(prompt.text.encode()) >= settings.max_prompt_bytes:
        raise UserError("the reviewer's prompt leaves no room for an action; raise reviewer.max_prompt_bytes")
    return prompt


def labelled_in(path: Path | str) -> list[Labelled]:
    return [read_labelled(data, str(path), line) for line, data in read_proposals(path)]


@asynccontextmanager
async def open_reviewer(config: Config) -> AsyncIterator[Reviewer | None]:
    if (settings := config.reviewer) is None:
        yield None
        return
    probes = labelled_in(config.base / settings.probes.expanduser()) if settings.probes else list(own_probes())
    async with open_model_client(settings, prompt_of(settings, config.base)) as model_client:
        yield Reviewer(model_client, probes)
