"""What people and agents can do to an action. The console signs the request; the gate judges it."""

import json
from typing import Annotated, Any, Literal

from aiohttp import web
from msgspec.structs import replace
from pydantic import BeforeValidator, Field, StrictBool

from signoff.connectors.base import MAX_RESULT_BYTES
from signoff.console.api.actions import Waiting, is_at_rest, outcome_reply
from signoff.console.api.routing import Call, Endpoint, Input, reply
from signoff.console.errors import Problem
from signoff.processors.executor import redaction
from signoff.processors.findings import mask_secrets
from signoff.processors.findings.masking import masked
from signoff.processors.gate.lifecycle import MAX_REASON, Event
from signoff.processors.old_values import as_shown, secrets_in
from signoff.processors.secret_proposals import decrypted
from signoff.processors.undo_plan import next_attempt
from signoff.schemas import messages
from signoff.schemas.envelope import Envelope, Status
from signoff.schemas.serde.codec import ENVELOPE

UNDO_WAIT_SECONDS = 15

Reason = Annotated[
    str,
    Field(max_length=MAX_REASON),
    BeforeValidator(lambda text: mask_secrets(text) if isinstance(text, str) else text or ""),
]
Digest = Annotated[str, Field(min_length=1, max_length=64, description="The digest of what you saw.")]


class Why(Input):
    reason: Reason = ""


class DecisionBody(Why):
    decision: Literal["approve", "reject"]
    digest: Digest


class Reversal(Why):
    force: Annotated[
        StrictBool,
        Field(description="Undo even if the connector cannot read the record, overwriting any later change."),
    ] = False


class Ending(Why):
    status: Literal["executed", "failed"]
    digest: Digest | None = None


class Resolution(Ending):
    undo_attempt: Annotated[
        Annotated[int, Field(ge=0, le=10**6)] | None,
        Field(description="The undo that you checked; 0 for the call itself."),
    ] = None


class ClaimBody(Input):
    digest: Digest | None = None


class Report(Ending):
    result: Any = None


async def decide(call: Call) -> web.Response:
    """Approve or reject the revision that has this digest. 403: not yours to decide. 409: changed, or too late."""
    call.caller.require_person()
    body, person, envelope = await call.body(DecisionBody), call.caller, await _action(call)
    vote = messages.Vote(body.digest, body.decision, person.name, list(person.roles), body.reason, id=envelope.id)
    return outcome_reply(await call.console.tell(vote))


async def cancel(call: Call) -> web.Response:
    """The agent withdraws its action. 409 once it is approved."""
    call.caller.require_agent()
    envelope = await _action(call)
    return outcome_reply(await call.console.tell(messages.Cancel(call.caller.name, envelope.digest, id=envelope.id)))


async def resolve(call: Call) -> web.Response:
    """An operator says whether a call that is in doubt happened. If an earlier one was in doubt too, give `digest`."""
    call.caller.require_person("operator")
    body, envelope = await call.body(Resolution), await _action(call)
    if body.digest is None and sum(entry.event == Event.IN_DOUBT for entry in envelope.history) > 1:
        raise Problem(409, "digest: an earlier revision was in doubt too; name the one that you checked", "digest")
    undo_attempt = envelope.undo.attempt if envelope.undo else 0
    if body.digest not in (None, envelope.digest) or body.undo_attempt not in (None, undo_attempt):
        raise Problem(409, "this is not the action's latest call; read the action again")
    resolution = messages.Resolve(
        envelope.digest, undo_attempt, body.status, call.caller.name, body.reason, id=envelope.id
    )
    return outcome_reply(await call.console.tell(resolution))


async def undo(call: Call) -> web.Response:
    """Reverse an executed action. 200: undone. 202: under way. 409: it cannot be, needs `force`, or is stale."""
    call.caller.require_person("approver", "operator")
    body, envelope = await call.body(Reversal), await _action(call)
    wait = call.query(Waiting).seconds if "wait" in call.request.query else UNDO_WAIT_SECONDS
    attempt = next_attempt(envelope)
    await call.console.tell(messages.UndoRequest(attempt, call.caller.name, body.reason, body.force, id=envelope.id))

    def has_ended(latest: Envelope) -> bool:
        return latest.undo is not None and latest.undo.attempt >= attempt and is_at_rest(latest)

    envelope = await call.console.view.until(envelope.id, has_ended, wait) or envelope
    if envelope.undo and has_ended(envelope) and envelope.status is not Status.UNDONE:
        raise Problem(409, f"not undone ({envelope.undo.status}): {envelope.undo.reason}")
    return outcome_reply(envelope.outcome(), 200 if envelope.status is Status.UNDONE else 202)


async def retry(call: Call) -> web.Response:
    """Propose a failed or expired action again, as a new revision that is classified afresh."""
    if not call.caller.is_agent:
        call.caller.require_person("approver", "operator")
    envelope = with_true_proposal(call, await _action(call))  # or else the gate would propose its masks
    return outcome_reply(await call.console.tell(messages.Retry(envelope.digest, call.caller.name, id=envelope.id)))


async def claim(call: Call) -> web.Response:
    """Take a permit. One caller gets 200 and the envelope, and runs its `proposal`; any other gets 409. 423: halted."""
    call.caller.require_agent()
    body, envelope = await call.body(ClaimBody), with_true_proposal(call, await _action(call))
    outcome = await call.console.tell(
        messages.PermitClaim(call.caller.name, body.digest or envelope.digest, id=envelope.id)
    )
    latest = await call.console.view.get(envelope.id) or envelope
    claimed = with_true_proposal(call, latest) if latest.digest == outcome.digest else envelope
    return reply(ENVELOPE.as_json(replace(as_shown(claimed), proposal=claimed.proposal)))


async def report(call: Call) -> web.Response:
    """Report how a claimed permit ended."""
    call.caller.require_agent()
    body, envelope = await call.body(Report), await _action(call)
    secrets: list[str] = []
    if envelope.encrypted_proposal:  # the tool may quote them
        content = json.loads(decrypted(envelope, call.console.cluster.cipher).proposal)
        secrets += secrets_in(content, masked(content))
    result = None if body.result is None else redaction.storable(body.result, secrets, MAX_RESULT_BYTES)
    reason = redaction.scrubbed(body.reason, secrets)
    message = messages.PermitResult(
        call.caller.name, body.digest or envelope.digest, body.status, result, reason, id=envelope.id
    )
    return outcome_reply(await call.console.tell(message))


def with_true_proposal(call: Call, envelope: Envelope) -> Envelope:
    true = decrypted(envelope, call.console.cluster.cipher)
    if true.encrypted_proposal:
        raise Problem(409, "the action's secret is encrypted under a key that is not in signing_key; propose it again")
    return true


async def _action(call: Call) -> Envelope:
    return await call.console.find(call.request.match_info["id"], call.caller)


ENDPOINTS = [
    Endpoint("POST", "/v1/actions/{id}/decision", decide, body=DecisionBody),
    Endpoint("POST", "/v1/actions/{id}/cancel", cancel),
    Endpoint("POST", "/v1/actions/{id}/resolve", resolve, body=Resolution),
    Endpoint("POST", "/v1/actions/{id}/undo", undo, Waiting, Reversal),
    Endpoint("POST", "/v1/actions/{id}/retry", retry),
    Endpoint("POST", "/v1/actions/{id}/claim", claim, body=ClaimBody),
    Endpoint("POST", "/v1/actions/{id}/result", report, body=Report),
]
