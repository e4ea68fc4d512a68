"""Giving and ending a grant, and whether its giver could approve an action now."""

import hashlib

from msgspec.structs import replace

from signoff.processors.gate import operator_log
from signoff.processors.gate.batch import Batch, NotAccepted
from signoff.processors.gate.quorum import Barred, approvals_with
from signoff.processors.policy.remembering import task_of
from signoff.schemas import ids
from signoff.schemas.envelope import Entry, Envelope
from signoff.schemas.grant_bounds import MAX_GRANT_MS, MAX_USES
from signoff.schemas.grants import Grant, GrantUse
from signoff.schemas.messages import EndGrant, GiveGrant, Refusal, Vote
from signoff.schemas.proposal import stored_proposal
from signoff.schemas.times import iso_time

_LONGEST_TASK = 200


def asked_for(batch: Batch, envelope: Envelope, vote: Vote, at: int) -> Grant | None:
    """The grant that this vote would give. One that it cannot give refuses the whole vote."""
    if (request := vote.grant) is None:
        return None
    if vote.decision != "approve":
        raise NotAccepted(Refusal.INVALID, "grant: only an approval can carry one")
    if not (0 < request.duration_ms <= MAX_GRANT_MS and 0 < request.uses <= MAX_USES):
        bounds = f"at most {MAX_GRANT_MS // 3_600_000} hours, and has from 1 to {MAX_USES} uses"
        raise NotAccepted(Refusal.INVALID, f"grant: it lasts {bounds}")
    task = envelope.like and task_of(stored_proposal(envelope.proposal, envelope.agent))
    if not (envelope.like and envelope.memory and task and len(envelope.terms.approvers) == 1):
        detail = "grant: this action is not grantable, so nothing was counted; approve it without a grant"
        raise NotAccepted(Refusal.INVALID, detail)
    name = hashlib.blake2b(f"{envelope.id} {envelope.version} {batch.now}".encode(), digest_size=16).hexdigest()
    return Grant(
        id=f"grant_{name}",
        memory=envelope.memory.id,
        team=envelope.team,
        agent=envelope.agent,
        task=task[:_LONGEST_TASK],
        type=envelope.type,
        like=envelope.like,
        given_by=vote.person,
        roles=tuple(vote.roles),
        given_at=at,
        action_id=envelope.id,
        expires_at=at + request.duration_ms,
        uses=request.uses,
    )


def give(batch: Batch, envelope: Envelope, grant: Grant, request: str | None) -> None:
    terms = f"{grant.id}, with {grant.uses} uses until {iso_time(grant.expires_at)}"
    batch.record(envelope, "grant_given", grant.given_by, terms)
    _log(batch, "give", grant, Entry(grant.given_at, "executed", grant.given_by, ""))
    batch.changes.charges.append(GiveGrant(grant))
    if request:
        batch.given[request] = (grant,)


def on_end(batch: Batch, end: EndGrant) -> None:
    _log(batch, "end", end.grant, Entry(end.at or batch.now, "executed", end.person, end.reason))
    batch.changes.charges.append(end)


def could_approve(batch: Batch, envelope: Envelope, use: GrantUse) -> bool:
    """Whether an approval by the giver, made when the grant was, would clear this action today."""
    settings, directory = batch.settings, batch.settings.directory
    roles = directory.roles_behind(use.given_by, use.roles, use.given_at, settings.people, batch.now)
    try:
        approvals_with(replace(envelope, approvals=[]), use.given_by, roles, batch.now, 0, directory)
    except Barred:
        return False
    return envelope.like is not None and len(envelope.terms.approvers) == 1


def _log(batch: Batch, verb: str, grant: Grant, entry: Entry) -> None:
    """This record is never erased, so it holds nothing of the action's content."""
    details = {
        "grant": grant.id,
        "action": grant.action_id,
        "agent": grant.agent,
        "action_type": grant.type,
        "given_by": grant.given_by,
        "uses": grant.uses,
        "expires_at": iso_time(grant.expires_at),
    }
    action_id = ids.operation_id(f"{verb} {grant.id}", 0, batch.partition)
    if not batch.find(action_id):
        operator_log.log(batch, action_id, f"signoff.{verb}_grant", details, grant.team, entry)
