"""Showing an approver what is masked."""

import json

from aiohttp import web

from signoff.console.api.decisions import roles_for, with_true_proposal
from signoff.console.api.params import Digest, Why
from signoff.console.api.routing import Call, endpoint, reply
from signoff.console.auth.access import PEOPLE
from signoff.console.errors import Problem
from signoff.processors.presentation.card import spelt_out, unmasked_fields
from signoff.schemas.messages import Reveal


class Revealing(Why):
    digest: Digest | None = None


@endpoint("POST", "/v1/actions/{id}/reveal", PEOPLE)
async def reveal(call: Call, body: Revealing) -> web.Response:
    """`{digest, proposal, fields}`, unmasked, for a person who may approve it. The history records who looked."""
    person, envelope = call.principal, await call.action()
    if body.digest not in (None, envelope.digest):
        raise Problem(409, "this is not the action's digest, so read it again", "digest")
    if not envelope.encrypted_proposal:
        raise Problem(409, "the action keeps no secret, so there is nothing to reveal")
    true = json.loads(with_true_proposal(call, envelope).proposal)
    await call.console.tell(
        Reveal(envelope.digest, person.name, roles_for(call, envelope), body.reason, id=envelope.id)
    )
    fields = spelt_out(unmasked_fields(true, json.loads(envelope.proposal)))
    response = reply({"digest": envelope.digest, "proposal": true, "fields": fields})
    response.headers["Cache-Control"] = "no-store"
    return response
