"""What can happen next. Each event draws among what is possible just then, so that few steps are wasted."""

import json

from msgspec.structs import replace

from signoff.processors.executor import ledger
from signoff.processors.executor.ledger import Move
from signoff.processors.gate.admission import Arrival
from signoff.schemas import control_records as control
from signoff.schemas.control_records import People, Rejection, Scope
from signoff.schemas.envelope import Phase
from signoff.schemas.grants import GrantRequest
from signoff.schemas.messages import (
    Amend,
    Cancel,
    EndGrant,
    Note,
    PermitClaim,
    PermitResult,
    Resolve,
    Retry,
    Shown,
    UndoRequest,
    Vote,
)
from signoff.schemas.serde.codec import ENVELOPE
from signoff.schemas.signing import AGENT_SIGNATURE, Signer, sign_proposal
from simulation.executor import MINUTE, MOST_SKEW, TROUBLES
from simulation.promises import EDITED_AMOUNT, identity, task_in
from simulation.world import AGENT, AGENT_KEY, PEOPLE, POLICIES, Topic

KINDS = ("routine", "routine", "refund", "refund", "weighty", "weighty", "delayed", "delayed", "unknown", "banned")
CONNECTORS = ("careful", "careful", "plain", "plain", "own")
_AS_THE_AGENT = Signer([AGENT_KEY], "simulation", "decisions", 0)
EVENTS = []


def event(function):
    EVENTS.append(function)
    return function


def some_actions_are_waiting(world, sent, draw):
    for key in range(6):
        _send(world, sent, _proposal(draw, key))
    world.run_gate(6, 0, 0)


@event
def workers_catch_up(world, sent, draw):
    world.run_until_idle()


@event
def workers_make_headway(world, sent, draw):
    """What a lane does not get to is delayed."""
    for _ in range(draw.randint(1, 6)):
        world.run_gate(*(draw.choice([0, 1, 9]) for _ in range(3)), crashes=draw.random() < 0.1)
        world.run_limits()
        world.executor.take_clearances(draw.randint(1, 2))
        for key in list(world.executor.runs):
            if draw.random() < 0.8:
                world.executor.advance(key, draw.choice(TROUBLES) if draw.random() < 0.25 else None)


@event
def agent_proposes(world, sent, draw):
    _send(world, sent, _proposal(draw, draw.randrange(14)) | {"status": "approved"}, signed=draw.random() < 0.75)


@event
def agent_revises_or_gives_up(world, sent, draw):
    for envelope in _pick(
        world, draw, lambda each: each.waiting_for or each.status in ("failed", "expired", "rejected")
    ):
        if draw.random() < 0.6:
            fields = _proposal(draw, envelope.idempotency_key or "0") | {"revises": envelope.digest}
            _send(world, sent, fields | ({"type": envelope.type} if draw.random() < 0.7 else {}))
        elif envelope.waiting_for:
            world.decide(Cancel(AGENT, envelope.digest, id=envelope.id))
        else:
            sent.proposals.add(_revision(envelope, {}))
            world.decide(Retry(envelope.digest, AGENT, id=envelope.id))


@event
def agent_uses_permits(world, sent, draw):
    for envelope in _pick(world, draw, lambda each: each.connector == "own" and each.is_open, 2):
        has_run = any(effect.clearance.digest == envelope.digest for effect in world.effects_of(envelope.id))
        if has_run and draw.random() < 0.5:
            world.decide(PermitResult(AGENT, envelope.digest, "executed", None, "", id=envelope.id))
        else:
            world.awaited.add(request := str(draw.random()))
            world.decide(PermitClaim(AGENT, envelope.digest, id=envelope.id, request=request))


@event
def people_vote(world, sent, draw):
    for envelope in _pick(world, draw, lambda each: each.waiting_for, 3):
        person, digest = draw.choice(list(PEOPLE)), draw.choice([envelope.digest, *envelope.earlier_digests[-1:]])
        vote = Vote(digest, draw.choice(["approve"] * 7 + ["reject"]), person, PEOPLE[person], "", id=envelope.id)
        if draw.random() < 0.1:
            world.decide(vote, _AS_THE_AGENT)
            continue
        if vote.decision == "approve":
            sent.approvals.add((envelope.id, digest, person))
        world.decide(vote)


@event
def agent_works_on_a_task(world, sent, draw):
    task = draw.choice(["one", "one", "another"])
    peeks = [
        effect.begun_at
        for effect in world.effects
        if effect.clearance.type.endswith("peek") and task_in(effect.clearance) == task
    ]
    for _ in range(draw.randint(1, 4)):
        kind = draw.choice(["chore"] * 8 + ["tell", "tell", "peek"])
        action_type = f"{'own' if draw.random() < 0.15 else 'plain'}.{kind}"
        fields = _proposal(draw, f"task {draw.random()}") | {"type": action_type, "task": {"id": task}}
        _send(world, sent, fields := fields | {"args": {"amount": draw.choice([10, 10, 30])}})
        if peeks:
            sent.marked_at[identity(json.dumps(fields))] = max(peeks)


@event
def person_gives_or_ends_a_grant(world, sent, draw):
    if world.given and draw.random() < 0.2:
        world.decide(EndGrant(draw.choice(list(world.given.values())), "lead", id="grants"))
    for envelope in _pick(world, draw, lambda each: each.like and each.waiting_for == "human"):
        person, request = draw.choice(list(PEOPLE)), GrantRequest(draw.choice([20, 120]) * MINUTE, draw.choice([1, 9]))
        sent.approvals.add((envelope.id, envelope.digest, person))
        sent.grants.append((person, request, envelope))
        world.decide(Vote(envelope.digest, "approve", person, PEOPLE[person], "", request, id=envelope.id))


@event
def person_edits(world, sent, draw):
    for envelope in _pick(world, draw, lambda each: each.waiting_for):
        person, changes = draw.choice(list(PEOPLE)), {"args": {"amount": EDITED_AMOUNT}}
        sent.proposals.add(edited := _revision(envelope, changes))
        sent.approvals.add((*edited, person))
        world.decide(Amend(envelope.digest, json.dumps(changes), person, PEOPLE[person], "", id=envelope.id))


@event
def console_shows_veto_windows(world, sent, draw):
    """Somebody may veto in the last moment."""
    since = world.now
    world.pass_time(draw.choice([10, 20, 30]) * MINUTE)
    for envelope in world.envelopes.values():
        if envelope.waiting_for == "veto":
            sent.shown_ms[envelope.id, envelope.digest] += world.now - since
            world.decide(Shown(envelope.digest, since, world.now, id=envelope.id))
            if draw.random() < 0.3:
                sent.vetoes.add((envelope.id, envelope.digest))
                world.decide(Vote(envelope.digest, "reject", "lead", PEOPLE["lead"], "", id=envelope.id))


@event
def person_undoes_or_resolves(world, sent, draw):
    for envelope in _pick(world, draw, lambda each: each.status in ("executed", "in_doubt")):
        attempt = envelope.undo.attempt if envelope.undo else 0
        if not envelope.is_in_doubt:
            sent.undos.add(envelope.id)
            world.decide(UndoRequest(attempt + 1, "clerk", "", force=True, id=envelope.id))
        elif all(
            run.attempt.clearance.id != envelope.id for run in world.executor.frozen
        ):  # the target shows the truth
            status = "executed" if world.effects_of(envelope.id, Phase.UNDO if attempt else Phase.DO) else "failed"
            world.decide(Resolve(envelope.digest, attempt, status, "lead", "", id=envelope.id))


@event
def operator_halts_or_resumes(world, sent, draw):
    if halted := [halt.scope for halt in world.snapshot.halts if halt.active]:
        rejection = Rejection(world.now, "lead", "no") if draw.random() < 0.3 else None
        world.halt(draw.choice(halted), active=False, rejection=rejection)
    else:
        world.halt(draw.choice([Scope(), Scope("connector", draw.choice(CONNECTORS))]), active=True)


@event
def operator_resets_a_limit(world, sent, draw):
    world.reset(draw.choice(["refunds", "all"]))


@event
def policy_changes(world, sent, draw):
    world.publish_policy(draw.choice(list(POLICIES)))


@event
def people_are_removed_or_return(world, sent, draw):
    roles = {person: held for person, held in PEOPLE.items() if draw.random() < 0.6}
    demoted_at = world.snapshot.people.demotions_to(roles, world.now)
    world.publish(control.PEOPLE, People, roles=roles, provider_roles=[], demoted_at=demoted_at)


@event
def executor_is_replaced(world, sent, draw):
    """The one that takes over has a clock of its own."""
    executor = world.executor
    executor.take_clearances(4)
    executor.advance_to(Move.CALL)
    for key in list(executor.runs) if draw.random() < 0.5 else ():
        executor.advance(key)
    executor.restart(only_frozen=draw.random() < 0.5)
    if minutes := draw.choice([0, 5, 30]):
        world.pass_time(minutes * MINUTE)
    world.skew = draw.choice([0, MOST_SKEW, -MOST_SKEW])


@event
def frozen_executors_wake(world, sent, draw):
    world.executor.wake_frozen()


@event
def clocks_jump(world, sent, draw):
    world.pass_time(draw.choice([1, 15, 30, 45, 90]) * MINUTE)
    world.skew = draw.choice([0, MOST_SKEW, -MOST_SKEW])


@event
def records_are_repeated_and_reordered(world, sent, draw):
    for topic in (world.proposed, world.decisions, world.charges, world.approved):
        topic.records += draw.sample(topic.records, min(2, len(topic.records)))
        unread_from = world.executor.position if topic is world.approved else topic.committed
        topic.records[unread_from:] = draw.sample(topic.records[unread_from:], len(topic.records) - unread_from)
    # A mark relies on its place in the partition, which no repeat of a record changes.
    unread = sorted(world.charges.unread, key=lambda each: not isinstance(each, Note))
    world.charges.records[world.charges.committed :] = unread
    world.proposed.records = [replace(each, offset=offset) for offset, each in enumerate(world.proposed.records)]
    world.executions.committed = draw.randint(0, world.executions.committed)


@event
def topics_are_compacted_and_the_gate_loses_its_disk(world, sent, draw):
    world.audit.compact(lambda record: record.id)
    world.executions.compact(ledger.ledger_key)
    world.restart_gate()


@event
def an_old_record_is_copied_back(world, sent, draw):
    """In the worst case no worker has the true one, so the old one stands after the reseal."""
    topic = draw.choice(["audit", "executions"])
    records = list(filter(None, getattr(world, topic).records))
    if world.snapshot.reseal or not records:
        return
    old = draw.choice(records)
    getattr(world, topic).records.append(old)
    if topic == "audit":
        world.replace_audit(list((world.envelopes | {old.id: ENVELOPE.decode(old.value)}).values()))
    world.accept_damage([topic], recovers=False)


@event
def a_topic_is_lost_and_recovered(world, sent, draw):
    """Of the audit log, what waits may come back from `pending-approval`."""
    if world.snapshot.reseal:
        return
    topic = draw.choice(["audit", "executions", "approved", "decisions"])
    if topic == "audit":
        world.replace_audit([each for each in world.envelopes.values() if each.waiting_for and draw.random() < 0.5])
    else:
        setattr(world, topic, Topic())
    world.accept_damage({"audit": ["audit", "executions"], "executions": ["executions"]}.get(topic, []), recovers=True)
    if draw.random() < 0.7:
        world.halt(Scope(), active=False)


@event
def marks_are_lost_and_recovered(world, sent, draw):
    if not world.snapshot.reseal and any(effect.clearance.type.endswith("peek") for effect in world.effects):
        world.memories.clear()
        world.accept_damage([], recovers=True)
        world.halt(Scope(), active=False)


def _pick(world, draw, is_likely, count=1):
    envelopes = list(world.envelopes.values())
    likely = list(filter(is_likely, envelopes))
    return [draw.choice(likely if likely and draw.random() < 0.85 else envelopes) for _ in range(count) if envelopes]


def _revision(envelope, changes):
    """The action id and the digest of the revision that the gate makes with these changes."""
    fields = json.loads(envelope.proposal) | changes | {"idempotency_key": "", "revises": envelope.digest}
    return envelope.id, identity(json.dumps(fields))[1]


def _send(world, sent, fields, signed=True):
    value, records = json.dumps(fields).encode(), world.proposed.records
    signature = sign_proposal(AGENT_KEY if signed else "a guess", value)
    records.append(Arrival("proposed", 0, len(records), world.now, value, ((AGENT_SIGNATURE, signature),)))
    if signed:
        sent.proposals.add(identity(value))


def _proposal(draw, key):
    action_type = f"{draw.choice(CONNECTORS)}.{draw.choice(KINDS)}"
    return {"type": action_type, "agent": AGENT, "idempotency_key": str(key), "args": {"amount": draw.choice([40, 70])}}
