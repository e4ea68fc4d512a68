"""Endpoints for many actions at once. The gate still judges each by itself."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Annotated

from aiohttp import web
from pydantic import Field, field_validator

from signoff.console.api.actions import Filters, Waiting, is_at_rest
from signoff.console.api.decisions import Digest, Reversal, Why
from signoff.console.api.routing import Call, Endpoint, Input, reply
from signoff.console.errors import Problem
from signoff.console.producer import KafkaAway
from signoff.console.services import GATE_ANSWERS_WITHIN_SECONDS, Console, outcome_in
from signoff.processors import undo_plan
from signoff.processors.secret_proposals import for_connector
from signoff.processors.undo_plan import Outlook, Step
from signoff.schemas.envelope import Envelope, Outcome, Status
from signoff.schemas.messages import Message, UndoCheck, UndoRequest, Vote
from signoff.schemas.strict_json import Json
from signoff.streams.clock import now_ms

MAX_PREVIEWED = 20_000
MAX_ITEMS = 1000
_CHECKS_AT_ONCE = 500


class Previewing(Waiting):
    wait: Annotated[float, Field(ge=0, allow_inf_nan=False, description="Seconds to spend on reading targets.")] = 30


class Selection(Filters):
    id: str | None = None

    @field_validator("since", "until", mode="before")
    @classmethod
    def _as_in_a_query(cls, value: object) -> str | None:
        return None if value is None else str(value)


class Named(Input):
    id: Annotated[str, Field(pattern=r"^act_[0-9a-f]{32}_[0-9]{1,5}$")]


class UndoItem(Named):
    attempt: Annotated[int, Field(ge=1, le=10**6, description="As the preview gave it, so that a repeat only waits.")]


class RejectItem(Named):
    digest: Digest


class Undoing(Reversal):
    items: Annotated[list[UndoItem], Field(max_length=MAX_ITEMS)]


class Rejecting(Why):
    items: Annotated[list[RejectItem], Field(max_length=MAX_ITEMS)]


async def preview_undo(call: Call) -> web.Response:
    """`{items}`: each executed action that matches, and whether it can be undone. Reads targets, and writes nothing."""
    call.caller.require_person("approver", "operator")
    console, selection = call.console, await call.body(Selection)
    give_up_at = time.monotonic() + call.query(Previewing).seconds
    found = await _selected(call, selection)

    # An interrupted run may have left undos under way, and they change what the targets hold.
    settle_by = time.monotonic() + (give_up_at - time.monotonic()) / 2
    for index, envelope in enumerate(found):
        if envelope.undo and envelope.is_open:
            found[index] = await console.view.until(envelope.id, is_at_rest, settle_by - time.monotonic()) or envelope
    steps = await asyncio.to_thread(undo_plan.plan, [each for each in found if each.status is not Status.UNDONE])
    queues: dict[str | None, list[Step]] = {}
    for step in steps:
        queues.setdefault(step.envelope.connector, []).append(step)
    shared = [(iter(queue), min(len(queue), _CHECKS_AT_ONCE)) for queue in queues.values()]
    await asyncio.gather(*(_check_each(console, queue, give_up_at) for queue, count in shared for _ in range(count)))
    undo_plan.spread_conflicts(steps)
    return reply({"items": [_described(step) for step in steps]})


async def undo_many(call: Call) -> web.Response:
    """Undo these side by side; send an item only once its `after` are undone. `{items}`: `{id, status, reason}`."""
    call.caller.require_person("approver", "operator")
    console, body, wait = call.console, await call.body(Undoing), call.query(Waiting).seconds

    async def undo(item: UndoItem) -> Json:
        def has_ended(envelope: Envelope) -> bool:
            return _is_requested(envelope, item) and is_at_rest(envelope)

        if not _is_requested(await console.find(item.id, call.caller), item):
            await _tell(console, UndoRequest(item.attempt, call.caller.name, body.reason, body.force, id=item.id))
        envelope = await console.view.until(item.id, has_ended, wait)
        if not (envelope and envelope.undo and has_ended(envelope)):
            return _item(item, "under_way")
        if envelope.status is Status.UNDONE:
            return _item(item, Status.UNDONE)
        return _item(item, envelope.undo.status, envelope.undo.reason)

    return _each(body.items, await asyncio.gather(*map(undo, body.items), return_exceptions=True))


async def reject_many(call: Call) -> web.Response:
    """Reject the revisions that have these digests. `{items}`: `{id, status, reason}`."""
    call.caller.require_person()
    console, person, body = call.console, call.caller, await call.body(Rejecting)

    async def reject(item: RejectItem) -> Json:
        await console.find(item.id, person)
        vote = Vote(item.digest, "reject", person.name, list(person.roles), body.reason, id=item.id)
        outcome = await _tell(console, vote)
        return _item(item, outcome.status, outcome.reason)

    return _each(body.items, await asyncio.gather(*map(reject, body.items), return_exceptions=True))


async def _selected(call: Call, selection: Selection) -> list[Envelope]:
    search = selection.search()
    is_filtered = any(value not in (None, "", [], False) for value in vars(search).values())
    if search.status or bool(selection.id) == is_filtered:
        raise Problem(422, "give either an id, or filters such as agent, label, type and since, but no status")
    if not await call.console.view.catch_up(10):
        raise Problem(503, "the console is still reading the audit topic; try again shortly")
    if selection.id:
        return [await call.console.find(selection.id, call.caller)]
    search.status = [Status.EXECUTED, Status.IN_DOUBT]
    found = await call.console.view.search(search, MAX_PREVIEWED + 1)
    if len(found) > MAX_PREVIEWED:
        raise Problem(422, f"more than {MAX_PREVIEWED} actions match; take the newest first, with `since`")
    return found


async def _check_each(console: Console, steps: Iterator[Step], give_up_at: float) -> None:
    for step in steps:
        if not step.is_tried:
            continue
        envelope, seconds, answer = step.envelope, give_up_at - time.monotonic(), None
        name, config = envelope.connector or "", console.config
        if name not in config.connectors:
            step.outlook, step.reason = Outlook.IRREVERSIBLE, f"the configuration has no connector {name}"
            continue
        if blind := undo_plan.why_blind(envelope, config.route(envelope.type)):
            step.outlook, step.reason = Outlook.BLIND, blind
            continue
        if step.check is None:
            continue
        if seconds > 0:
            attempt, expires_at = undo_plan.next_attempt(envelope), now_ms() + int(1000 * seconds)
            proposal = for_connector(envelope)
            check = UndoCheck(envelope.id, attempt, envelope.agent, name, proposal, step.check, expires_at)
            with suppress(KafkaAway):
                answer = await console.link.ask_executor(check, seconds)
        if answer is None:
            step.outlook, step.reason = Outlook.UNCHECKED, "the target was not read in time; the undo will read it"
        elif answer.refusal:
            step.outlook, step.reason = Outlook.CONFLICT, answer.detail


async def _tell(console: Console, message: Message) -> Outcome:
    """As `Console.tell`, without its wait for the view."""
    answer = await console.link.tell(message, GATE_ANSWERS_WITHIN_SECONDS)
    if answer is None:
        raise Problem(504, "it is stored, but the gate has not answered; sending it again is safe")
    return outcome_in(answer)


def _is_requested(envelope: Envelope, item: UndoItem) -> bool:
    undo = envelope.undo
    return undo is not None and (undo.attempt >= item.attempt or undo.status is Status.EXECUTED)


def _each(items: Sequence[Named], answers: Sequence[Json | BaseException]) -> web.Response:
    """A refusal of one item is its answer. Any other failure is the request's."""
    listed = []
    for item, answer in zip(items, answers, strict=True):
        if isinstance(answer, Problem) and answer.status < 500:
            answer = _item(item, "refused", answer.detail)
        if isinstance(answer, BaseException):
            raise answer
        listed.append(answer)
    return reply({"items": listed})


def _item(item: Named, status: str, reason: str = "") -> Json:
    return {"id": item.id, "status": status, "reason": reason}


def _described(step: Step) -> Json:
    envelope = step.envelope
    return {
        "id": envelope.id,
        "agent": envelope.agent,
        "type": envelope.type,
        "record": step.record,
        "outlook": step.outlook,
        "reason": step.reason,
        "attempt": undo_plan.next_attempt(envelope),
        "after": [later.envelope.id for later in step.after],
    }


ENDPOINTS = [
    Endpoint("POST", "/v1/undo/preview", preview_undo, Previewing, Selection),
    Endpoint("POST", "/v1/undo", undo_many, Waiting, Undoing),
    Endpoint("POST", "/v1/reject", reject_many, body=Rejecting),
]
