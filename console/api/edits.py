"""The answers beyond yes and no: an edit, and one decision over a list of digests."""

import asyncio
import json
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from aiohttp import web
from pydantic import Field

from signoff.console.api.actions import outcome_reply
from signoff.console.api.decisions import Digest, Why, with_true_proposal
from signoff.console.api.inbox import MAX_IN_ONE_DECISION, current
from signoff.console.api.routing import Call, Endpoint, Input, reply
from signoff.console.errors import Problem
from signoff.console.services import GATE_ANSWERS_WITHIN_SECONDS
from signoff.processors.gate.field_edits import StillMasked, unmasked
from signoff.processors.presentation.card import content_of, is_reversible
from signoff.schemas import messages, strict_json
from signoff.schemas.errors import ProposalTooLarge
from signoff.schemas.strict_json import Json
from signoff.schemas.yaml_loader import did_you_mean


class NewValue(Input):
    to: Any


class Editing(Why):
    """What is not named stays as it is."""

    digest: Digest
    args: dict[str, Any] = {}
    diff: dict[str, NewValue] = {}
    remove: Annotated[list[str], Field(description="Such as `args.bcc` or `diff.Owner`.")] = []
    may_add: Annotated[bool, Field(description="Accept names that the action does not have yet.")] = False


class Listed(Input):
    id: str
    digest: Digest


class Decisions(Why):
    decision: Literal["approve", "reject"]
    items: Annotated[list[Listed], Field(min_length=1, max_length=MAX_IN_ONE_DECISION)]


async def edit(call: Call) -> web.Response:
    """Change some values, and approve the result. It is a new revision, classified again; earlier votes are void."""
    call.caller.require_person()
    body, person = await call.body(Editing), call.caller
    envelope = await call.console.find(call.request.match_info["id"], person)
    if body.digest not in (envelope.digest, *envelope.earlier_digests):  # we must not build on another revision
        raise Problem(409, "this is not the action's digest, so read it again", "digest")
    envelope = with_true_proposal(call, envelope)
    shown, true = content_of(envelope), json.loads(envelope.proposal)
    try:
        changes = strict_json.canonical(unmasked(_edited(shown, body), shown, true))
    except StillMasked as error:
        raise Problem(422, str(error)) from None
    if len(changes) > (limit := call.console.config.max_proposal_bytes):
        raise ProposalTooLarge(limit)
    amend = messages.Amend(body.digest, changes.decode(), person.name, list(person.roles), body.reason, id=envelope.id)
    return outcome_reply(await call.console.tell(amend))


async def decide_many(call: Call) -> web.Response:
    """One decision over exactly these digests. Each of `items` says whether it `counted`, and if not, why."""
    console, body, person = await current(call), await call.body(Decisions), call.caller
    digests = {item.id: item.digest for item in body.items}
    waiting = {action_id: console.queue.waiting.get(action_id) for action_id in digests}
    for envelope in filter(None, waiting.values()):
        if body.decision == "approve" and not is_reversible(envelope):
            raise Problem(422, f"{envelope.id} is irreversible, so approve it on its own; nothing was decided", "items")

    async def vote(action_id: str) -> Json:
        envelope, detail = waiting[action_id], "it no longer waits for a person"
        if envelope and envelope.digest != digests[action_id]:
            detail = "it has changed, so read it again"
        elif envelope:
            cast = messages.Vote(
                envelope.digest, body.decision, person.name, list(person.roles), body.reason, id=action_id
            )
            answer = await console.link.tell(cast, GATE_ANSWERS_WITHIN_SECONDS)
            if answer and answer.outcome:
                return {"id": action_id, "counted": True, "status": answer.outcome.status}
            detail = answer.detail if answer else "it is stored, but the gate has not answered"
        return {"id": action_id, "counted": False, "detail": detail}

    return reply({"items": await asyncio.gather(*map(vote, digests))})


def _require_known(content: Json, part: str, names: Iterable[str]) -> None:
    known = content.get(part, {})
    for name in names:
        if name not in known:
            detail = f"the action has no {part}.{name}, so nothing was changed. {did_you_mean(name, known)}"
            raise Problem(422, detail.strip(), part)


def _edited(content: Json, body: Editing) -> Json:
    if not body.may_add:  # a misspelt name would approve the value that it was meant to replace
        _require_known(content, "args", body.args)
        _require_known(content, "diff", body.diff)
    parts = {"args": content.get("args", {}) | body.args, "diff": dict(content.get("diff", {}))}
    for name, value in body.diff.items():
        parts["diff"][name] = parts["diff"].get(name, {}) | {"to": value.to}
    for path in body.remove:
        part, _, name = path.partition(".")
        if name not in parts.get(part, ()):
            raise Problem(422, f"remove: the action has no {path}", "remove")
        del parts[part][name]
    return {part: values for part, values in parts.items() if values or part in content}


ENDPOINTS = [
    Endpoint("POST", "/v1/actions/{id}/edit", edit, body=Editing),
    Endpoint("POST", "/v1/queue/decision", decide_many, body=Decisions),
]
