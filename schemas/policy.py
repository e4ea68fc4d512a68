"""The policy file, as people write it."""

import re
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from signoff.schemas.documents import Duration, did_you_mean
from signoff.schemas.proposal import FIELDS
from signoff.schemas.verdict import DEFAULT_TIMEOUT_MS, Level

# What the name of an action says that it does, from the mildest to the gravest.
Effect = Literal[
    "read",
    "note",
    "label",
    "draft",
    "create",
    "move",
    "update",
    "run",
    "send",
    "publish",
    "delete",
    "deploy",
    "grant",
    "pay",
]

_Item = TypeVar("_Item")


def _not_empty(items: list[_Item]) -> list[_Item]:
    if not items:
        raise ValueError("an empty list would match nothing; name at least one, or leave the key out")
    return items


def _pattern(text: str) -> str:
    if not re.fullmatch(r"[\w.:/@+*-]+", text):
        raise ValueError("may hold only letters, digits, _ . : / @ + - and the wildcard *; use a list for several")
    return text


def _path(text: str) -> str:
    root = text.partition(".")[0]
    if root not in FIELDS:
        raise ValueError(f"a proposal has no field `{root}`. {did_you_mean(root, FIELDS)} Arguments are `args.NAME`.")
    return text


def _never_approves(choice: str) -> str:
    if choice != "cancel":
        raise ValueError("can only be `cancel`: silence never approves. To run unless a person objects, use `veto: 1h`")
    return choice


Listed = Annotated[list[_Item], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
OneOrMore = Annotated[Listed[_Item], AfterValidator(_not_empty)]
Pattern = Annotated[str, AfterValidator(_pattern)]
FieldPath = Annotated[str, AfterValidator(_path)]
Per = Annotated[str, AfterValidator(lambda text: text if text == "global" else _path(text))]
Id = Annotated[str, Field(min_length=1, max_length=250)]
Span = Annotated[Duration, Field(gt=0)]
OnTimeout = Annotated[str, AfterValidator(_never_approves)]
Expression = Annotated[str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _has_a_value(cls, value: Any) -> Any:
        # A `when:` or an `approvers:` left blank must not quietly become "always" or "anyone".
        if value is None:
            raise ValueError("has no value; give it one (an empty list is []), or leave the key out")
        return value


class Scope(_Section):
    """Which actions are meant, by name and agent alone. All that is given must hold."""

    action: OneOrMore[Pattern] = ["*"]
    except_: Listed[Pattern] = Field([], alias="except")
    agent: OneOrMore[Pattern] = ["*"]
    effect: OneOrMore[Effect] = []
    about: OneOrMore[str] = []


class RuleSpec(Scope):
    id: Id | None = None
    when: Expression | None = None
    fields: OneOrMore[str] = []
    contains: OneOrMore[str] = []
    require: Listed[FieldPath] = []
    level: Level
    overrides: OneOrMore[str] = []
    approvers: Listed[Id] | None = None
    requester: Literal["allowed", "required", "excluded"] = "allowed"
    timeout: Span | None = None
    on_timeout: OnTimeout = "cancel"
    veto: Span | None = None
    reason: str | None = Field(None, max_length=1000)
    safe_alternative: str | None = Field(None, max_length=1000)

    @model_validator(mode="after")
    def _veto_can_be_used(self) -> Self:
        if self.veto and self.level != Level.L3:
            raise ValueError("`veto` needs `level: L3`")
        if self.veto and self.approvers == []:
            raise ValueError("with `approvers: []` nobody could use the `veto`; remove one of them")
        return self


class ShortRule(_Section):
    """An entry of `approval_rules`."""

    action: OneOrMore[Pattern]
    risk: Literal["low", "medium", "high"] = "low"
    approval: Literal["none", "ai", "human"]
    timeout: Span | None = None
    on_timeout: OnTimeout = "cancel"
    require_second_approval: bool = False

    @model_validator(mode="after")
    def _second_approval_has_a_first(self) -> Self:
        if self.require_second_approval and self.approval != "human":
            raise ValueError('`require_second_approval` needs `"approval": "human"`')
        return self

    def in_full(self, agent: list[str]) -> RuleSpec:
        unattended = Level.L0 if self.risk == "low" else Level.L1
        return RuleSpec.model_construct(
            action=self.action,
            agent=agent,
            level={"none": unattended, "ai": Level.L2, "human": Level.L3}[self.approval],
            timeout=self.timeout,
            approvers=["approver", "approver"] if self.require_second_approval else None,
        )


class LimitSpec(Scope):
    id: Id
    when: Expression | None = None
    per: OneOrMore[Per] = ["global"]
    sum: FieldPath | None = None
    max: float = Field(ge=0)
    window: Span
    level: Literal[Level.L2, Level.L3, Level.FORBIDDEN] = Level.L3
    reason: str | None = Field(None, max_length=1000)


class ErrorChance(Scope):
    chance: float = Field(ge=0, le=1)


class Checklist(Scope):
    """What the AI reviewer is to look for in these actions, besides its usual questions."""

    ask: OneOrMore[Annotated[str, Field(min_length=1, max_length=1000)]]


class Known(_Section):
    """Destinations that need not appear in the person's request."""

    domains: Listed[str] = []
    addresses: Listed[str] = []
    urls: Listed[str] = []
    accounts: Listed[str] = []


class Example(_Section):
    """An entry of `tests`."""

    name: str | None = None
    proposal: dict[str, Any]
    undoable: bool = False
    expect: Level
    rules: Listed[str] = []


class PolicyFile(_Section):
    packs: Listed[str] = []
    vars: dict[str, Any] = {}
    known: Known = Known()
    timeout: Span = DEFAULT_TIMEOUT_MS
    error_chance: list[ErrorChance] = []
    rules: list[RuleSpec] = []
    agent: OneOrMore[Pattern] = ["*"]  # whom `approval_rules` are for
    approval_rules: list[ShortRule] = []
    limits: list[LimitSpec] = []
    checklists: list[Checklist] = []
    tests: list[Example] = []

    @model_validator(mode="before")
    @classmethod
    def _without_empty_sections(cls, data: Any) -> Any:
        sections = ("packs", "vars", "known", "error_chance", "rules", "limits", "checklists", "tests")
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key not in sections}

    @model_validator(mode="after")
    def _agent_is_for_the_short_form(self) -> Self:
        if "agent" in self.model_fields_set and (self.rules or self.limits):
            raise ValueError("a top-level `agent` is for `approval_rules` alone; give `agent` to each rule and limit")
        return self
