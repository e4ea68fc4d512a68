"""What the executor does next with a clearance, given its line in the ledger. This is where a key gets one effect."""

from enum import Enum, auto

from signoff.processors.policy import Policy
from signoff.schemas.control import Halt, Rejection
from signoff.schemas.envelope import Clearance, Phase, Status
from signoff.schemas.messages import Claim, Execution
from signoff.schemas.proposal import digest_of, parse_proposal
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
    standing: Halt | Rejection | None,
    forbidden: str | None,
) -> Move | Execution:
    """A move, or the result that ends the action without a call."""
    if line and (line.attempt > clearance.attempt or (line.attempt == clearance.attempt and line.status)):
        return Move.SKIP
    ending = None
    if isinstance(standing, Rejection):
        ending = result(clearance, now, Status.REJECTED, standing.reason, actor=standing.by)
    elif now >= clearance.expires_at:
        why = f"{standing.scope} was halted" if standing else line.reason if line and line.reason else "no call started"
        ending = result(clearance, now, Status.EXPIRED, f"its time to start ran out: {why}")
    elif forbidden:
        ending = result(clearance, now, Status.BLOCKED, forbidden, actor="policy")

    if line and line.attempt == clearance.attempt and line.claim is Claim.HELD:
        if ending or now >= line.at + honours_key_ms:
            return Move.LOOK_UP
        return Move.HOLD if standing else Move.REPEAT
    return ending or (Move.HOLD if standing else Move.START)


def result(clearance: Clearance, at: int, status: Status, reason: str, actor: str = "executor") -> Execution:
    return Execution(
        clearance.id, clearance.phase, clearance.attempt, clearance.digest, at, None, status, reason, actor=actor
    )


def unknown_line(clearance: Clearance) -> Execution:
    """Stands in for a line that a forged record may have erased: the call may have happened, at any time."""
    reason = "its line in the ledger was overwritten by a record that signoff did not sign"
    return Execution(clearance.id, clearance.phase, clearance.attempt, clearance.digest, 0, Claim.HELD, reason=reason)


def forbidden_now(policy: Policy | None, cleared_under: str, agent: str, canonical: str) -> str | None:
    """Why a policy that came after the clearance forbids the action, if it does."""
    if policy is None or policy.version == cleared_under:
        return None
    data = canonical.encode()
    proposal = parse_proposal(data, len(data))
    proposal.agent = agent
    verdict = policy.classify(proposal, undoable=True)
    return f"policy {policy.version} now forbids it: {verdict.reason}" if verdict.level is Level.FORBIDDEN else None
