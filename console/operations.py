"""What operators change for every worker at once: halts and the policy."""

from typing import Annotated, Literal

from aiohttp import web
from pydantic import Field

from signoff.console.decisions import Why
from signoff.console.problems import Problem
from signoff.console.routes import Call, Input, Route, reply
from signoff.console.table import Search
from signoff.processors import halts
from signoff.schemas.codec import OUTCOME
from signoff.schemas.control import Halt, PolicyText, Rejection, Scope
from signoff.schemas.documents import did_you_mean
from signoff.schemas.strict_json import Json
from signoff.schemas.times import iso_time
from signoff.streams.clock import now_ms
from signoff.streams.control import POLICY, archive_key, halt_key

MAX_HELD_COUNTED = 10_000
_Pattern = Annotated[str, Field(pattern=r"^\S{1,200}$")]


class Scoped(Input):
    """One of these, or none for everything."""

    agent: _Pattern | None = None
    type: _Pattern | None = None
    connector: _Pattern | None = None

    @property
    def scope(self) -> Scope:
        given = self.model_dump(include={"agent", "type", "connector"}, exclude_none=True)
        if len(given) > 1:
            raise Problem(422, "name only one of agent, type and connector")
        return Scope(*next(iter(given.items()), ()))


class Halting(Scoped, Why):
    pass


class Resuming(Halting):
    held: Literal["release", "reject"] = "release"


class NewPolicy(Input):
    text: str
    name: Annotated[str, Field(max_length=200)] = "policy.yaml"


async def halt(call: Call) -> web.Response:
    """Start no more calls for everything, an agent, a type or a connector. What is cleared waits, and can expire."""
    call.caller.require_person("operator")
    body = await call.body(Halting)
    connectors = call.console.cluster.config.connectors
    if body.connector and not any(halts.covers(body.scope, "", "", name) for name in connectors):
        raise Problem(
            422, f"connector: there is no such connector. {did_you_mean(body.connector, connectors)}", "connector"
        )
    return await _set_halt(call, body, active=True)


async def resume(call: Call) -> web.Response:
    """End a halt. What it holds is released, or with `held: reject` rejected."""
    call.caller.require_person("operator")
    body = await call.body(Resuming)
    active = [str(halt.scope) for halt in call.console.control.halts if halt.active]
    if str(body.scope) not in active:
        raise Problem(409, f"{body.scope} is not halted" + (f"; halted: {', '.join(active)}" if active else ""))
    rejection = Rejection(now_ms(), call.caller.name, body.reason or f"rejected while {body.scope} was halted")
    return await _set_halt(call, body, active=False, rejection=rejection if body.held == "reject" else None)


async def list_halts(call: Call) -> web.Response:
    """`{items}`: the halts in force, each with a count and a sample of what it holds."""
    call.caller.require_person()
    active = [halt for halt in call.console.control.halts if halt.active]
    cleared = await call.console.view.search(Search(status=["approved"]), MAX_HELD_COUNTED) if active else []
    items = []
    for halt in active:
        held = [e for e in cleared if halts.covers(halt.scope, e.agent, e.type, e.connector)]
        sample = [OUTCOME.as_json(envelope.outcome()) | {"type": envelope.type} for envelope in held[:20]]
        items.append(
            _described(halt) | {"held": len(held), "held_more": len(cleared) == MAX_HELD_COUNTED, "sample": sample}
        )
    return reply({"items": items})


async def publish_policy(call: Call) -> web.Response:
    """Change the policy of every worker. One that does not load is refused, and the old one stays."""
    call.caller.require_person("operator")
    body = await call.body(NewPolicy)
    policy = await call.console.control.publish_policy(body.text, body.name, call.caller.name)
    return reply({"policy_version": policy.version})


async def list_policies(call: Call) -> web.Response:
    """`{items}`: every version that has been in use, oldest first."""
    call.caller.require_person()
    settings = call.console.control.settings
    published = settings.get(POLICY)
    current = published.policy_version if isinstance(published, PolicyText) else None
    versions = [text for key, text in settings.items() if isinstance(text, PolicyText) and key != POLICY]
    return reply({"items": [_summary(text) | {"published": text.policy_version == current} for text in versions]})


async def show_policy(call: Call) -> web.Response:
    """The text of the version that an envelope's `policy_version` names."""
    call.caller.require_person()
    text = call.console.control.settings.get(archive_key(call.request.match_info["id"]))
    if not isinstance(text, PolicyText):
        raise Problem(404, "no policy has this version")
    return reply(_summary(text) | {"text": text.text})


async def _set_halt(call: Call, body: Halting, *, active: bool, rejection: Rejection | None = None) -> web.Response:
    control, key = call.console.control, halt_key(body.scope)
    if rejection is None and isinstance(earlier := control.settings.get(key), Halt):
        rejection = earlier.rejection  # an executor may not have acted on it yet
    fields = {"scope": body.scope, "active": active, "reason": body.reason, "rejection": rejection}
    return reply(_described(await control.publish(key, Halt, call.caller.name, **fields)))


def _described(halt: Halt) -> Json:
    scope: Json = {} if halt.scope.kind == "all" else {halt.scope.kind: halt.scope.name}
    return {
        "scope": str(halt.scope),
        **scope,
        "active": halt.active,
        "by": halt.by,
        "at": iso_time(halt.at),
        "reason": halt.reason,
    }


def _summary(text: PolicyText) -> Json:
    return {"policy_version": text.policy_version, "name": text.name, "by": text.by, "at": iso_time(text.at)}


ROUTES = [
    Route("POST", "/v1/halt", halt, body=Halting),
    Route("POST", "/v1/resume", resume, body=Resuming),
    Route("GET", "/v1/halts", list_halts),
    Route("POST", "/v1/policies", publish_policy, body=NewPolicy),
    Route("GET", "/v1/policies", list_policies),
    Route("GET", "/v1/policies/{id}", show_policy),
]
