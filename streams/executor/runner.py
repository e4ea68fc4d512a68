"""One clearance, from the ledger to its result: recheck, claim, call."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable
from enum import Enum, auto

from msgspec.structs import replace

from signoff.connectors.base import Action, Changed, NotSent, Refused, Setback, Unanswered, Unfit
from signoff.processors import halts
from signoff.processors.executor import ledger
from signoff.processors.executor.ledger import Move
from signoff.processors.secret_proposals import decrypted, for_connector
from signoff.schemas.control_records import Halt, Rejection
from signoff.schemas.envelope import Clearance, Phase, Status
from signoff.schemas.messages import Claim, Execution
from signoff.schemas.topics import Topic
from signoff.streams.clock import now_ms
from signoff.streams.control import Control
from signoff.streams.executor.ledger_store import LedgerStore
from signoff.streams.executor.targets import Target
from signoff.streams.runtime.lane import Lane

CLAIM_FRESH_SECONDS = 3  # well within the time after which a silent worker is replaced
_LOOK_AGAIN_SECONDS = 1
_CALLS = (Move.START, Move.REPEAT)


class RunResult(Enum):
    """How a clearance was left."""

    FINISHED = auto()
    HELD = auto()  # by a halt
    RESTING = auto()  # it may be what makes the target fail, so it waits apart, and holds no slot


class Runner:
    def __init__(self, lane: Lane, ledger_store: LedgerStore, control: Control) -> None:
        self._lane, self._ledger, self._control = lane, ledger_store, control
        self._under_way = 0  # from the claim on
        self.calls_out: Counter[str] = Counter()  # by target
        self.awaiting_commit: set[str] = set()  # the targets that have written to the ledger

    def next_move(self, clearance: Clearance, line: Execution | None, honours_key_ms: int) -> Move | Execution:
        snapshot, forbidden = self._control.snapshot, None
        if line and line.claim is Claim.HELD:
            forbidden = ledger.forbidden_now(snapshot.policy, decrypted(clearance, self._lane.cluster.cipher))
        return ledger.next_move(
            clearance,
            line,
            now_ms(),
            honours_key_ms,
            self.blocker(clearance),
            forbidden,
            snapshot.settings_version,
            snapshot.damaged_at(Topic.AUDIT, self._lane.partition),
        )

    def blocker(self, clearance: Clearance) -> Halt | Rejection | None:
        """Undo ignores halts, so that an operator can reverse damage while everything else is stopped."""
        if not (in_force := self._control.snapshot.halts) or clearance.phase is Phase.UNDO:
            return None
        return halts.blocking_halt(in_force, clearance.agent, clearance.type, clearance.connector, clearance.cleared_at)

    def run(self, key: bytes, clearance: Clearance, target: Target) -> Awaitable[RunResult]:
        return (self._run_alone if target.supports_preflight else self._run)(key, clearance, target)

    async def finish(self) -> None:
        """Wait for the calls under way and their results. The lane has been told to start no more."""
        while self._under_way:
            await asyncio.sleep(0.01)
        await self._ledger.finish()

    @property
    def _may_claim(self) -> bool:
        return self._ledger.is_open and self._lane.may_start.is_set()

    async def _run_alone(self, key: bytes, clearance: Clearance, target: Target) -> RunResult:
        """Two actions on one record would both pass a recheck that they made together."""
        async with target.lock_for(clearance):
            return await self._run(key, clearance, target)

    async def _run(self, key: bytes, clearance: Clearance, target: Target) -> RunResult:
        has_turn = False
        while True:
            line = self._ledger.line(key, clearance)
            move = self.next_move(clearance, line, target.honours_key_ms)
            if move is Move.SKIP or move is Move.HOLD:
                return RunResult.FINISHED if move is Move.SKIP else RunResult.HELD
            ending, failures = None, _failures(clearance, line)
            if isinstance(move, Execution):
                ending = move
            elif not (self._may_claim and self._control.is_fresh):
                await asyncio.sleep(0.05)
            elif move is Move.LOOK_UP and line:
                ending = await self._look_up(clearance, line, target)
            elif has_turn or target.rate_limiter.is_free or (failures and not target.rate_limiter.is_limited):
                ending = await self._attempt(key, clearance, line if move is Move.REPEAT else None, target, failures)
                if not ending and _failures(clearance, self._ledger.line(key, clearance)):
                    return RunResult.RESTING
            else:
                has_turn = await target.rate_limiter.turn(_LOOK_AGAIN_SECONDS)
                continue  # a halt, a policy or the expiry may have come meanwhile
            if ending:
                self._ledger.write(key, ending)
                self.awaiting_commit.add(target.name)
                return RunResult.FINISHED
            has_turn = False

    async def _attempt(
        self, key: bytes, clearance: Clearance, earlier: Execution | None, target: Target, failures: int
    ) -> Execution | None:
        """The result, or None if the ledger must be read again."""
        action, claim = _action(clearance), earlier
        if claim is None:  # a repeat is not rechecked: the first call may be what changed the target
            try:
                checked = await target.ask(target.connector.check(action), is_retry=failures > 0)
            except (Changed, Unfit, Refused) as setback:
                target.rate_limiter.succeeded()  # a no is an answer: the target is back
                return _ending(clearance, now_ms(), setback, target)
            except Setback as setback:
                self._release(key, clearance, target.reason(setback), _counted(setback, failures))
                return None
            claim = Execution(clearance.id, clearance.phase, clearance.attempt, clearance.digest, now_ms(), Claim.HELD)
            claim.inverse, claim.guard = checked.inverse, checked.guard
            if not target.honours_key_ms:  # no other owner calls on this claim, so what we learn of it stays true
                claim.actor = self._ledger.claimant
        if not self._may_claim:
            return None

        self._under_way += 1
        try:
            claimed_at = time.monotonic()
            self._ledger.write(key, claim)
            self.awaiting_commit.add(target.name)
            is_claimed = await self._ledger.committed()  # from here, a crash leaves the action in doubt
            started_at = now_ms()
            if (
                not is_claimed
                or time.monotonic() - claimed_at > CLAIM_FRESH_SECONDS
                or not self._control.is_fresh
                or self.next_move(clearance, earlier, target.honours_key_ms) not in _CALLS
            ):
                raise NotSent(claim.reason or "no call started")
            self.calls_out[target.name] += 1
            called_at = time.monotonic()
            try:
                call = target.connector.call(action, claim.guard, repeat=earlier is not None)
                done = await target.ask(call, failures > 0)
            finally:
                self.calls_out[target.name] -= 1
                target.call_seconds.observe(time.monotonic() - called_at)
        except Unanswered as setback:
            if isinstance(setback, NotSent) and earlier is None:
                self._release(key, clearance, target.reason(setback), _counted(setback, failures))
            elif target.honours_key_ms:
                self._ledger.write(
                    key, replace(claim, reason=target.reason(setback), failures=_counted(setback, failures))
                )
            else:
                return await self._look_up(clearance, replace(claim, reason=target.reason(setback)), target)
            return None
        except Setback as setback:
            target.rate_limiter.succeeded()
            return _ending(clearance, started_at, setback, target)
        finally:
            self._under_way -= 1
        target.rate_limiter.succeeded()
        executed = ledger.result(clearance, started_at, Status.EXECUTED, "")
        executed.result, executed.inverse = target.result(done.result), claim.inverse
        return executed

    async def _look_up(self, clearance: Clearance, claim: Execution, target: Target) -> Execution:
        why = claim.reason or "the executor stopped between its claim and the result"
        ending = ledger.result(clearance, claim.at, Status.IN_DOUBT, f"the call may have happened: {why}")
        ending.inverse = claim.inverse
        if clearance.phase is Phase.DO and clearance.cleared_at <= self._ledger.damaged_at:
            ending.clearance = clearance
        try:
            if done := await target.ask(target.connector.look_up(_action(clearance))):
                ending.status, ending.reason = Status.EXECUTED, "its answer was lost, and a lookup found it"
                ending.result = target.result(done.result)
        except Refused as setback:
            return _ending(clearance, claim.at, setback, target)
        except Setback:
            pass  # "not found" would prove nothing either
        return ending

    def _release(self, key: bytes, clearance: Clearance, reason: str, failures: int) -> None:
        line = Execution(clearance.id, clearance.phase, clearance.attempt, clearance.digest, now_ms(), Claim.RELEASED)
        line.reason, line.failures = reason, failures
        self._ledger.write(key, line)


def _failures(clearance: Clearance, line: Execution | None) -> int:
    return line.failures if line and line.attempt == clearance.attempt else 0


def _counted(setback: Setback, failures: int) -> int:
    """A target that is away or busy is so for every action, which then wait together."""
    return failures + 1 if failures or not isinstance(setback, NotSent) else 0


def _action(clearance: Clearance) -> Action:
    observed, inverse = (clearance.basis, None) if clearance.phase is Phase.DO else (None, clearance.basis)
    key = ledger.target_key(clearance.id, clearance.phase, clearance.attempt)
    return Action(clearance.id, key, clearance.agent, for_connector(clearance), observed, inverse, clearance.trace)


def _ending(clearance: Clearance, at: int, setback: Setback, target: Target) -> Execution:
    status = Status.STALE if isinstance(setback, Changed) else Status.FAILED
    ending = ledger.result(clearance, at, status, target.reason(setback))
    ending.result = target.result(getattr(setback, "result", None))
    return ending
