"""A clearance whose connector this executor does not have."""

from signoff.processors.executor import ledger
from signoff.processors.executor.attempt import Attempt
from signoff.processors.executor.ledger import Move
from signoff.processors.snapshot import Snapshot
from signoff.schemas.encryption import Cipher
from signoff.schemas.envelope import Status
from signoff.schemas.messages import Claim
from support.simulated_gate import SimulatedGate


def moves(entry_for):
    """What happens just before the clearance expires, and when it does."""
    gate = SimulatedGate("rules: [{action: '*', level: L0}]")
    gate.propose("crm.get")
    [clearance] = gate.changes.clearances
    for now in (clearance.expires_at - 1, clearance.expires_at):
        attempt = Attempt(0, Cipher(["a signing key for tests"]), "executor", 0, clearance, 0, entry_for(clearance))
        yield attempt.without_connector(Snapshot(), now)


def test_it_waits_until_it_expires_and_then_says_why():
    before, after = moves(lambda _: None)
    assert before is Move.HOLD and after.status is Status.EXPIRED and "has no connector backend" in after.reason


def test_a_call_that_may_have_happened_waits_too_and_then_is_in_doubt():
    before, after = moves(lambda clearance: ledger.claim(clearance, 1, Claim.HELD))
    assert before is Move.HOLD and after.status is Status.IN_DOUBT


def test_a_result_stands():
    before, after = moves(lambda clearance: ledger.result(clearance, 1, Status.EXPIRED, "it was halted"))
    assert before is Move.SKIP and after.reason == "it was halted"
