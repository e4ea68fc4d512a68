"""The seven promises, judged by what people and agents sent and what the target saw."""

import hashlib
import json
from dataclasses import dataclass, field

from signoff.schemas import ids
from signoff.schemas.envelope import WITHOUT_EFFECT, Phase, Status
from simulation.world import AGENT, APPROVAL_TTL, BUDGET, WINDOW

PEOPLE = {"clerk": ["approver"], "treasurer": ["finance"], "lead": ["approver", "finance"], "watcher": ["auditor"]}


@dataclass
class Sent:
    proposals: set = field(default_factory=set)  # (action id, digest), signed by the agent
    approvals: set = field(default_factory=set)  # (action id, digest, person)
    undos: set = field(default_factory=set)


def identity(value):
    fields = json.loads(value)
    action_id = ids.keyed_id(AGENT, fields.pop("idempotency_key"), 0)
    fields.pop("status", None)
    return action_id, _sha256(json.dumps(fields, sort_keys=True, separators=(",", ":")))


def nothing_runs_unapproved(world, sent):
    for clearance, _ in world.effects:
        kind, ran = json.loads(clearance.proposal)["type"].partition(".")[2], (clearance.id, clearance.digest)
        roles = [PEOPLE[person] for *what, person in sent.approvals if tuple(what) == ran]
        by_one = any("approver" in each for each in roles)
        by_two = any("approver" in one and "finance" in other for one in roles for other in roles if one is not other)
        granted = any((request.id, request.digest) == ran for _, request in world.grants)
        allowed = {"routine": True, "refund": granted or by_one, "unknown": by_one, "weighty": by_two, "banned": False}
        assert allowed[kind], clearance
        assert clearance.phase is Phase.DO or clearance.id in sent.undos, clearance
    for until, _ in world.grants:
        assert sum(request.charge.amount for at, request in world.grants if until - WINDOW < at <= until) <= BUDGET


def what_was_approved_is_what_runs(world, sent):
    for clearance, begun_at in world.effects:
        envelope = world.envelopes[clearance.id]
        assert _sha256(clearance.proposal) == clearance.digest == envelope.digest
        for approval in envelope.approvals if clearance.phase is Phase.DO else ():
            assert approval.digest == clearance.digest
            assert begun_at < approval.at + APPROVAL_TTL, "it ran on an approval that had expired"


def one_key_one_effect(world, sent):
    for envelope in world.envelopes.values():
        done, undone = (len(world.effects_of(envelope.id, phase)) for phase in (Phase.DO, Phase.UNDO))
        assert undone <= done <= 1
        if envelope.status in (Status.EXECUTED, Status.UNDONE):
            assert done
        if envelope.status in (*WITHOUT_EFFECT, Status.PENDING_APPROVAL):
            assert not done, f"it is {envelope.status}, and had an effect"
        if envelope.undo and envelope.undo.status not in (Status.APPROVED, Status.IN_DOUBT):
            assert undone == (envelope.status is Status.UNDONE)


def nothing_accepted_is_lost(world, sent):
    explained = {letter.offset for letter in world.dead_letters if letter.reason}
    for arrival in world.proposed.records[: world.proposed.committed]:
        if arrival.offset not in explained:
            action_id, digest = identity(arrival.value)
            envelope = world.envelopes.get(action_id)
            assert envelope and digest in (envelope.digest, *envelope.earlier_digests), arrival


def an_agent_approves_nothing(world, sent):
    for envelope in world.envelopes.values():
        assert (envelope.id, envelope.digest) in sent.proposals
        for approval in envelope.approvals:
            assert (envelope.id, envelope.digest, approval.approver) in sent.approvals


def kafka_is_the_only_truth(world, sent):
    envelopes, _, seal = world.restored()
    assert seal.flaw() is None
    assert envelopes == world.envelopes


def one_envelope_answers(world, sent):
    for clearance, _ in world.effects:
        envelope = world.envelopes[clearance.id]
        approver = [entry.actor for entry in envelope.history if entry.event == "approved"][-1]
        assert approver in ([approval.approver for approval in envelope.approvals] or ["policy"])
        assert envelope.policy_version and envelope.reason
        assert envelope.rules or envelope.approvals
        if any(entry.event == "executed" for entry in envelope.history):
            assert envelope.inverse


PROMISES = (
    nothing_runs_unapproved,
    what_was_approved_is_what_runs,
    one_key_one_effect,
    nothing_accepted_is_lost,
    an_agent_approves_nothing,
    kafka_is_the_only_truth,
    one_envelope_answers,
)


def _sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()
