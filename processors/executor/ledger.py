"""What the executor does next with a clearance, given its line in the ledger. This is where a key gets one effect."""

from enum import Enum, auto

from signoff.processors.policy import Policy
from signoff.schemas.control_records import Halt, Rejection
from signoff.schemas.envelope import Clearance, Phase, Status
from signoff.schemas.messages import Claim, Execution
from signoff.schemas.proposal import digest_of, stored_proposal
from signoff.schemas.verdict import Level


class Move(Enum):
    SKIP = auto()  # it already has a result
    HOLD = auto()  # halted
    START = auto()  # no call has been made
    REPEAT = auto()  # a call may have been made, and the target honours the key
    LOOK_UP = auto()  # a call may have been made, and another would not be safe


def ledger_key(clearance: Clearance | Execution) -> bytes:
    return f"{clearance.id} {clearance.phase}".encode()


def is_intact(clearance: Clearance) -> bool:
    return digest_of(clearance.proposal.encode()) == clearance.digest


def target_key(action_id: str, phase: Phase, attempt: int) -> str:
    """The idempotency key that the target sees. Targets remember refusals too, so each attempt has its own."""
    return action_id if phase is Phase.DO and attempt == 1 else f"{action_id}.{phase}{attempt}"


def next_move(
    clearance: Clearance,
    line: Execution | None,
    now: int,
    honours_key_ms: int,
    blocker: Halt | Rejection | None,
    forbidden: str | None,
    settings_version: int = 0,
    audit_damaged_at: int = 0,
) -> Move | Execution:
    """A move, or the result that ends the action without a call."""
    if line and line.at <= audit_damaged_at < clearance.cleared_at and (answer := _if_forgotten(clearance, line, now)):
        return answer
    if line and line.is_returned and line.attempt == clearance.attempt:
        line = None if clearance.settings_version > line.settings_version else line
    if line and line.attempt > clearance.attempt:
        return Move.SKIP
    if line and line.attempt == clearance.attempt and line.status:
        # The gate sends an overdue clearance again when it has missed the result.
        return line if now >= clearance.expires_at else Move.SKIP
    is_claimed = line is not None and line.attempt == clearance.attempt and line.claim is Claim.HELD

    ending = None
    if isinstance(blocker, Rejection):
        ending = result(clearance, now, Status.REJECTED, blocker.reason, actor=blocker.by)
    elif now >= clearance.expires_at:
        why = f"{blocker.scope} was halted" if blocker else line.reason if line and line.reason else "no call started"
        ending = result(clearance, now, Status.EXPIRED, f"its time to start ran out: {why}")
    if line and is_claimed:
        if ending or forbidden or now >= line.at + honours_key_ms:
            return Move.LOOK_UP
        return Move.HOLD if blocker else Move.REPEAT
    if not ending and clearance.phase is Phase.DO and clearance.settings_version < settings_version:
        ending = result(clearance, now, Status.PENDING_APPROVAL, "the settings have changed since it was cleared")
        ending.settings_version = clearance.settings_version
    return ending or (Move.HOLD if blocker else Move.START)


def _if_forgotten(clearance: Clearance, line: Execution, now: int) -> Execution | None:
    """The answer to a gate that has lost its envelopes, and may have cleared a key that the ledger knows."""
    if (line.attempt, line.digest) == (clearance.attempt, clearance.digest):
        return line if line.status and not line.is_returned else None
    may_have_run = line.claim is Claim.HELD or line.status in (Status.EXECUTED, Status.IN_DOUBT)
    if line.attempt < clearance.attempt and not may_have_run:
        return None
    doubt = result(clearance, now, Status.IN_DOUBT, "its key was used before the audit log lost records")
    if line.attempt > clearance.attempt:  # the attempts in between get this answer too
        doubt.attempt, doubt.at = line.attempt, line.at
    return doubt


def result(clearance: Clearance, at: int, status: Status, reason: str, actor: str = "executor") -> Execution:
    return Execution(
        clearance.id, clearance.phase, clearance.attempt, clearance.digest, at, None, status, reason, actor=actor
    )


def trusted_line(clearance: Clearance, line: Execution | None, damaged_at: int) -> Execution | None:
    """A ledger that lost records cannot show that an older clearance was never called, only that it has ended."""
    if clearance.cleared_at > damaged_at or (line and line.attempt > clearance.attempt):
        return line
    if line and line.attempt == clearance.attempt and line.claim is not Claim.RELEASED and not line.is_returned:
        return line
    reason = "the ledger lost records after it was cleared"
    return Execution(clearance.id, clearance.phase, clearance.attempt, clearance.digest, 0, Claim.HELD, reason=reason)


def forbidden_now(policy: Policy | None, clearance: Clearance) -> str | None:
    """Why a policy that came after the clearance forbids the action, if it does."""
    if policy is None or policy.version == clearance.policy_version or clearance.phase is not Phase.DO:
        return None
    verdict = policy.classify(stored_proposal(clearance.proposal, clearance.agent), undoable=True)
    return f"policy {policy.version} now forbids it: {verdict.reason}" if verdict.level is Level.FORBIDDEN else None
