"""Proposing, reading and listing."""

import re
import secrets
import time
from dataclasses import replace

from aiohttp import web

from signoff.console.api.params import Page, Waiting
from signoff.console.api.routing import Call, endpoint, reply
from signoff.console.auth.access import AGENTS, AGENTS_AND_PEOPLE
from signoff.console.errors import Problem, problem_of
from signoff.console.quotas import require_quota
from signoff.console.services import GATE_ANSWERS_WITHIN_SECONDS, is_past_memory, outcome_in
from signoff.processors.old_values import as_shown
from signoff.schemas import ids
from signoff.schemas.envelope import UNSETTLED, WITH_PEOPLE, Envelope, Head, Outcome, Status, Wait
from signoff.schemas.proposal import Proposal, parse_proposal
from signoff.schemas.serde.codec import ENVELOPE, OUTCOME
from signoff.schemas.serde.console_records import Cleared
from signoff.schemas.strict_json import Json
from signoff.schemas.teams import EVERYWHERE
from signoff.schemas.trace import PARENT, trace_in

REQUEST_ID = "Signoff-Request-Id"
_VALID_REQUEST_ID = re.compile(r"[A-Za-z0-9_-]{1,128}")


@endpoint("POST", "/v1/actions", AGENTS, takes_proposal=True)
async def propose(call: Call, query: Waiting) -> web.Response:
    """Propose an action. 200 once it is settled or waits for a person or a veto, else 202. Answers the outcome.

    429, with `Retry-After`: it is new, its agent is past a quota, and it was not stored.

    The header `Signoff-Request-Id` names the call: sent again with the same one, a proposal with no key is still one
    action. It is 1 to 128 letters, digits, `_` or `-`. The response has it too, made up if the request had none.
    """
    request_id = call.request.headers.get(REQUEST_ID)
    if request_id is None:
        request_id = secrets.token_hex(16)
    elif not _VALID_REQUEST_ID.fullmatch(request_id):
        raise Problem(422, f"{REQUEST_ID}: should be 1 to 128 letters, digits, _ or -", REQUEST_ID)
    try:
        response = await _propose(call, query.seconds, request_id)
    except Exception as error:
        response = problem_of(error, call.request, _how_to_resend(request_id)).response()
    response.headers[REQUEST_ID] = request_id
    return response


async def _propose(call: Call, wait: float, request_id: str) -> web.Response:
    console, agent, started = call.console, call.principal.name, time.monotonic()
    body = await call.read(limit := console.config.max_proposal_bytes)
    proposal = parse_proposal(body, limit)
    if proposal.content.get("agent", agent) != agent:
        raise Problem(403, f"agent: this key belongs to {agent}, and cannot propose as another agent", "agent")

    snapshot = console.control.snapshot
    if problem := snapshot.loss or snapshot.policy_problem:
        raise Problem(503, f"the gate takes no proposals: {problem}")

    team = console.config.all_teams.of(agent)
    await require_quota(console, agent, team, proposal, request_id)

    trace = trace_in(call.request.headers.items()) if PARENT in call.request.headers else None
    seconds = max(wait, GATE_ANSWERS_WITHIN_SECONDS)
    route = console.config.route_of(proposal.type, team)
    is_permit = bool(route and route.report_within_ms)  # once it is approved, it waits for the agent

    def on_audit(partition: int) -> bool:
        """A caller that will wait for the view anyway needs no reply to say that its action was cleared."""
        return wait > 0 and not is_permit and console.view.is_prompt(partition)

    def at_rest(head: Head) -> bool:
        return _is_answer(head) or (is_permit and head.status is Status.APPROVED)

    async def later(action_id: str, version: int) -> Envelope | None:
        return await console.view.after(action_id, version, at_rest, started + wait - time.monotonic())

    answer = await console.gate.propose(agent, proposal, body, seconds, trace, request_id=request_id, on_audit=on_audit)
    if answer is None:
        console.view.doubt_promptness(console.cluster.partition_for(proposal.routing_key))
        return await _not_yet_classified(call, proposal, request_id)
    if isinstance(answer, Cleared):
        outcome = (await later(answer.id, answer.version) or ENVELOPE.decode(answer.value)).outcome()
    elif (outcome := outcome_in(answer)).waiting_for is Wait.MEMORY and not wait:  # its level is still provisional
        judged = await console.view.after(outcome.id, answer.version, is_past_memory, GATE_ANSWERS_WITHIN_SECONDS)
        outcome = judged.outcome(outcome.replayed) if judged else outcome
    elif at_rest(outcome) or not wait:
        await console.view.expect(outcome.id, answer.version)  # so that the caller's next read finds the action
    elif envelope := await later(outcome.id, answer.version):
        outcome = envelope.outcome(outcome.replayed)
    return outcome_reply(outcome, 200 if _is_answer(outcome) else 202)


@endpoint("GET", "/v1/actions/{id}", AGENTS_AND_PEOPLE)
async def show(call: Call, query: Waiting) -> web.Response:
    """The envelope. `wait` holds the reply until the action, and any undo of it, is settled."""
    wait, started = query.seconds, time.monotonic()
    envelope = await call.console.find(call.id, call.principal, wait)
    if wait:
        seconds_left = wait - (time.monotonic() - started)
        envelope = await call.console.view.until(envelope.id, is_at_rest, seconds_left) or envelope
    return reply(ENVELOPE.as_json(as_shown(envelope)))


@endpoint("GET", "/v1/actions", AGENTS_AND_PEOPLE)
async def search(call: Call, query: Page) -> web.Response:
    """`{items, next}`: envelopes, newest first. An agent gets only its own."""
    if call.principal.is_agent:
        if query.agent not in ([], [call.principal.name]):
            return reply({"items": [], "next": None})
        query.agent, call.reach = [call.principal.name], EVERYWHERE
    items, cursor = await page_of(call, query)
    return reply({"items": [ENVELOPE.as_json(as_shown(envelope)) for envelope in items], "next": cursor})


async def page_of(call: Call, page: Page) -> tuple[list[Envelope], str | None]:
    wanted = page.as_filter(call.reach)
    if page.cursor:
        created_at, action_id = page.cursor.split(".")
        wanted = replace(wanted, before=(int(created_at), action_id))
    found = await call.console.view.search(wanted, page.limit + 1)
    items = found[: page.limit]
    return items, f"{items[-1].history[0].at}.{items[-1].id}" if len(found) > page.limit else None


def outcome_reply(outcome: Outcome, status: int = 200) -> web.Response:
    return reply(OUTCOME.as_json(outcome), status)


def is_at_rest(envelope: Envelope) -> bool:
    return not envelope.is_open


def _is_answer(head: Head) -> bool:
    return head.status not in UNSETTLED or head.waiting_for in WITH_PEOPLE


def _how_to_resend(request_id: str) -> str:
    return f"send it again with the header {REQUEST_ID}: {request_id}, so that it cannot run twice"


async def _not_yet_classified(call: Call, proposal: Proposal, request_id: str) -> web.Response:
    """Answers for a stored proposal that the gate has not read yet. Its id is known only if it has a new key."""
    if proposal.idempotency_key is not None:
        partition = call.console.cluster.partition_for(proposal.routing_key)
        action_id = ids.keyed_id(call.principal.name, proposal.idempotency_key, partition)
        if await call.console.view.get(action_id) is None:
            known = {"id": action_id, "agent": call.principal.name, "idempotency_key": proposal.idempotency_key}
            state: Json = {
                "status": Status.PENDING_APPROVAL,
                "reason": "stored; the gate has not read it yet",
                "team": call.console.config.all_teams.of(call.principal.name),
                "replayed": False,
                "edits": [],
            }
            return reply(dict.fromkeys(Outcome.__struct_fields__) | known | state | {"digest": proposal.digest}, 202)
    raise Problem(504, f"the proposal is stored, but the gate has not answered; {_how_to_resend(request_id)}")
