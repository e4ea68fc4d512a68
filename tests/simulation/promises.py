"""The seven promises, and those of halts and limits, judged by what people and agents sent and what the target saw."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import replace

from signoff.schemas import ids
from signoff.schemas.envelope import WITHOUT_EFFECT, Phase, Status
from simulation.executor import MINUTE
from simulation.world import AGENT, APPROVAL_TTL, BUDGET, CEILING, CEILING_WINDOW, VETO, WINDOW

EDITED_AMOUNT = 55  # no agent proposes it


@dataclass
class Sent:
    proposals: set = field(default_factory=set)  # (action id, digest), signed by the agent or made by an edit
    approvals: set = field(default_factory=set)  # (action id, digest, person)
    vetoes: set = field(default_factory=set)  # (action id, digest)
    shown_ms: Counter = field(default_factory=Counter)  # by (action id, digest)
    undos: set = field(default_factory=set)
    grants: list = field(default_factory=list)  # (person, what they asked for, the envelope that they approved)
    marked_at: dict = field(default_factory=dict)  # by (action id, digest): when its task had last run a peek


def identity(value):
    fields = json.loads(value)
    action_id = ids.keyed_id(AGENT, fields.pop("idempotency_key"), 0)
    fields.pop("status", None)
    return action_id, _sha256(json.dumps(fields, sort_keys=True, separators=(",", ":")))


def task_in(record):
    return json.loads(record.proposal).get("task", {}).get("id")


def nothing_runs_unapproved(world, sent):
    for clearance, begun_at, snapshot, judged_under in world.effects:
        if clearance.phase is Phase.UNDO:
            assert clearance.id in sent.undos, clearance
            continue
        kind, ran = clearance.type.partition(".")[2], (clearance.id, clearance.digest)
        people = judged_under.people.roles
        roles = [people.get(person, []) for *what, person in sent.approvals if tuple(what) == ran]
        by_one = any("approver" in each for each in roles)
        by_two = any("approver" in one and "finance" in other for one in roles for other in roles if one is not other)
        granted = any(_of(request) == ran and request.purpose == "max" for request, *_ in world.grants)
        unopposed = sent.shown_ms[ran] >= VETO and ran not in sent.vetoes
        is_marked = begun_at - sent.marked_at.get(ran, 0) < 20 * 60 * MINUTE  # a task remembers for longer
        allowed = {
            "peek": True,
            "tell": by_one or not is_marked,
            "chore": by_one or (granted and not is_marked and _a_grant_covers(world, sent, clearance, judged_under)),
            "routine": by_one or _is_lax(judged_under),
            "refund": by_one or granted,
            "delayed": (by_one or unopposed) and _is_lax(snapshot),
            "unknown": by_one,
            "weighty": by_two,
            "banned": False,
        }
        assert allowed[kind], clearance
        assert by_one or json.loads(clearance.proposal)["args"]["amount"] != EDITED_AMOUNT, clearance
    _assert_within(world, "max", WINDOW, lambda _: BUDGET)
    for grant_id, count in Counter(answer.use.id for answer, _ in world.uses).items():
        assert count <= world.given[grant_id].uses, world.given[grant_id]


def _a_grant_covers(world, sent, clearance, judged_under):
    """By what its giver sent, and by the people and the policy of when the action started."""
    return _is_lax(judged_under) and any(
        (answer.use.given_by, answer.use.action_id, answer.use.uses) == (person, approved.id, request.uses)
        and "approver" in judged_under.people.roles.get(person, ())
        and used_at < answer.use.given_at + request.duration_ms
        and (approved.type, task_in(approved)) == (clearance.type, task_in(clearance))
        and _amount_in(clearance) <= _amount_in(approved)
        for answer, used_at in world.uses
        if _of(answer) == _of(clearance)
        for person, request, approved in sent.grants
    )


def _amount_in(record):
    return json.loads(record.proposal)["args"]["amount"]


def what_was_approved_is_what_runs(world, sent):
    for (clearance, begun_at, *_), envelope in _with_envelopes(world):
        assert _sha256(clearance.proposal) == clearance.digest == envelope.digest
        for approval in envelope.approvals if clearance.phase is Phase.DO else ():
            assert approval.digest == clearance.digest
            assert begun_at < approval.at + APPROVAL_TTL, "it ran on an approval that had expired"


def one_key_one_effect(world, sent):
    for action_id in world.envelopes.keys() | world.forgotten:
        done, undone = (world.effects_of(action_id, phase) for phase in (Phase.DO, Phase.UNDO))
        if action_id in world.forgotten:  # only the ledger still knows it, and a permit has no entry there
            assert sum(effect.clearance.connector != "own" for effect in done) <= 1 and len(undone) <= 1
            continue
        envelope, done, undone = world.envelopes[action_id], len(done), len(undone)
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
            assert envelope or action_id in world.forgotten, arrival
            assert action_id in world.forgotten or digest in (envelope.digest, *envelope.earlier_digests), arrival


def an_agent_approves_nothing(world, sent):
    for envelope in world.envelopes.values():
        assert (envelope.id, envelope.digest) in sent.proposals
        for approval in envelope.approvals:
            assert (envelope.id, envelope.digest, approval.approver) in sent.approvals


def kafka_is_the_only_truth(world, sent):
    envelopes, _, seal = world.restored()
    assert seal.flaw() is None
    assert envelopes.keys() == world.envelopes.keys()
    for held in world.envelopes.values():  # judging an action again is not written down if it changes nothing else
        versions = {"settings_version": held.settings_version, "policy_version": held.policy_version}
        assert replace(envelopes[held.id], **versions) == held


def one_envelope_answers(world, sent):
    for _, envelope in _with_envelopes(world):
        cleared = [entry for entry in envelope.history if entry.event in ("approved", "veto_elapsed")][-1]
        by_nobody = "gate" if cleared.event == "veto_elapsed" else "policy"
        if envelope.grant:
            by_nobody = f"grant:{envelope.grant.given_by}"
        assert cleared.actor in ([approval.approver for approval in envelope.approvals] or [by_nobody])
        assert envelope.policy_version and envelope.reason
        assert envelope.rules or envelope.approvals
        is_whole = envelope.connector != "own" and not world.snapshot.damaged_at("executions", 0)
        if is_whole and any(entry.event == "executed" for entry in envelope.history):
            assert envelope.inverse


def a_halt_starts_no_call(world, sent):
    for clearance, _, snapshot, _ in world.effects:
        for halt in snapshot.halts if clearance.phase is Phase.DO else ():
            if halt.scope.name in ("", clearance.connector):
                assert not halt.active, clearance
                assert not halt.rejection or halt.rejection.at < clearance.cleared_at, clearance


def a_ceiling_is_never_passed(world, sent):
    """Each call began while the ceiling in force counted it, and no window holds more than that ceiling."""
    for clearance, begun_at, _, judged_under in world.effects:
        if clearance.phase is Phase.DO and clearance.type.endswith(("refund", "weighty", "own.delayed")):
            assert any(
                _of(request) == _of(clearance)
                and request.purpose == "ceiling"
                and share.amount == json.loads(clearance.proposal)["args"]["amount"]
                and share.max <= CEILING[judged_under.settings["policy"].name]
                and begun_at <= share.at + CEILING_WINDOW * 1.01
                and share not in world.returns
                for request, share, _ in world.grants
            ), clearance
    _assert_within(world, "ceiling", CEILING_WINDOW, lambda share: share.max)


def no_share_comes_back_twice_or_after_an_effect(world, sent):
    granted = Counter(share for _, share, _ in world.grants)
    assert Counter(world.returns) <= granted
    for effect in world.effects:
        clearance, by_people = effect.clearance, {(action_id, digest) for action_id, digest, _ in sent.approvals}
        for purpose in ("ceiling",) if _of(clearance) in by_people else ("ceiling", "max"):
            shares = {
                share for asked, share, _ in world.grants if (_of(asked), asked.purpose) == (_of(clearance), purpose)
            }
            assert not shares or shares - set(world.returns), clearance


def _assert_within(world, purpose, window, most):
    """What was granted since the last reset, and has not come back, never adds up to more in one window."""
    grants = [(share, resets) for request, share, resets in world.grants if request.purpose == purpose]
    for number, (last, epoch) in enumerate(grants, 1):
        earlier = [share for share, resets in grants[:number] if resets == epoch and share.at > last.at - window]
        assert sum(share.amount for share in earlier if share not in world.returns) <= most(last), last


def _of(record):
    return record.id, record.digest


PROMISES = (
    nothing_runs_unapproved,
    what_was_approved_is_what_runs,
    one_key_one_effect,
    nothing_accepted_is_lost,
    an_agent_approves_nothing,
    kafka_is_the_only_truth,
    one_envelope_answers,
    a_halt_starts_no_call,
    a_ceiling_is_never_passed,
    no_share_comes_back_twice_or_after_an_effect,
)


def _with_envelopes(world):
    kept = (effect for effect in world.effects if effect.clearance.id not in world.forgotten)
    return [(effect, world.envelopes[effect.clearance.id]) for effect in kept]


def _is_lax(snapshot):
    return snapshot.settings["policy"].name == "lax"


def _sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()
