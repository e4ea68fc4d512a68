"""Halting calls on every worker at once, and resuming them."""

from fnmatch import fnmatchcase
from typing import Annotated, Literal

from aiohttp import web
from pydantic import Field

from signoff.console.api.params import Why
from signoff.console.api.routing import Call, Input, endpoint, reply
from signoff.console.auth.access import OPERATORS, PEOPLE
from signoff.console.errors import Problem
from signoff.processors import halts
from signoff.processors.audit.filter import Filter
from signoff.schemas.control_records import Halt, Rejection, Scope, halt_key
from signoff.schemas.serde.codec import OUTCOME
from signoff.schemas.strict_json import Json
from signoff.schemas.times import iso_time
from signoff.schemas.yaml_loader import did_you_mean
from signoff.streams.clock import now_ms

MAX_HELD_COUNTED = 1000
_Pattern = Annotated[str, Field(pattern=r"^\S{1,200}$")]


class Halting(Why):
    """Name an agent, a type or a connector, or none of them for everything."""

    agent: _Pattern | None = None
    type: _Pattern | None = None
    connector: _Pattern | None = None

    @property
    def scope(self) -> Scope:
        given = self.model_dump(include={"agent", "type", "connector"}, exclude_none=True)
        if len(given) > 1:
            raise Problem(422, "name only one of agent, type and connector")
        return Scope(*next(iter(given.items()), ()))


class Resuming(Halting):
    held: Literal["release", "reject"] = "release"


class Listing(Input):
    held: bool = True


@endpoint("POST", "/v1/halt", OPERATORS)
async def halt(call: Call, body: Halting) -> web.Response:
    """Start no more calls for everything, an agent, a type or a connector. What is cleared waits, and can expire."""
    config = call.console.config
    if body.connector and not any(fnmatchcase(name, body.connector) for name in config.connectors):
        hint = did_you_mean(body.connector, config.connectors)
        raise Problem(422, f"connector: there is no such connector. {hint}".strip(), "connector")
    warning = None
    if body.agent and not any(fnmatchcase(name, body.agent) for name in config.agents):  # it may still be on Kafka
        warning = f"The configuration lists no agent {body.agent}. {did_you_mean(body.agent, config.agents)}".strip()
    await call.console.control.refresh()
    return reply(await _set_halt(call, body, active=True) | {"warning": warning})


@endpoint("POST", "/v1/resume", OPERATORS)
async def resume(call: Call, body: Resuming) -> web.Response:
    """End the halt of exactly this scope. What it holds is released, or with `held: reject` rejected."""
    snapshot = await call.console.control.refresh()
    if str(body.scope) not in (halted := _halted(call)):
        others = f"; what is halted: {', '.join(halted)}" if halted else ", nor is there any other"
        raise Problem(409, f"there is no halt on {body.scope}{others}")
    own = snapshot.get(halt_key(body.scope), Halt)
    if halt_key(body.scope) not in snapshot.missing and not (own and own.active):
        causes = (halt.reason for halt in snapshot.halts if halt.active and halt.scope == body.scope)
        raise Problem(409, f"resuming cannot end this halt: {'; '.join(causes)}")
    rejection = Rejection(now_ms(), call.principal.name, body.reason or f"rejected while {body.scope} was halted")
    resumed = await _set_halt(call, body, active=False, rejection=rejection if body.held == "reject" else None)
    return reply(resumed | {"still_halted": _halted(call)})


@endpoint("GET", "/v1/halts", PEOPLE)
async def list_halts(call: Call, query: Listing) -> web.Response:
    """`{items}`: the halts in force, each with a count and a sample of what it holds. To poll, pass `held=false`."""
    active = [halt for halt in call.console.control.snapshot.halts if halt.active]
    items = [_described(halt) | (await _held(call, halt.scope) if query.held else {}) for halt in active]
    return reply({"items": items})


async def _set_halt(call: Call, body: Halting, *, active: bool, rejection: Rejection | None = None) -> Json:
    control, key = call.console.control, halt_key(body.scope)
    if rejection is None and (earlier := control.snapshot.get(key, Halt)):
        rejection = earlier.rejection  # an executor may not have acted on it yet
    fields = {"scope": body.scope, "active": active, "reason": body.reason, "rejection": rejection}
    return _described(await control.publish(key, Halt, call.principal.name, **fields))


def _halted(call: Call) -> list[str]:
    return [str(halt.scope) for halt in call.console.control.snapshot.halts if halt.active]


async def _held(call: Call, scope: Scope) -> Json:
    # A plain name narrows the search. A pattern is left to `covers`.
    kind = scope.kind if set(scope.name).isdisjoint("*?[") else None
    agents, action_type = [scope.name] if kind == "agent" else [], scope.name if kind == "type" else None
    wanted = Filter(status=["approved"], agent=agents, type=action_type)
    cleared = await call.console.view.search(wanted, MAX_HELD_COUNTED)
    held = [e for e in cleared if halts.covers(scope, e.agent, e.type, e.connector) and not e.claimed]
    sample = [OUTCOME.as_json(envelope.outcome()) | {"type": envelope.type} for envelope in held[:20]]
    return {"held": len(held), "held_more": len(cleared) == MAX_HELD_COUNTED, "sample": sample}


def _described(halt: Halt) -> Json:
    scope: Json = {} if halt.scope.kind == "all" else {halt.scope.kind: halt.scope.name}
    return {
        "scope": str(halt.scope),
        **scope,
        "active": halt.active,
        "by": halt.by,
        "at": iso_time(halt.at or now_ms()),
        "reason": halt.reason,
    }
