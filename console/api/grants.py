"""The grants in force, and ending one. A grant is given with a decision."""

import asyncio
from typing import Annotated

from aiohttp import web
from pydantic import AfterValidator, Field, StrictInt, WithJsonSchema

from signoff.console.api.inbox import shown
from signoff.console.api.routing import Call, Input, endpoint, reply
from signoff.console.auth.access import PEOPLE
from signoff.console.errors import Problem
from signoff.console.services import GATE_ANSWERS_WITHIN_SECONDS
from signoff.processors.presentation.card import spelt_out
from signoff.processors.presentation.grants import why_not_grantable
from signoff.schemas.envelope import WITH_PEOPLE, Envelope
from signoff.schemas.grant_bounds import DEFAULT_GRANT_MS, DEFAULT_USES, MAX_GRANT_MS, MAX_USES
from signoff.schemas.grants import Grant, GrantRequest
from signoff.schemas.messages import EndGrant, ReadGrants, Reply
from signoff.schemas.strict_json import Json
from signoff.schemas.teams import Reach
from signoff.schemas.times import iso_time
from signoff.schemas.yaml_loader import Duration

_MAX_ID = 200
_NOT_IN_FORCE = "no grant with this id is in force"


def _within_bounds(duration_ms: int) -> int:
    if not 0 < duration_ms <= MAX_GRANT_MS:
        raise ValueError(f"should be more than 0 and at most {MAX_GRANT_MS // 3_600_000}h")
    return duration_ms


class Granting(Input):
    duration_ms: Annotated[
        Duration,
        AfterValidator(_within_bounds),
        WithJsonSchema({"type": "string"}),
        Field(alias="for", description="How long it lasts, such as `15m`. By default an hour."),
    ] = Field(default_factory=lambda: DEFAULT_GRANT_MS)  # a plain default would be published in milliseconds
    uses: Annotated[StrictInt, Field(ge=1, le=MAX_USES, description="The approval itself is not one.")] = DEFAULT_USES


class Whose(Input):
    team: list[str] = []


def grant_request(envelope: Envelope, digest: str, granting: Granting) -> GrantRequest:
    """Refuses a grant that is not on offer. If the vote itself is stale or late, the gate says that."""
    if envelope.like is None and envelope.waiting_for in WITH_PEOPLE and envelope.digest == digest:
        why = why_not_grantable(envelope)
        raise Problem(422, f"grant: this action is not grantable, so nothing was decided: {why}", "grant")
    return GrantRequest(granting.duration_ms, granting.uses)


@endpoint("GET", "/v1/grants", PEOPLE)
async def list_grants(call: Call, query: Whose) -> web.Response:
    """`{items, more}`: the grants in force in the caller's teams, newest first. `more` is true if some did not fit."""
    reach = call.reach.narrowed(query.team)
    answers = await _read(call, reach)
    grants = sorted((grant for answer in answers for grant in answer.grants), key=lambda grant: -grant.given_at)
    items = [_described(call, grant) for grant in grants if grant.team in reach]
    return shown({"items": items, "more": any(answer.has_more for answer in answers)})


@endpoint("DELETE", "/v1/grants/{id}", PEOPLE)
async def end_grant(call: Call) -> web.Response:
    """End a grant, as whoever gave it, an approver or an operator. What it has already cleared still runs."""
    answers = await _read(call, call.reach, call.id) if len(call.id) <= _MAX_ID else []
    for partition, answer in enumerate(answers):
        for grant in answer.grants:
            if grant.id == call.id and grant.team in call.reach:
                return await _end(call, grant, partition)
    raise Problem(404, _NOT_IN_FORCE)


async def _end(call: Call, grant: Grant, partition: int) -> web.Response:
    if not _can_end(call, grant):
        raise Problem(403, f"a grant is ended by an approver, an operator or whoever gave it ({grant.given_by})")
    ending = EndGrant(grant, call.principal.name, id="grants")
    answer = await call.console.gate.tell(ending, GATE_ANSWERS_WITHIN_SECONDS, partition)
    if answer is None:
        raise Problem(504, "it is stored, but the gate has not answered; sending it again is safe")
    if not answer.grants:
        raise Problem(404, _NOT_IN_FORCE)
    return reply(spelt_out(_described(call, answer.grants[0])) | {"ended_by": call.principal.name})


def _can_end(call: Call, grant: Grant) -> bool:
    return grant.given_by == call.principal.name or grant.team in call.principal.reach("approver", "operator")


async def _read(call: Call, reach: Reach, grant_id: str | None = None) -> list[Reply]:
    """Each partition's answer, in order. Only the lanes know of the latest uses."""
    console = call.console
    teams = None if reach.everywhere else sorted(reach.teams)
    asked = (
        console.gate.tell(ReadGrants(teams, grant_id, id="grants"), GATE_ANSWERS_WITHIN_SECONDS, partition)
        for partition in range(console.cluster.partitions)
    )
    answers = [answer for answer in await asyncio.gather(*asked) if answer]
    if len(answers) < console.cluster.partitions:
        raise Problem(
            504, "the gate has not said which grants are in force, and nothing was changed; try again shortly"
        )
    return answers


def _described(call: Call, grant: Grant) -> Json:
    return {
        **{name: getattr(grant, name) for name in ("id", "team", "agent", "task", "type", "given_by", "action_id")},
        "like": grant.like.words,
        "given_at": iso_time(grant.given_at),
        "expires_at": iso_time(grant.expires_at),
        "uses": grant.uses,
        "used": grant.used,
        "uses_left": grant.uses - grant.used,
        "can_end": _can_end(call, grant),
    }
