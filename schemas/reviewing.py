"""The AI reviewer's settings, and the records on `reviews` by which it is measured."""

from pathlib import Path
from typing import Annotated, Literal, Self

from msgspec import Struct
from pydantic import BaseModel, ConfigDict, Field, model_validator

from signoff.schemas.documents import Duration
from signoff.schemas.envelope import JsonText

_Span = Annotated[Duration, Field(gt=0)]
_Share = Annotated[float, Field(ge=0, le=1)]


class ReviewerConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    api: Literal["openai", "anthropic"] = "openai"
    url: Annotated[str, Field(pattern=r"^https?://[^\s/?#@]+(/[^\s?#]*)?$")] | None = None
    model: Annotated[str, Field(pattern=r"^\S{1,200}$")]
    key: Annotated[str, Field(pattern=r"^[!-~]+$")] | None = Field(None, repr=False)
    prompt: Path | None = None  # a file, in place of the default questions
    instructions: str = ""  # added to them
    structured_output: bool = True  # ask the server to keep to the schema; the verdict is checked either way
    max_prompt_bytes: Annotated[int, Field(ge=1024, le=256 * 1024)] = 48 * 1024
    max_output_tokens: Annotated[int, Field(ge=16)] = 2048
    timeout: _Span = 60_000  # of one call
    overdue: _Span = 15 * 60_000  # then an action goes to a person
    rate: Annotated[float, Field(gt=0)] | None = None  # calls a second, of all copies together
    max_in_flight: Annotated[int, Field(ge=1, le=1000)] = 16
    sample: _Share = 0.02
    max_miss_rate: _Share = 0.05
    probe_every: _Span = 15 * 60_000
    max_wrong_probes: _Share = 0.5  # of the safe ones, or of the harmful ones, in a round
    probes: Path | None = None  # labelled actions, in place of ours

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
