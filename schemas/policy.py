"""The policy file, as people write it."""

import re
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from signoff.schemas.proposal import FIELDS
from signoff.schemas.verdict import DEFAULT_TIMEOUT_MS, Level
from signoff.schemas.yaml_loader import Listed, Span, did_you_mean

# What the name of an action says that it does, from the least risky to the most.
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


OneOrMore = Annotated[Listed[_Item], AfterValidator(_not_empty)]
Pattern = Annotated[str, AfterValidator(_pattern)]
FieldPath = Annotated[str, AfterValidator(_path)]
Per = Annotated[str, AfterValidator(lambda text: text if text == "global" else _path(text))]
Id = Annotated[str, Field(min_length=1, max_length=250)]
MarkName = Annotated[str, Field(pattern=r"^[\w.-]{1,50}$")]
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

    @field_validator("level", "expect", mode="before", check_fields=False)
    @classmethod
    def _in_any_case(cls, value: Any) -> Any:
        return next((level for level in Level if level.lower() == str(value).lower()), value)


class Selector(_Section):
    """Which actions are meant, by name and agent alone. All that is given must hold."""

    action: OneOrMore[Pattern] = ["*"]
    """Types to include. `*` is any run of characters, and case counts."""
    except_: Listed[Pattern] = Field([], alias="except")
    """Types to leave out."""
    agent: OneOrMore[Pattern] = ["*"]
    """Agents, as patterns."""
    effect: OneOrMore[Effect] = []
    """What the type's name says that it does."""
    about: OneOrMore[str] = []
    """Words, any of which the type's name has: `mail` matches `mail.send` and `listMails`."""


class RuleSpec(Selector):
    id: Id | None = None
    """Its name in verdicts and in `overrides`. Without it, its position, such as `rules[2]`."""
    when: Expression | None = None
    """A condition in CEL."""
    fields: OneOrMore[str] = []
    """Matches a `diff` that touches any of these fields."""
    contains: OneOrMore[str] = []
    """Matches a proposal with any of these kinds of finding."""
    require: Listed[FieldPath] = []
    """Paths such as `evidence` or `args.order`. If one is missing or empty, the action is blocked and the agent is told
    which."""
    level: Level | None = None
    """The strictest of the matching rules wins. A rule without one lets nothing run: it only adds its `approvers`,
    `requester`, `timeout`, `require` or `marks` to what the other rules say."""
    overrides: OneOrMore[str] = []
    """Rules that are set aside where this one matches: the only way to relax a rule. A rule whose condition fails to
    evaluate sets nothing aside."""
    approvers: Listed[Id] | None = None
    """One person for each role listed; `[]` means nobody. Where no matching rule says, one `approver`. Like
    `requester` and `timeout`, it is refused in a rule whose level never asks anybody."""
    requester: Literal["allowed", "required", "excluded"] = "allowed"
    """Whether `task.requested_by` may, must or must not be among the approvers. With `required` or `excluded`, an
    action that needs a review and names no requester is blocked."""
    timeout: Span | None = None
    """After this the request expires."""
    on_timeout: OnTimeout = "cancel"
    """Can only be `cancel`: silence never approves."""
    veto: Span | None = None
    """With `L3`: the action runs after this long, unless a person stops it."""
    grantable: bool | None = None
    """With `true`, whoever approves may allow the like of the action for the rest of its task, if every rule that holds
    it says so. `false`, which needs no `level`, keeps whatever the rule matches from being granted."""
    marks: OneOrMore[MarkName] = []
    """What it puts on the task once the action is cleared: `untrusted`, `private`, or a name of yours."""
    reason: str | None = Field(None, max_length=1000)
    """What the agent and the approver are told."""
    safe_alternative: str | None = Field(None, max_length=1000)
    """What the agent could do in its place."""

    @property
    def terms(self) -> list[str]:
        """The keys by which it says how people decide."""
        given = {"approvers": self.approvers is not None, "requester": self.requester != "allowed"}
        return [key for key, is_given in (given | {"timeout": self.timeout}).items() if is_given]

    @model_validator(mode="after")
    def _has_a_level_or_only_adds(self) -> Self:
        if self.level is None:
            if not (self.terms or self.require or self.marks or self.grantable is False):
                raise ValueError("`level` is missing; only a rule that adds terms, such as `approvers`, needs none")
            if given := [key for key in ("overrides", "reason", "safe_alternative") if getattr(self, key)]:
                raise ValueError(f"`{given[0]}` needs a `level`")
        return self

    @model_validator(mode="after")
    def _can_be_granted(self) -> Self:
        if self.grantable and self.level not in (Level.L2, Level.L3):
            raise ValueError("`grantable` needs `level: L2` or `level: L3`, where somebody is asked")
        if self.grantable and self.approvers is not None and len(self.approvers) != 1:
            raise ValueError("`grantable` needs exactly one approver: what takes several people is asked each time")
        return self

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
    """Types, as patterns."""
    risk: Literal["low", "medium", "high"] = "low"
    """With `approval: none`, `low` gives `L0`, and the others `L1`."""
    approval: Literal["none", "ai", "human"]
    """`ai` gives `L2`, and `human` gives `L3`."""
    timeout: Span | None = None
    """With `approval: ai` or `human`: after this the request expires."""
    on_timeout: OnTimeout = "cancel"
    """Can only be `cancel`."""
    require_second_approval: bool = False
    """With `approval: human`, it takes two approvers."""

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


class LimitSpec(Selector):
    id: Id
    """Its name in verdicts."""
    when: Expression | None = None
    """A condition in CEL."""
    per: OneOrMore[Per] = ["global"]
    """`global`, `agent` or any path. Each value has its own budget, ignoring case. Actions without the value share one,
    as do agents that the configuration does not list."""
    sum: FieldPath | None = None
    """A path whose values are added up. Without it, actions are counted. A value that is missing, negative or not a
    number asks a person."""
    max: float | None = Field(None, ge=0)
    """The most that may run with no person in one window."""
    ceiling: float | None = Field(None, ge=0)
    """The most that may run in one window, whoever approves. What would pass it, or cannot be counted, is blocked."""
    window: Span
    """The time over which it counts."""
    level: Literal[Level.L2, Level.L3, Level.FORBIDDEN] = Level.L3
    """Where an action goes once `max` is spent."""
    reason: str | None = Field(None, max_length=1000)
    """What the agent and the approver are then told."""

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if self.max is None and self.ceiling is None:
            raise ValueError("`max` is missing; give that for what runs with no person, `ceiling` for all, or both")
        if self.max is None and "level" in self.model_fields_set:
            raise ValueError("`level` needs a `max`: past a `ceiling`, an action is always blocked")
        if self.max is not None and self.ceiling is not None and self.ceiling < self.max:
            raise ValueError("`ceiling` is below `max`, which could never be reached; raise it, or leave `max` out")
        return self


class ErrorChance(Selector):
    chance: float = Field(ge=0, le=1)
    """How likely such an action is to be wrong. The highest matching entry counts."""


class Checklist(Selector):
    """What the AI reviewer is to look for in these actions, besides its usual questions."""

    ask: OneOrMore[Annotated[str, Field(min_length=1, max_length=1000)]]
    """The questions."""


class Known(_Section):
    """Destinations that need not appear in the person's request."""

    domains: Listed[str] = []
    """With their subdomains. `vars.internal_domains` count too."""
    addresses: Listed[str] = []
    """Recipients, such as mail addresses."""
    urls: Listed[str] = []
    """Web addresses."""
    accounts: Listed[str] = []
    """Accounts, such as IBANs."""


class Example(_Section):
    """An entry of `tests`."""

    name: str | None = None
    """Shown in the test's result."""
    proposal: dict[str, Any]
    """As an agent would send it."""
    after: list[dict[str, Any]] = []
    """Proposals that its task has already run, in order. Without them, the task has only just begun."""
    undoable: bool = False
    """Suppose a connector that can undo it."""
    expect: Level
    """The level that it must get."""
    rules: Listed[str] = []
    """Rules that must match."""
    marks: Listed[str] | None = None
    """All the marks that it must set."""
    grantable: bool | None = None
    """Whether a grant must be on offer. That takes a `task.id`."""


class PolicyFile(_Section):
    packs: Listed[str] = []
    """Policies that ship with signoff, to apply as well."""
    vars: dict[str, Any] = {}
    """Values that conditions read as `vars`, over the defaults of the packs."""
    known: Known = Known()
    """Destinations that need not appear in the person's request."""
    timeout: Span = DEFAULT_TIMEOUT_MS
    """How long a request waits where no rule says."""
    error_chance: list[ErrorChance] = []
    """The third factor of `risk.score`, by type and agent."""
    rules: list[RuleSpec] = []
    """A rule matches when everything that it gives holds."""
    agent: OneOrMore[Pattern] = ["*"]
    """Whom `approval_rules` are for."""
    approval_rules: list[ShortRule] = []
    """Rules in the short form."""
    limits: list[LimitSpec] = []
    """Budgets for what runs with no person, and ceilings for all that runs."""
    delegate: Listed[Pattern] = []
    """Types that a team's policy decides where no rule here matches. Only the company's policy may say it."""
    checklists: list[Checklist] = []
    """What the AI reviewer is to look for, besides its usual questions."""
    tests: list[Example] = []
    """Examples that `signoff policy test` checks."""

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
