"""What the gate does once an admin has added, rotated, changed or revoked somebody."""

import json
import random

import pytest
from msgspec.structs import replace

from signoff.processors import account_changes as changes
from signoff.processors.directory import Accounts, Directory
from signoff.processors.gate.admission import Arrival
from signoff.processors.gate.deadlines import Changed
from signoff.processors.gate.quorum import Barred, require_eligible
from signoff.schemas.control_records import People
from signoff.schemas.encryption import Cipher
from signoff.schemas.envelope import Status
from signoff.schemas.messages import PermitClaim, Vote
from signoff.schemas.route import Route
from signoff.schemas.signing import AGENT_SIGNATURE, sign_proposal
from signoff.schemas.teams import Team, Teams
from support.simulated_gate import SimulatedGate

CIPHER, HOUR = Cipher(["a signing key for tests"]), 3_600_000
POLICY = """
rules:
  - {action: read, level: L0}
  - {action: one, level: L3, requester: excluded}
  - {action: two, level: L3, approvers: [approver, approver]}
"""
LISTED = {"root": ["admin", "approver"], "clerk": ["approver"]}


class ManagedGate(SimulatedGate):
    def __init__(self, **setup):
        people = People(LISTED, [], {}, version=1, at=1, by="")
        super().__init__(POLICY, **{"agent_keys": {"agent": ["listed"]}, "cipher": CIPHER, "people": people} | setup)
        self.accounts = Accounts()

    def account(self, kind, name):
        return self.setup.directory.get(kind, name) or changes.untouched(kind, name)

    def store(self, *accounts):
        """As `control` would show them, a moment later."""
        self.accounts, self.now = self.accounts.updated(accounts), self.now + 1
        directory = Directory(self.accounts, self.accounts.expired_by(self.now))
        self.setup = replace(self.setup, directory=directory, settings_version=1 + directory.version)
        self.step(*map(Changed, self.stored))

    def add(self, kind, name, by="root", **fields):
        account = self.account(kind, name)
        fields |= {"roles": ("approver",)} if kind == "person" else {}
        secret = changes.secret_for(account, f"secret of {name}", CIPHER)
        self.store(changes.added(account, secret, self.setup.directory, by, self.now, **fields))

    def rotate(self, kind, name, by="root", overlap=0):
        account = self.account(kind, name)
        secret = changes.secret_for(account, f"secret {account.version + 1} of {name}", CIPHER)
        self.store(changes.rotated(account, secret, overlap, self.setup.directory, by, self.now))

    def change(self, kind, name, **fields):
        account = self.account(kind, name)
        self.store(changes.changed(account, account.roles or LISTED.get(name, ()), "root", self.now, **fields))

    def revoke(self, kind, name):
        self.store(changes.revoked(self.account(kind, name), "root", self.now))

    def refusal(self, agent, key):
        """Of a proposal on Kafka, or None."""
        value = json.dumps({"type": "read", "agent": agent}).encode()
        headers = [(AGENT_SIGNATURE, sign_proposal(key, value))] if key else []
        letters = self.step(Arrival("proposed", 0, 0, self.now, value, headers)).dead_letters
        return letters[0].reason if letters else None

    def ask(self, action_type, requester="somebody"):
        return self.propose(
            action_type, idempotency_key=str(len(self.stored)), task={"requested_by": requester}
        ).outcome

    def hand_back(self, action):
        self.finish(action, Status.PENDING_APPROVAL, settings_version=self.get(action.id).settings_version)
        return self.get(action.id)


def test_an_old_key_signs_until_its_overlap_ends_and_a_later_rotation_never_extends_that():
    gate = ManagedGate()
    gate.rotate("agent", "agent", overlap=HOUR)
    gate.rotate("agent", "agent", overlap=3 * HOUR)
    keys = ("listed", "secret 1 of agent", "secret 2 of agent")
    assert [gate.refusal("agent", key) for key in keys] == [None] * 3
    gate.now += 2 * HOUR
    assert [gate.refusal("agent", key) is None for key in keys] == [False, True, True]
    gate.rotate("agent", "agent")
    gate.now -= 1000  # a gate whose clock is behind
    assert all("wrong signature" in gate.refusal("agent", key) for key in keys)


def test_an_agent_that_was_added_must_sign_even_where_unsigned_proposals_are_accepted():
    gate = ManagedGate()
    gate.add("agent", "new")
    assert (gate.refusal("new", "secret of new"), gate.changes.proposers) == (None, {"new"})
    assert gate.changes.arrivals[0][0] == "new"
    assert "unsigned" in gate.refusal("new", None)
    gate.store(changes.restored(gate.account("agent", "new"), 1, "root", gate.now))
    assert "has lost its key" in gate.refusal("new", None)


@pytest.mark.parametrize("accept_unsigned", [False, True])
def test_an_agent_whose_team_is_removed_does_not_reach_every_connector(accept_unsigned):
    gate = ManagedGate(accept_unsigned=accept_unsigned, teams=Teams({"billing": Team(("billing-*",), ("backend",))}))
    gate.add("agent", "billing-1", team="billing")
    assert gate.refusal("billing-1", "secret of billing-1") is None
    gate.setup = replace(gate.setup, teams=Teams())
    assert "now matches no team" in gate.refusal("billing-1", "secret of billing-1")


def test_a_rule_may_name_a_role_with_its_team():
    teams = Teams({"billing": Team(("agent",), ("backend",))})
    gate = SimulatedGate("rules: [{level: L3, approvers: [billing/finance]}]", teams=teams)
    asked = gate.propose("pay").outcome
    assert gate.vote(asked, roles=["support/finance"]).detail == "it takes the role billing/finance in team billing"
    assert gate.vote(asked, roles=["billing/finance"]).outcome.status == "approved"


@pytest.mark.parametrize("how", ["revoked", "expired"])
def test_what_has_not_started_is_cancelled_and_what_lay_in_the_topic_is_refused(how):
    gate = ManagedGate()
    waiting, cleared, running = gate.ask("one"), gate.ask("read"), gate.ask("read")
    accepted = gate.arrival({"type": "read"})
    if how == "revoked":
        gate.revoke("agent", "agent")
    else:
        gate.change("agent", "agent", expires_at=gate.now + HOUR // 2)
        assert gate.setup.settings_version == 1
        gate.now += HOUR // 2
        gate.store()
    assert (gate.get(waiting.id).status, gate.hand_back(cleared).status) == (Status.CANCELLED, Status.CANCELLED)
    assert not gate.changes.clearances
    gate.finish(running)
    assert gate.get(running.id).status is Status.EXECUTED
    assert how in gate.step(accepted).replies[0].detail
    assert how in gate.refusal("agent", "listed")


def test_a_permit_is_cancelled_unless_it_was_claimed():
    gate = ManagedGate(route=lambda *_: Route("tool", report_within_ms=HOUR))
    unclaimed, claimed = gate.ask("read"), gate.ask("read")
    gate.step(PermitClaim("agent", claimed.digest, id=claimed.id))
    gate.revoke("agent", "agent")
    assert [gate.get(each.id).status for each in (unclaimed, claimed)] == [Status.CANCELLED, Status.APPROVED]


@pytest.mark.parametrize(
    "take",
    [
        lambda gate: gate.revoke("person", "clerk"),
        lambda gate: gate.rotate("person", "clerk"),
        lambda gate: gate.change("person", "clerk", roles=("auditor",)),
        lambda gate: gate.change("person", "clerk", expires_at=gate.now + 1),
    ],
)
def test_open_votes_are_void_also_on_what_is_cleared_and_do_not_return_with_the_name(take):
    gate = ManagedGate()
    waiting, cleared, unread = gate.ask("two"), gate.ask("one"), gate.ask("one")
    gate.vote(waiting)
    gate.vote(cleared)
    sent = Vote(unread.digest, "approve", "clerk", ["approver"], "", id=unread.id, request="r", at=gate.now)
    take(gate)
    assert gate.get(waiting.id).approvals == []
    if (account := gate.account("person", "clerk")).expires_at:
        gate.change("person", "clerk", expires_at=None)
    elif account.revoked:
        gate.add("person", "clerk")
    assert gate.hand_back(cleared).status is Status.PENDING_APPROVAL
    assert gate.step(sent).replies[0].refusal


def test_a_role_that_an_admin_took_does_not_count_though_the_file_and_a_late_console_give_it():
    gate = ManagedGate()
    gate.change("person", "clerk", roles=("auditor",))
    assert "takes the role" in gate.vote(gate.ask("one")).detail


@pytest.mark.parametrize(
    ("first", "second", "counts"),
    [
        ("root", "made", False),
        ("made", "root", False),
        ("root", "made-by-made", False),
        ("made-by-made", "made", False),
        ("root", "clerk", False),
        ("made", "sibling", True),
        ("clerk", "made", True),
    ],
)
def test_a_token_is_no_second_approver_beside_whoever_may_know_it(first, second, counts):
    gate = ManagedGate()
    gate.add("person", "made")
    gate.add("person", "sibling")
    gate.rotate("person", "made", by="made")
    gate.add("person", "made-by-made", by="made")
    gate.rotate("person", "clerk", overlap=HOUR)
    gate.vote(action := gate.ask("two"), person=first)
    assert ("may know" not in gate.vote(action, person=second).detail) == counts
    assert (gate.get(action.id).status is Status.APPROVED) == counts


def test_a_token_stands_for_its_maker_where_the_requester_is_excluded():
    gate = ManagedGate()
    gate.add("person", "made")
    assert "may know your token" in gate.vote(gate.ask("one", "Root@example.com"), person="made").detail
    envelope = gate.get(gate.ask("one", "made").id)
    require_eligible(envelope, "root", ["approver"], gate.setup.directory)
    with pytest.raises(Barred, match="a token that you may know"):
        require_eligible(replace(envelope, agent="signoff policies"), "root", ["approver"], gate.setup.directory)


def test_only_a_change_that_takes_something_away_hands_back_clearances():
    gate = ManagedGate()
    gate.add("agent", "new", expires_at=gate.now + HOUR)
    gate.add("person", "made")
    gate.rotate("agent", "new")
    gate.rotate("person", "made", overlap=HOUR)
    gate.change("person", "made", roles=("approver", "auditor"))
    gate.change("agent", "new", expires_at=None)
    assert gate.setup.settings_version == 1


def test_the_version_never_falls_and_rises_whenever_somebody_stops_being_active():
    gate, chance, names = ManagedGate(), random.Random(18), [f"agent-{number}" for number in range(40)]

    def active():
        return {name for name in names if gate.setup.directory.standing("agent", name, gate.now) == "active"}

    for _ in range(500):
        version, before, name, roll = gate.setup.settings_version, active(), chance.choice(names), chance.random()
        if roll < 0.03:
            gate.revoke("agent", name)
        elif roll < 0.6:
            gate.change("agent", name, expires_at=chance.choice([None, gate.now + chance.randrange(2, HOUR)]))
        else:
            gate.now += chance.randrange(HOUR // 4)
            gate.store()
        assert gate.setup.settings_version >= version + bool(before - active())


def test_a_change_that_the_audit_log_lacks_is_taken_for_a_revocation():
    gate = ManagedGate()
    gate.add("agent", "new")
    logged = gate.account("agent", "new")
    assert [changes.restored(logged, witnessed, "root", gate.now).revoked for witnessed in (1, 2)] == [False, True]


def test_a_key_outlasts_the_signing_key_only_if_it_is_encrypted_again():
    gate, new = ManagedGate(), "another signing key"
    gate.add("agent", "new")
    again = changes.reencrypted(
        gate.account("agent", "new"), Cipher([new, "a signing key for tests"]), "root", gate.now
    )
    gate.setup = replace(gate.setup, cipher=Cipher([new]))
    assert gate.refusal("new", "secret of new")
    gate.store(again)
    assert (gate.refusal("new", "secret of new"), changes.reencrypted(again, Cipher([new]), "root", 0)) == (None, None)
