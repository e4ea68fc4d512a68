"""A policy that people must approve before it is put in force.

It is an action like any other in the inbox and the audit log. But no policy judges it and no connector runs it, and it
takes only the events that are listed here. All of them are on partition 0, whose gate puts them in force one at a time.
"""

import json
from collections.abc import Callable
from itertools import count
from typing import Any

from msgspec import Struct

from signoff.processors.gate.batch import Batch, NotAccepted
from signoff.processors.gate.deadlines import Changed, Due
from signoff.processors.gate.lifecycle import GATE, Event
from signoff.processors.gate.quorum import still_valid
from signoff.schemas import ids
from signoff.schemas.control_records import PUBLICATIONS
from signoff.schemas.envelope import UNSETTLED, Envelope, Status, Wait
from signoff.schemas.messages import Erase, Notify, Publish, Refusal, Vote
from signoff.schemas.proposal import digest_of
from signoff.schemas.strict_json import canonical
from signoff.schemas.verdict import Level, Risk

TYPE = "signoff.change_policy"
_REASON = "The company requires approval for each change of a policy."


class Published(Struct):
    """What came of putting an approved publication in force."""

    id: str
    event: Event
    reason: str


def on_publish(batch: Batch, request: Publish) -> None:
    """A request that is sent again joins the first, while that is unsettled."""
    args = json.loads(request.publication)
    identity = f"{request.person} {args['policy_version']} {args['base']}"
    for generation in count():
        action_id = ids.keyless_id(PUBLICATIONS, identity, generation, batch.partition)
        if (known := batch.find(action_id)) is None:
            break
        if known.status in UNSETTLED:
            batch.answer(request.request, known, replayed=True)
            return
    proposal = canonical({"type": TYPE, "args": args, "task": {"requested_by": request.person}})
    envelope = Envelope(
        id=action_id,
        agent=PUBLICATIONS,
        idempotency_key=None,
        digest=digest_of(proposal),
        status=Status.PENDING_APPROVAL,
        waiting_for=None,
        expires_at=None,
        risk_level=Level.L3,
        reason=_REASON,
        team=request.team,
        verified=True,
        policy_version=batch.settings.policy.version,
        proposal=proposal.decode(),
        type=TYPE,
        risk=Risk(irreversibility=0, reach=1, error_chance=0, score=0),  # a rollback reverses it, though no undo does
        terms=request.terms,
        settings_version=batch.settings.settings_version,
        moved_at=batch.now,
    )
    batch.record(envelope, "proposed", request.person)
    batch.wait(envelope, Wait.HUMAN, request.terms.timeout_ms)
    batch.count_arrival(envelope)
    batch.answer(request.request, envelope)


def on_event(batch: Batch, envelope: Envelope, event: Any, usual: Callable[..., None] | None) -> None:
    """`usual` is what handles this event for an agent's action."""
    if envelope.waiting_for and envelope.settings_version != batch.settings.settings_version:
        _drop_void_approvals(batch, envelope)
    if isinstance(event, Published):
        if envelope.status is Status.APPROVED:
            batch.move(envelope, event.event, GATE, event.reason)
    elif isinstance(event, Erase):
        raise NotAccepted(Refusal.CONFLICT, "what operators did is not erased")
    elif usual and isinstance(event, Vote | Notify | Due | Changed):
        cleared = len(batch.changes.clearances)
        if envelope.waiting_for or not isinstance(event, Due):
            usual(batch, envelope, event)
        del batch.changes.clearances[cleared:]
        if envelope.status is Status.APPROVED:  # also when a gate starts, since it then looks at each open action
            batch.changes.publications.append(envelope)
    else:
        raise NotAccepted(Refusal.CONFLICT, "a change of policy can only be approved or rejected; publish another")


def _drop_void_approvals(batch: Batch, envelope: Envelope) -> None:
    settings, before = batch.settings, envelope.approvals
    envelope.approvals = still_valid(envelope, settings.people, settings.directory, batch.now)
    envelope.settings_version = settings.settings_version
    if void := {each.approver for each in before} - {each.approver for each in envelope.approvals}:
        batch.record(envelope, "judged_again", GATE, f"the approval of {', '.join(sorted(void))} no longer counts")
