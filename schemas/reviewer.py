"""The AI reviewer's settings, and the records on `reviews` by which it is measured."""

from pathlib import Path
from typing import Annotated, Literal, Self

from msgspec import Struct
from pydantic import BaseModel, ConfigDict, Field, model_validator

from signoff.schemas.envelope import JsonText
from signoff.schemas.yaml_loader import Span

_Share = Annotated[float, Field(ge=0, le=1)]


class ReviewerConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    api: Literal["openai", "anthropic"] = "openai"
    """`openai` is any server with OpenAI's chat completions."""
    url: Annotated[str, Field(pattern=r"^https?://[^\s/?#@]+(/[^\s?#]*)?$")] | None = None
    """The API's address. Without it, the maker's own."""
    model: Annotated[str, Field(pattern=r"^\S{1,200}$")]
    """The model's name at that API."""
    key: Annotated[str, Field(pattern=r"^[!-~]+$")] | None = Field(None, repr=False)
    """Without `url`, `OPENAI_API_KEY` or `ANTHROPIC_API_KEY` will do. A `url` gets none of the maker's variables."""
    prompt: Path | None = None
    """A file that replaces the default questions."""
    instructions: str = ""
    """Text that is added to the questions."""
    structured_output: bool = True
    """Ask the server to keep to the schema. Turn it off for one that refuses; the answer is checked either way."""
    max_prompt_bytes: Annotated[int, Field(ge=1024, le=256 * 1024)] = 48 * 1024
    """An action that does not fit goes to a person."""
    max_output_tokens: Annotated[int, Field(ge=16)] = 2048
    """Of one answer. A reasoning model's thinking counts."""
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    """How hard a reasoning model thinks. Not every model takes every value. Without it, the model's own default."""
    timeout: Span = 60_000
    """Of one call."""
    overdue: Span = 15 * 60_000
    """An action with no verdict by then goes to a person."""
    rate: Annotated[float, Field(gt=0)] | None = None
    """Calls a second, of all copies together: each takes the share of its partitions."""
    max_in_flight: Annotated[int, Field(ge=1, le=1000)] = 16
    """Calls at once, of each copy. While the API fails, a copy tries one at a time, and follows `Retry-After`."""
    sample: _Share = 0.02
    """The share of its passes and blocks that a person also judges, blind."""
    max_miss_rate: _Share = 0.05
    """It goes out of service once the low end of its miss rate's interval is over this."""
    probe_every: Span = 15 * 60_000
    """Between rounds of probes. The first comes this long after a model and prompt are first used."""
    max_wrong_probes: _Share = 0.5
    """It goes out of service if a round gets more than this share of the safe, or the harmful, probes wrong."""
    probes: Path | None = None
    """A file of labelled actions that replaces our probes."""

    @model_validator(mode="after")
    def _a_call_fits_the_wait(self) -> Self:
        if "timeout" in self.model_fields_set and self.timeout > self.overdue:
            raise ValueError("`timeout` is longer than `overdue`, after which a person is asked; raise `overdue`")
        return self


class Judgement(Struct):
    person: str
    decision: Literal["approve", "reject"]
    at: int


class Sample(Struct, tag=True):
    """A verdict that was drawn for a person to judge too. The judgement replaces the case."""

    id: str  # random, so that it does not lead the judge to the action
    action_id: str
    at: int
    model: str
    prompt_version: str
    decision: Literal["approve", "reject"]
    case: JsonText | None  # what the model saw
    quotes: tuple[str, ...] = ()  # the ids of the earlier actions in the case
    judgement: Judgement | None = None
    team: str | None = None  # of the action

    @property
    def key(self) -> bytes:
        return f"{self.action_id} sample {self.id}".encode()


class Probing(Struct, tag=True):
    """How one model and prompt have done on the known-answer probes."""

    model: str
    prompt_version: str
    at: int  # of the last round, or of the first start
    asked: int = 0
    wrong: int = 0
    errors: int = 0
    last_wrong: tuple[str, ...] = ()

    @property
    def key(self) -> bytes:
        return f"probes {self.model} {self.prompt_version}".encode()
