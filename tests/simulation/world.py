"""The model: topics are lists, a commit is an assignment, and the clock is a number. Decisions are the product's."""

import json
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from signoff.processors import limits
from signoff.processors.audit.seal import Seal, Tally
from signoff.processors.executor import ledger
from signoff.processors.executor.ledger import Move
from signoff.processors.gate.deadlines import Due
from signoff.processors.gate.settings import GateSettings
from signoff.processors.gate.step import step
from signoff.processors.policy import load_policy
from signoff.schemas.envelope import Clearance, Inverse, Phase, Status
from signoff.schemas.messages import Charged, Claim, Decision, Execution
from signoff.schemas.route import Route
from signoff.schemas.serde.codec import ENVELOPE
from signoff.schemas.signing import OUR_SIGNATURE, BadSignature, Signer

MINUTE = 60_000
AGENT, AGENT_KEY, OUR_KEYS = "agent", "the key of the agent", ["the key of our roles"]
BUDGET, WINDOW = 100, 60 * MINUTE
APPROVAL_TTL, KEY_TTL, MOST_SKEW = 40 * MINUTE, 20 * MINUTE, 2 * MINUTE
POLICY = f"""
timeout: 2h
rules:
  - {{id: routine, action: "*.routine", level: L1}}
  - {{id: refund, action: "*.refund", level: L1}}
  - {{id: weighty, action: "*.weighty", level: L3, approvers: [approver, finance]}}
  - {{id: banned, action: "*.banned", level: forbidden}}
limits:
  - {{id: refunds, action: "*.refund", sum: args.amount, max: {BUDGET}, window: 1h}}
"""
SETUP = GateSettings(
    load_policy(POLICY, "policy.yaml"),
    route=lambda action_type: Route(action_type.partition(".")[0], undoes="everything"),
    partition_for=lambda _: 0,
    agent_keys={AGENT: [AGENT_KEY]},
    accept_unsigned=False,
    approval_ttl_ms=APPROVAL_TTL,
)
DECISIONS, AUDIT = (Signer(OUR_KEYS, "simulation", topic, 0) for topic in ("decisions", "audit"))


@dataclass
class Topic:
    records: list = field(default_factory=list)  # None where compaction took one
    committed: int = 0  # its reader's offset

    @property
    def unread(self):
        return self.records[self.committed :]

    def latest(self, key_of):
        return {key_of(record): record for record in self.records if record}

    def compact(self, key_of):
        latest = self.latest(key_of)
        self.records = [record if record and latest[key_of(record)] is record else None for record in self.records]


class Audited(NamedTuple):
    id: str
    value: bytes
    signature: bytes
    stamp: bytes


class Effect(NamedTuple):
    clearance: Clearance
    begun_at: int  # by the executor's clock


@dataclass
class Call:
    offset: int
    clearance: Clearance
    begun_at: int
    answer: Status | None = None


class World:
    def __init__(self):
        self.now, self.skew = 1_800_000_000_000, 0  # the executor's clock is off by `skew`
        self.proposed, self.decisions, self.charges, self.approved, self.executions, self.audit = (
            Topic() for _ in range(6)
        )
        self.dead_letters, self.spent, self.grants = [], [], []
        self.effects, self.frozen_calls, self._answers = [], [], {}
        self.restart_gate()
        self.restart_executor()

    def decide(self, message, signer=DECISIONS):
        key, value = message.id.encode(), msgspec.json.encode(message)
        self.decisions.records.append((key, value, [(OUR_SIGNATURE, signer.sign(key, value))]))

    def restored(self):
        """The envelopes, their leaves and the seal, from the audit topic alone."""
        values, leaves, seal = {}, {}, Seal(OUR_KEYS, "simulation", "audit", 0, Tally())
        for record in filter(None, self.audit.records):
            values[record.id], leaves[record.id] = record.value, seal.replace(leaves.get(record.id), record.signature)
            seal.saw(record.stamp)
        return {action_id: ENVELOPE.decode(value) for action_id, value in values.items()}, leaves, seal

    def restart_gate(self):
        self.envelopes, self._leaves, self._seal = self.restored()

    def run_gate(self, proposals, decisions, results, *, crashes=False):
        """One transaction over that many records of each topic."""
        taken = [(self.proposed, proposals), (self.decisions, decisions), (self.executions, results)]
        arrivals, signed, lines = (topic.unread[:count] for topic, count in taken)
        events = [*_verified(signed), *(line for line in lines if line and not line.claim)]
        if len(signed) == len(self.decisions.unread):
            events += [Due(each.id, self.now) for each in self.envelopes.values() if each.is_open]
        changes = step(SETUP, 0, self.envelopes.get, [*events, *arrivals], self.now)
        if crashes:
            self.restart_gate()
            return
        for topic, count in taken:
            topic.committed += len(topic.unread[:count])
        for number, envelope in enumerate(changes.envelopes.values(), 1):
            value = ENVELOPE.encode(envelope, "avro")
            signature = AUDIT.sign(envelope.id.encode(), value)
            self._leaves[envelope.id] = self._seal.replace(self._leaves.get(envelope.id), signature)
            stamp = self._seal.next_stamp() if number == len(changes.envelopes) else b""
            self.audit.records.append(Audited(envelope.id, value, signature, stamp))
        self.envelopes |= changes.envelopes
        self.approved.records += changes.clearances
        self.charges.records += changes.charges
        self.dead_letters += changes.dead_letters

    def run_limits(self):
        for request in self.charges.unread[:1]:
            if spent := limits.spend(self.spent, request.charge, self.now):
                self.spent = spent
                self.grants.append((self.now, request))
            self.decide(Charged(request.digest, request.charge.limit, granted=bool(spent), id=request.id))
            self.charges.committed += 1

    def restart_executor(self, *, only_frozen=False):
        """A frozen executor can commit nothing more, but may still make the calls that it had claimed."""
        if only_frozen:
            self.frozen_calls += [call for call in self.calls.values() if call.answer is None]
        self.calls, self.position = {}, self.approved.committed

    def take_clearance(self):
        if self.position == len(self.approved.records):
            return
        clearance, now = self.approved.records[self.position], self.now + self.skew
        key, self.position = ledger.ledger_key(clearance), self.position + 1
        if key in self.calls or not ledger.is_intact(clearance):
            return
        line = self.executions.latest(ledger.ledger_key).get(key)
        move = ledger.next_move(clearance, line, now, KEY_TTL if clearance.connector == "careful" else 0, None, None)
        if move is Move.START:
            claim = Execution(clearance.id, clearance.phase, clearance.attempt, clearance.digest, now, Claim.HELD)
            self.executions.records.append(claim)
        if move in (Move.START, Move.REPEAT):
            self.calls[key] = Call(self.position - 1, clearance, now)
        elif move is Move.LOOK_UP:
            self.executions.records.append(ledger.result(clearance, now, Status.IN_DOUBT, "nobody knows"))
        elif isinstance(move, Execution):
            self.executions.records.append(move)

    def advance_call(self, key, *, refused=False):
        """Make the call, or commit its result."""
        call = self.calls[key]
        if call.answer is None:
            call.answer = self.call_target(call, refused)
            return
        line = ledger.result(call.clearance, call.begun_at, call.answer, "")
        line.inverse = Inverse(json.dumps({"args": {}}), "target") if call.answer is Status.EXECUTED else None
        self.executions.records.append(line)
        del self.calls[key]
        self.approved.committed = min([self.position, *(other.offset for other in self.calls.values())])

    def call_target(self, call, refused=False):
        clearance = call.clearance
        key = ledger.target_key(clearance.id, clearance.phase, clearance.attempt)
        answer, at = self._answers.get(key, (None, 0))
        if clearance.connector != "careful" or self.now > at + KEY_TTL + 2 * MOST_SKEW:
            answer = Status.FAILED if refused else Status.EXECUTED
            self._answers[key] = answer, self.now
            if not refused:
                self.effects.append(Effect(clearance, call.begun_at))
        return answer

    def pass_time(self, milliseconds):
        # A call that a freeze holds back for longer than the target remembers keys is outside the promise.
        for call in [*self.calls.values(), *self.frozen_calls]:
            if call.clearance.connector == "careful" and call.answer is None:
                call.answer = self.call_target(call)
        self.frozen_calls = [call for call in self.frozen_calls if call.answer is None]
        self.now += milliseconds

    def run_until_idle(self):
        while True:
            self.run_gate(99, 99, 99)
            while self.position < len(self.approved.records) or self.calls or self.charges.unread:
                self.run_limits()
                self.take_clearance()
                for key in list(self.calls):
                    self.advance_call(key)
            if not (self.proposed.unread or self.decisions.unread or self.executions.unread):
                return

    def effects_of(self, action_id, phase=Phase.DO):
        return [each for each in self.effects if (each.clearance.id, each.clearance.phase) == (action_id, phase)]


def _verified(records):
    for record in records:
        try:
            DECISIONS.verify(*record)
        except BadSignature:
            continue
        yield msgspec.json.decode(record[1], type=Decision)
