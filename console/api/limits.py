"""What is spent of the policy's limits, and resetting a budget.

A budget is stored under a hash, so it is found by its values, and no answer or audit record holds a value that the
caller did not give.
"""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, NamedTuple

from aiohttp import web
from pydantic import Field, StrictBool, StrictFloat, StrictInt

from signoff.console.api.params import Reason
from signoff.console.api.routing import Call, Input, endpoint, reply
from signoff.console.auth.access import OPERATORS, PEOPLE
from signoff.console.errors import Problem
from signoff.console.services import GATE_ANSWERS_WITHIN_SECONDS, Console
from signoff.processors.limits import budget_id
from signoff.processors.policy.charges import SHARED_BUCKET, bucket_of
from signoff.schemas.control_records import LimitReset, reset_key
from signoff.schemas.messages import ReadBudgets, Usage
from signoff.schemas.policy import LimitSpec
from signoff.schemas.strict_json import Json
from signoff.schemas.times import iso_time
from signoff.schemas.yaml_loader import did_you_mean

_BUDGETS_PER_MESSAGE = 1000
_GLOBAL = "global"
_Id = Annotated[str, Field(min_length=1, max_length=500)]
_Value = str | StrictInt | StrictFloat
_VALUES = "One for each of the limit's `per`, in order."


class Lookup(Input):
    limit: _Id | None = None
    value: Annotated[list[str], Field(description=_VALUES)] = []


class Resetting(Input):
    limit: _Id
    value: Annotated[list[_Value] | _Value, Field(description=_VALUES)] = []
    all: Annotated[StrictBool, Field(description="Every budget of the limit.")] = False
    reason: Reason


class _Limit(NamedTuple):
    spec: LimitSpec
    team: str | None

    @property
    def paths(self) -> list[str]:
        return [path for path in self.spec.per if path != _GLOBAL]


class _Budget(NamedTuple):
    limit: _Limit
    values: Sequence[_Value]

    @property
    def id(self) -> str:
        spec, values = self.limit.spec, iter(self.values)
        return budget_id(spec.id, bucket_of(None if path == _GLOBAL else next(values) for path in spec.per))


@endpoint("GET", "/v1/limits", PEOPLE)
async def list_limits(call: Call, query: Lookup) -> web.Response:
    """`{items}`: the limits in force, with the budget that `value` names, or else those that are global or an agent's.

    The budgets of a company's limit hold every team's actions, so they take a role that holds everywhere.
    """
    if query.value and not query.limit:
        raise Problem(422, "limit: name the limit that the value belongs to", "limit")
    limits = [_named(call, query.limit)] if query.limit else list(_visible(call).values())
    if query.value:
        call.require_reach(limits[0].team)
        budgets = [_budget(limits[0], query.value)]
    else:
        budgets = [each for limit in limits if limit.team in call.reach for each in _known_budgets(call, limit)]
    by_limit = defaultdict[str, list[Json]](list)
    for budget, standing in zip(budgets, await _read(call.console, budgets), strict=True):
        if query.value or not budget.values or standing["frees_at"]:
            by_limit[budget.limit.spec.id].append(standing)
    items = [
        _described(each) | {"budgets": by_limit[each.spec.id] if each.team in call.reach else None} for each in limits
    ]
    return reply({"items": items})


@endpoint("POST", "/v1/limits/reset", OPERATORS)
async def reset_limit(call: Call, body: Resetting) -> web.Response:
    """Forget what a budget has counted, against its `max` and its `ceiling`. `before` says what that was.

    A company's limit takes an operator everywhere. The audit log gets who, why and the budget's hash.
    """
    control = call.console.control
    await control.refresh()
    limit, values = _named(call, body.limit), body.value if isinstance(body.value, list) else [body.value]
    call.require_reach(limit.team)
    if not body.reason.strip():
        raise Problem(422, "reason: say why, for the audit log", "reason")
    if body.all and values:
        raise Problem(422, "value: give a value or `all`, not both", "value")
    budget = None if body.all else _budget(limit, values)
    before = (await _read(call.console, [budget]))[0] if budget else None
    fields = {"limit": body.limit, "budget": budget.id if budget else None}
    key, by = reset_key(body.limit, fields["budget"]), call.principal.name
    reset = await control.publish(key, LimitReset, by, **fields, team=limit.team, reason=body.reason)
    return reply(_described(limit) | {"before": before, "by": by, "at": iso_time(reset.at)})


def _visible(call: Call) -> dict[str, _Limit]:
    """The company's limits, and those of the caller's teams."""
    snapshot, reach = call.console.control.snapshot, call.principal.reach()
    if snapshot.policy is None:
        raise Problem(503, snapshot.policy_problem or "there is no policy yet; start a gate")
    found: dict[str, _Limit] = {}
    for team in (None, *(team for team in snapshot.teams.by_name if team in reach)):
        for limit in policy.limits if (policy := snapshot.policy_for(team)) else ():
            found.setdefault(limit.spec.id, _Limit(limit.spec, team))
    return found


def _named(call: Call, name: str) -> _Limit:
    if name not in (visible := _visible(call)):
        raise Problem(404, f"no limit has this id. {did_you_mean(name, visible)}".strip())
    return visible[name]


def _budget(limit: _Limit, values: Sequence[_Value]) -> _Budget:
    if len(values) != len(limit.paths):
        wanted = f"a value for {' and one for '.join(limit.paths)}" if limit.paths else "no value: it has one budget"
        raise Problem(422, f"value: limit {limit.spec.id} takes {wanted}", "value")
    return _Budget(limit, values)


def _known_budgets(call: Call, limit: _Limit) -> list[_Budget]:
    """Those whose values we know without being told."""
    if limit.paths != ["agent"]:
        return [] if limit.paths else [_Budget(limit, [])]
    snapshot = call.console.control.snapshot
    listed = snapshot.directory.agents_with(call.console.config.agents)
    agents = sorted(name for name in listed if limit.team in (None, snapshot.teams.of(name)))
    return [_Budget(limit, [name]) for name in (*agents, SHARED_BUCKET)]


async def _read(console: Console, budgets: Sequence[_Budget]) -> list[Json]:
    """Ask the lanes that own them, since only those know of the latest charges."""
    ids, by_partition = [budget.id for budget in budgets], defaultdict(list)
    for id_, ((spec, _), _) in zip(ids, budgets, strict=True):
        by_partition[console.cluster.partition_for(id_.encode())].append((spec.id, id_, spec.window))
    questions = [
        (ReadBudgets(wanted[start : start + _BUDGETS_PER_MESSAGE], id="limits"), partition)
        for partition, wanted in by_partition.items()
        for start in range(0, len(wanted), _BUDGETS_PER_MESSAGE)
    ]
    asked = (console.gate.tell(message, GATE_ANSWERS_WITHIN_SECONDS, partition) for message, partition in questions)
    usage = defaultdict[str, list[Usage]](list)
    for answer in await asyncio.gather(*asked):
        if answer is None:
            raise Problem(504, "the gate has not said what is spent, and nothing was changed; try again shortly")
        for each in answer.usage:
            usage[each.budget].append(each)
    return [_standing(budget, id_, usage[id_]) for id_, budget in zip(ids, budgets, strict=True)]


def _standing(budget: _Budget, id_: str, usage: Sequence[Usage]) -> Json:
    spec = budget.limit.spec

    def spent(most: float | None, is_ceiling: bool) -> float | None:
        found = next((each.spent for each in usage if each.is_ceiling == is_ceiling), 0.0)
        return most if most is None or found is None else found

    return {
        "budget": id_,
        "value": budget.values,
        "spent_of_max": spent(spec.max, False),
        "spent_of_ceiling": spent(spec.ceiling, True),
        "count_lost": any(each.spent is None for each in usage),
        "frees_at": iso_time(min(each.frees_at for each in usage)) if usage else None,
    }


def _described(limit: _Limit) -> Json:
    spec = limit.spec
    bounds = {"max": spec.max, "ceiling": spec.ceiling, "window_ms": spec.window}
    return {"limit": spec.id, "team": limit.team, "per": limit.paths, "sum": spec.sum, **bounds}
