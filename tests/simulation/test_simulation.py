"""SIMULATION_SEED and SIMULATION_RUNS explore further."""

import os

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test
from msgspec.structs import replace

from signoff.processors import limits as budget
from signoff.processors.audit.seal import Seal
from signoff.processors.executor import ledger
from signoff.processors.gate import intake, stages, votes
from signoff.processors.gate.batch import Batch
from simulation.machine import Machine

SEED, RUNS = int(os.environ.get("SIMULATION_SEED", "1")), int(os.environ.get("SIMULATION_RUNS", "120"))


def simulate(with_seed, runs, phases=tuple(Phase)):
    limits = settings(
        max_examples=runs,
        stateful_step_count=40,
        phases=phases,
        derandomize=False,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(with_seed)(lambda: Machine()), settings=limits)


def test_the_promises_hold_after_every_step():
    print(f"To replay: SIMULATION_SEED={SEED} SIMULATION_RUNS={RUNS} pytest tests/simulation -k promises_hold")
    simulate(SEED, RUNS)


def _vote_for_any_digest(check):
    return lambda batch, envelope, vote: check(batch, envelope, replace(vote, digest=envelope.digest))


def _claims_forgotten(next_move):
    return lambda clearance, line, *rest: next_move(clearance, line if line and line.status else None, *rest)


def _keys_trusted_for_ever(next_move):
    return lambda clearance, line, now, ttl, *rest: next_move(clearance, line, now, ttl * 1000, *rest)


def _expiry_ignored(next_move):
    return lambda clearance, *rest: next_move(replace(clearance, expires_at=2**62), *rest)


def _only_the_last_charge_counts(spend):
    return lambda _, *rest: spend([], *rest)


def _old_leaf_stays(put_in):
    return lambda seal, _, signature: put_in(seal, None, signature)


def _change_is_not_audited(_):
    return lambda batch, envelope, *rest: setattr(envelope, "unlisted_events", envelope.unlisted_events + 1)


def _signature_unchecked(admit):
    return lambda setup, arrival: admit(setup, replace(arrival, agent="agent"))


def _approvals_dropped(clear):
    def cleared(batch, envelope, *rest):
        clear(batch, envelope, *rest)
        envelope.approvals = []

    return cleared


MUTANTS = [
    (stages, "has_quorum", lambda _: lambda envelope: bool(envelope.approvals), "nothing_runs_unapproved"),
    (budget, "spend", _only_the_last_charge_counts, "nothing_runs_unapproved"),
    (ledger, "next_move", _expiry_ignored, "what_was_approved_is_what_runs"),
    (ledger, "next_move", _claims_forgotten, "one_key_one_effect"),
    (ledger, "next_move", _keys_trusted_for_ever, "one_key_one_effect"),
    (intake, "_turn_away", lambda _: lambda *_: None, "nothing_accepted_is_lost"),
    (intake, "admit", _signature_unchecked, "an_agent_approves_nothing"),
    (votes, "check", _vote_for_any_digest, "an_agent_approves_nothing|nothing_runs_unapproved"),
    (Batch, "record_ignored_event", _change_is_not_audited, "kafka_is_the_only_truth"),
    (Seal, "replace", _old_leaf_stays, "kafka_is_the_only_truth"),
    (stages, "clear", _approvals_dropped, "one_envelope_answers"),
]


@pytest.mark.parametrize(("owner", "name", "mutate", "promise"), MUTANTS)
def test_a_mutant_breaks_its_promise(monkeypatch, owner, name, mutate, promise):
    monkeypatch.setattr(owner, name, mutate(getattr(owner, name)))
    with pytest.raises(AssertionError, match=f"({promise}) is broken"):
        simulate(1, 2000, [Phase.generate])
