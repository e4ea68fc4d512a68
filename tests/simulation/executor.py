"""The executor's I/O and its targets, as models. `Attempt` makes every decision, as it does for the real runner."""

import json
from dataclasses import dataclass
from typing import NamedTuple

from signoff.processors.executor import ledger
from signoff.processors.executor.attempt import Attempt, Failure
from signoff.processors.executor.ledger import Move
from signoff.processors.snapshot import Snapshot
from signoff.schemas.encryption import Cipher
from signoff.schemas.envelope import Clearance, Inverse
from signoff.schemas.messages import Execution

MINUTE = 60_000
KEY_TTL, MOST_SKEW = 20 * MINUTE, 2 * MINUTE
TROUBLES = ("changed", "refused", "not_sent", "unanswered", "answer lost")
_CIPHER, _INVERSE = Cipher(["the key of our roles"]), Inverse(json.dumps({"args": {}}), "target")


class Effect(NamedTuple):
    clearance: Clearance
    begun_at: int  # by the clock of whoever made the call
    snapshot: Snapshot  # when the call began
    judged_under: Snapshot  # the same, except that a repeat is not judged again


@dataclass
class Run:
    offset: int
    attempt: Attempt
    move: Move | Execution
    claimed_at: int | None = None
    effect: Effect | None = None  # what its call would do


class Executor:
    """Connector `careful` honours keys for a while, and `plain` does not."""

    def __init__(self, world):
        self._world, self._answers, self._started_under = world, {}, {}
        self.runs, self.frozen, self.position = {}, [], 0
        self._held = []  # (offset, clearance), to be tried again

    @property
    def now(self):
        return self._world.now + self._world.skew

    @property
    def is_busy(self):
        return bool(self.runs) or self.position < len(self._world.approved.records)

    def restart(self, *, only_frozen=False):
        """A frozen executor can commit nothing more, but may still make the calls that it was about to make."""
        if only_frozen:
            self.frozen += [run for run in self.runs.values() if run.move is Move.CALL]
        self.runs, self._held, self.position = {}, [], self._world.approved.committed

    def take_clearances(self, count):
        records = self._world.approved.records[self.position : self.position + count]
        jobs, self._held = [*self._held, *enumerate(records, self.position)], []
        self.position += len(records)
        for offset, clearance in jobs:
            if ledger.ledger_key(clearance) in self.runs:
                self._held.append((offset, clearance))
            elif ledger.is_intact(clearance):
                self._begin(offset, clearance)
        waiting = [offset for offset, _ in self._held] + [run.offset for run in self.runs.values()]
        self._world.approved.committed = min([self.position, *waiting])

    def _begin(self, offset, clearance):
        world, key = self._world, ledger.ledger_key(clearance)
        damaged_at = world.snapshot.damaged_at("executions", 0)
        entry = ledger.trusted_entry(clearance, world.executions.latest(ledger.ledger_key).get(key), damaged_at)
        honours_key_ms = KEY_TTL if clearance.connector == "careful" else 0
        attempt = Attempt(0, _CIPHER, "executor", damaged_at, clearance, honours_key_ms, entry)
        move = attempt.begin(world.snapshot, self.now)
        if move is Move.START:
            self._started_under[_target_key(clearance)] = world.snapshot
        if move is Move.HOLD:
            self._held.append((offset, clearance))
        elif move is not Move.SKIP:
            self.runs[key] = Run(offset, attempt, move)

    def advance(self, key, trouble=None):
        """Do one piece of I/O, so that anything can happen between two."""
        world, run = self._world, self.runs[key]
        attempt, clearance = run.attempt, run.attempt.clearance
        match run.move:
            case Move.START if trouble in ("changed", "refused", "not_sent", "unanswered"):
                run.move = attempt.check_failed(Failure(trouble, trouble), self.now)
            case Move.START:
                run.move = attempt.checked(_INVERSE, None, self.now)
            case Move.CLAIM if run.claimed_at is None:
                world.executions.records.append(attempt.claim)
                run.claimed_at = world.now
            case Move.CLAIM:
                run.move = attempt.claimed(True, (world.now - run.claimed_at) / 1000, world.snapshot, self.now)
                judged_under = self._started_under.get(_target_key(clearance)) if attempt.earlier else None
                run.effect = Effect(clearance, self.now, world.snapshot, judged_under or world.snapshot)
            case Move.CALL:
                kind = self.call_target(run, trouble)
                run.move = attempt.call_failed(Failure(kind, kind), self.now) if kind else attempt.called(None)
            case Move.LOOK_UP if trouble:
                run.move = attempt.look_up_failed(Failure("unanswered", trouble))
            case Move.LOOK_UP:
                run.move = attempt.looked_up(self._answers.get(_target_key(clearance), ("unknown",))[0] is None)
            case entry:
                world.executions.records.append(entry)
                del self.runs[key]
                if not entry.status:
                    self._held.append((run.offset, clearance))

    def advance_to(self, *moves):
        for key in list(self.runs):
            while key in self.runs and self.runs[key].move not in moves:
                self.advance(key)

    def call_target(self, run, trouble=None):
        """The kind of failure that the caller sees, or None."""
        if trouble in ("not_sent", "unanswered"):
            return trouble
        world, clearance = self._world, run.attempt.clearance
        answer, at = self._answers.get(_target_key(clearance), (None, 0))
        if clearance.connector != "careful" or world.now > at + KEY_TTL + 2 * MOST_SKEW:
            answer = trouble if trouble in ("changed", "refused") else None
            self._answers[_target_key(clearance)] = answer, world.now
            if not answer:
                world.effects.append(run.effect)
        return "unanswered" if trouble == "answer lost" else answer

    def before_time_passes(self):
        """A call that a freeze holds back for longer than the target remembers keys is outside the promise."""
        for key, run in self.runs.items():
            if run.move is Move.CALL and run.attempt.honours_key_ms:
                self.advance(key)
        self.wake_frozen(lambda run: run.attempt.honours_key_ms)

    def wake_frozen(self, wakes=lambda _: True):
        for run in filter(wakes, self.frozen):
            self.call_target(run)
        self.frozen = [run for run in self.frozen if not wakes(run)]


def _target_key(clearance):
    return ledger.target_key(clearance.id, clearance.phase, clearance.attempt)
