"""SIMULATION_SEED and SIMULATION_RUNS explore further."""

import os

import pytest
from msgspec.structs import replace

from signoff.processors import limits as budget
from signoff.processors.audit.seal import Seal
from signoff.processors.budgets import Budgets
from signoff.processors.executor import ledger
from signoff.processors.executor.attempt import Attempt, Failure
from signoff.processors.executor.ledger import Move
from signoff.processors.gate import grants, intake, memory_answers, notes, permits, rejudging, stages, votes
from signoff.processors.gate.batch import Batch
from signoff.processors.gate.shares import Shares
from signoff.processors.task_memory import Memories
from signoff.schemas.envelope import Status
from signoff.schemas.memory import Memory
from signoff.schemas.messages import Recalled, Vote
from signoff.schemas.serde.codec import ENVELOPE
from signoff.schemas.verdict import LimitState
from simulation import events, promises
from simulation.machine import fails, play, sequence, shortened
from simulation.world import PEOPLE, World

SEED, RUNS = int(os.environ.get("SIMULATION_SEED", "0")), int(os.environ.get("SIMULATION_RUNS", "150"))


def test_the_promises_hold_after_every_step():
    for seed in range(SEED, SEED + RUNS):
        if fails(steps := sequence(seed)):
            print(f"To replay: SIMULATION_SEED={seed} SIMULATION_RUNS=1 pytest tests/simulation -k promises_hold")
            print(*((event.__name__, its_seed) for event, its_seed in shortened(steps)), sep="\n")
            play(shortened(steps))


def _vote_for_any_digest(check):
    return lambda batch, envelope, vote: check(batch, envelope, replace(vote, digest=envelope.digest))


def _claims_forgotten(next_move):
    return lambda clearance, entry, *rest: next_move(clearance, entry if entry and entry.status else None, *rest)


def _keys_trusted_for_ever(next_move):
    return lambda clearance, entry, now, ttl, *rest: next_move(clearance, entry, now, ttl * 1000, *rest)


def _expiry_ignored(next_move):
    return lambda clearance, *rest: next_move(replace(clearance, expires_at=2**62), *rest)


def _only_the_last_charge_counts(spend):
    return lambda _, *rest: spend([], *rest)


def _old_leaf_stays(put_in):
    return lambda seal, _, signature: put_in(seal, None, signature)


def _change_is_not_audited(_):
    return lambda batch, envelope, *rest: setattr(envelope, "unlisted_events", envelope.unlisted_events + 1)


def _signature_unchecked(admit):
    return lambda settings, arrival, now: admit(settings, replace(arrival, agent="agent"), now)


def _approvals_dropped(clear):
    def cleared(batch, envelope, *rest):
        clear(batch, envelope, *rest)
        envelope.approvals = []

    return cleared


def _every_clock_is_right(next_move):
    return lambda clearance, entry, now, ttl, *rest: next_move(clearance, entry, now, ttl or 1, *rest)


def _settings_never_change(next_move):
    return lambda *arguments: next_move(*arguments[:6], 0, arguments[7])


def _lost_answer_is_no_call(call_failed):
    unsent = Failure("not_sent", "")
    return lambda attempt, failure, now: call_failed(attempt, unsent if failure.kind == "unanswered" else failure, now)


def _no_check_after_the_claim(claimed):
    return lambda *arguments: claimed(*arguments) and Move.CALL


def _any_showing_fills_the_window(window):
    return lambda _, *rest: window(1, *rest)


def _recovery_unnoticed(gate_settings):
    return lambda world: replace(gate_settings(world), vetoes_lost_at=0)


def _people_pass_the_ceiling(clear):
    def cleared(batch, envelope, *rest):
        envelope.limits = None if envelope.approvals else envelope.limits
        clear(batch, envelope, *rest)

    return cleared


def _a_doubt_counts_as_no_effect(moved):
    def with_doubts_as_failures(shares, envelope, state):
        moved(shares, replace(envelope, status=Status.FAILED) if envelope.is_in_doubt else envelope, state)

    return with_doubts_as_failures


def _repeated_answers_look_late(granted_late):
    return lambda shares, state, share: granted_late(shares, state and LimitState(), share)


def _loss_unnoticed(make):
    def made(memories, *rest):
        make(memories, *rest)
        memories._damaged_at = 0

    return made


def _uses_not_counted(keep):
    return lambda memories, task, held: keep(memories, task, [replace(each, used=0) for each in held])


def _uses_not_charged(use):
    return lambda batch, envelope, state: setattr(envelope, "charges", ()) or use(batch, envelope, state)


def _silence_is_an_empty_memory(_):
    def answered(batch, envelope, state):
        memory_answers.on_recalled(batch, envelope, Recalled(envelope.digest, state.question, Memory(), id=envelope.id))

    return answered


def _returns(value):
    return lambda _: lambda *_: value


UNAPPROVED, AS_APPROVED = promises.nothing_runs_unapproved, promises.what_was_approved_is_what_runs
ONE_EFFECT, HALTED = promises.one_key_one_effect, promises.a_halt_starts_no_call
VOTE, SHOW, CRASH = events.people_vote, events.console_shows_veto_windows, events.executor_is_replaced
HALT, LOSS = events.operator_halts_or_resumes, events.a_topic_is_lost_and_recovered
PROPOSE, PERMIT, REVISE = events.agent_proposes, events.agent_uses_permits, events.agent_revises_or_gives_up
CAPPED, ONCE = promises.a_ceiling_is_never_passed, promises.no_share_comes_back_twice_or_after_an_effect
REPEAT = events.records_are_repeated_and_reordered
WORK, GRANT = events.agent_works_on_a_task, events.person_gives_or_ends_a_grant

MUTANTS = [  # what is changed and how, the promise that it breaks, and the events that it takes
    (stages, "has_quorum", lambda _: lambda envelope: bool(envelope.approvals), UNAPPROVED, [VOTE]),
    (budget, "spend", _only_the_last_charge_counts, UNAPPROVED, [PROPOSE]),
    (stages, "Window", _any_showing_fills_the_window, UNAPPROVED, [SHOW]),
    (World, "gate_settings", _recovery_unnoticed, UNAPPROVED, [SHOW, LOSS, HALT]),
    (stages, "insist_on_a_person", _returns(None), UNAPPROVED, [events.person_edits]),
    (ledger, "next_move", _settings_never_change, UNAPPROVED, [events.policy_changes]),
    (
        rejudging,
        "still_valid",
        lambda _: lambda envelope, *_: envelope.approvals,
        UNAPPROVED,
        [VOTE, events.people_are_removed_or_return],
    ),
    (notes, "send", _returns(None), UNAPPROVED, [WORK]),
    (Memories, "__init__", _loss_unnoticed, UNAPPROVED, [WORK, events.marks_are_lost_and_recovered]),
    (memory_answers, "on_silence", _silence_is_an_empty_memory, UNAPPROVED, [WORK, events.clocks_jump]),
    (memory_answers, "covers", _returns(True), UNAPPROVED, [WORK, GRANT]),
    (Memories, "_keep_grants", _uses_not_counted, UNAPPROVED, [WORK, GRANT]),
    (stages, "_use_a_grant", _uses_not_charged, UNAPPROVED, [WORK, GRANT]),
    (ledger, "next_move", _expiry_ignored, AS_APPROVED, [VOTE, HALT, events.clocks_jump]),
    (ledger, "next_move", _claims_forgotten, ONE_EFFECT, [CRASH]),
    (ledger, "next_move", _keys_trusted_for_ever, ONE_EFFECT, [CRASH]),
    (ledger, "next_move", _every_clock_is_right, ONE_EFFECT, [CRASH]),
    (Attempt, "call_failed", _lost_answer_is_no_call, ONE_EFFECT, [PROPOSE]),
    (Batch, "claim", _returns(None), ONE_EFFECT, [PERMIT]),
    (ledger, "trusted_entry", lambda _: lambda _, entry, __: entry, ONE_EFFECT, [LOSS, CRASH]),
    (ledger, "blocker", _returns(None), HALTED, [HALT]),
    (Attempt, "claimed", _no_check_after_the_claim, HALTED, [HALT, PROPOSE]),
    (permits, "blocking_halt", _returns(None), HALTED, [HALT, PERMIT]),
    (intake, "_turn_away", _returns(None), promises.nothing_accepted_is_lost, [PROPOSE]),
    (intake, "admit", _signature_unchecked, promises.an_agent_approves_nothing, [PROPOSE]),
    (votes, "check", _vote_for_any_digest, promises.an_agent_approves_nothing, [VOTE, REVISE]),
    (Batch, "record_ignored_event", _change_is_not_audited, promises.kafka_is_the_only_truth, [VOTE]),
    (
        Seal,
        "replace",
        _old_leaf_stays,
        promises.kafka_is_the_only_truth,
        [events.topics_are_compacted_and_the_gate_loses_its_disk],
    ),
    (stages, "clear", _approvals_dropped, promises.one_envelope_answers, [VOTE]),
    (stages, "clear", _people_pass_the_ceiling, CAPPED, [VOTE]),
    (budget, "spend", _only_the_last_charge_counts, CAPPED, [PROPOSE, VOTE, SHOW]),
    (stages, "count_against_new_ceilings", _returns(None), CAPPED, [PROPOSE, events.policy_changes]),
    (Budgets, "_is_first_word_on", _returns(True), ONCE, [PROPOSE, REPEAT]),
    (Shares, "moved", _a_doubt_counts_as_no_effect, ONCE, [PERMIT, CRASH]),
    (Shares, "granted_late", _repeated_answers_look_late, ONCE, [PROPOSE, REPEAT]),
]


@pytest.mark.parametrize(("owner", "name", "mutate", "promise", "needs"), MUTANTS)
def test_a_mutant_breaks_its_promise(monkeypatch, owner, name, mutate, promise, needs):
    monkeypatch.setattr(owner, name, mutate(getattr(owner, name)))
    with pytest.raises(AssertionError, match=f"{promise.__name__} is broken"):
        for seed in range(400):
            play(sequence(seed, needs), [promise])


def test_a_veto_holds_when_the_waiting_envelope_is_copied_back_and_resealed(monkeypatch):
    def veto_and_copy_back(world, sent, _):
        waiting = [each for each in world.envelopes.values() if each.waiting_for == "veto"]
        copies = [ENVELOPE.decode(ENVELOPE.encode(each, "avro")) for each in waiting]
        for each in waiting:
            sent.vetoes.add((each.id, each.digest))
            world.decide(Vote(each.digest, "reject", "lead", PEOPLE["lead"], "", id=each.id))
        events.workers_catch_up(world, sent, _)
        world.replace_audit(list((world.envelopes | {each.id: each for each in copies}).values()))
        world.accept_damage(["audit"], recovers=False)

    story = [events.some_actions_are_waiting, veto_and_copy_back, *[SHOW, events.workers_catch_up] * 3]

    def play_all():
        for seed in range(10):
            play([(event, seed) for event in story])

    play_all()
    monkeypatch.setattr(World, "gate_settings", _recovery_unnoticed(World.gate_settings))
    with pytest.raises(AssertionError, match="nothing_runs_unapproved is broken"):
        play_all()


@pytest.mark.parametrize("change", [events.people_are_removed_or_return, events.policy_changes])
def test_what_a_grant_has_cleared_is_judged_again_before_it_starts(monkeypatch, change):
    def the_gate_alone_works(world, sent, _):
        for _ in range(4):
            world.run_gate(99, 99, 99)
            while world.charges.unread:
                world.run_limits()

    story = [WORK, WORK, events.workers_catch_up, GRANT, WORK, the_gate_alone_works, change, events.workers_catch_up]

    def play_all():
        for seed in range(40):
            play([(event, seed * len(story) + step) for step, event in enumerate(story)])

    play_all()
    monkeypatch.setattr(grants, "could_approve", lambda *_: True)
    with pytest.raises(AssertionError, match="nothing_runs_unapproved is broken"):
        play_all()
