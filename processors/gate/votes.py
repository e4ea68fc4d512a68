"""A person's approval or rejection: whether it counts, and whether it is the last one needed."""

import json

from signoff.processors.gate import stages
from signoff.processors.gate.batch import Batch, Refused
from signoff.processors.lifecycle import Event
from signoff.processors.quorum import seat_everyone
from signoff.schemas.envelope import WITH_PEOPLE, Approval, Envelope, Status, Wait
from signoff.schemas.messages import Refusal, Vote
from signoff.schemas.strict_json import Json
from signoff.schemas.verdict import Terms


def on_vote(batch: Batch, envelope: Envelope, vote: Vote) -> None:
    stages.expire_if_late(batch, envelope)
    terms = envelope.terms
    try:
        _check(envelope, terms, vote)
        if vote.decision == "approve":
            _approve(batch, envelope, terms, vote)
        else:
            batch.move(envelope, Event.REJECTED, vote.person, vote.reason or f"rejected by {vote.person}")
    except Refused as refused:
        late = envelope.status is not Status.PENDING_APPROVAL
        batch.record_noise(
            envelope, "late_vote" if late else "refused_vote", vote.person, f"{vote.decision}: {refused.detail}"
        )
        raise
    batch.changes.reviews.append(("human", vote.person, vote.decision))


def _check(envelope: Envelope, terms: Terms, vote: Vote) -> None:
    # Saying no is safe, so any approver may; saying yes takes a role that the rule names.
    wanted = {*terms.approvers, "approver"} if vote.decision == "reject" else set(terms.approvers)
    if wanted.isdisjoint(vote.roles):
        who = f"it takes the role {' or '.join(sorted(wanted))}" if wanted else "the policy lets nobody approve it"
        raise Refused(Refusal.NOT_ALLOWED, who)
    if envelope.status is not Status.PENDING_APPROVAL:
        raise Refused(Refusal.CONFLICT, f"too late: the action is already {envelope.status} ({envelope.reason})")
    if vote.digest != envelope.digest:
        raise Refused(Refusal.CONFLICT, "this is not the action's digest: it has changed, so read it again")
    if vote.decision == "approve" and envelope.waiting_for not in WITH_PEOPLE:
        raise Refused(Refusal.CONFLICT, f"the action is not yet with people: it waits for {envelope.waiting_for}")


def _approve(batch: Batch, envelope: Envelope, terms: Terms, vote: Vote) -> None:
    task: Json = json.loads(envelope.proposal).get("task", {})
    standing = [approval for approval in envelope.approvals if approval.expires_at > batch.now]
    roles = {approval.approver: approval.roles for approval in standing}
    if vote.person in roles:
        raise Refused(Refusal.CONFLICT, "you have already approved this; it needs another person")
    roles[vote.person] = [role for role in vote.roles if role in terms.approvers]
    seated = seat_everyone(terms.approvers, roles)
    if seated is None:
        raise Refused(Refusal.NOT_ALLOWED, "your role has already approved this; it needs another role")
    _check_requester(terms, task.get("requested_by") or "", vote.person, list(roles))

    task_id = None if task.get("id") is None else str(task["id"])[:200]
    expires_at = batch.now + batch.setup.approval_ttl_ms
    mine = Approval(vote.person, "", roles[vote.person], task_id, envelope.digest, batch.now, expires_at)
    envelope.approvals = [*standing, mine]
    for approval in envelope.approvals:
        approval.role = seated[approval.approver]
    if len(seated) == len(terms.approvers):
        stages.clear(batch, envelope, Event.APPROVED, vote.person, vote.reason or f"approved by {', '.join(roles)}")
    else:
        batch.record(envelope, "voted", vote.person, vote.reason)
        if envelope.waiting_for is Wait.HUMAN:
            batch.announce(envelope)


def _check_requester(terms: Terms, requester: str, person: str, approvers: list[str]) -> None:
    if terms.requester == "excluded" and person.casefold() == requester.strip().casefold():
        raise Refused(Refusal.NOT_ALLOWED, "you asked for this, so someone else must approve it")
    if terms.requester == "required" and requester not in approvers and len(approvers) == len(terms.approvers):
        raise Refused(Refusal.NOT_ALLOWED, "the person who asked for this (task.requested_by) must approve it")
