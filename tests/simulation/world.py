"""The model: topics are lists, a commit is an assignment, and the clock is a number. Decisions are the product's."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from signoff.processors.audit.seal import Seal, Tally
from signoff.processors.budgets import Budgets
from signoff.processors.gate import stages
from signoff.processors.gate.deadlines import Changed, Due
from signoff.processors.gate.settings import GateSettings
from signoff.processors.gate.step import step
from signoff.processors.snapshot import Snapshot
from signoff.processors.task_memory import Memories
from signoff.schemas import control_records as control
from signoff.schemas.control_records import Halt, LimitReset, People, PolicyText, Reseal
from signoff.schemas.envelope import Phase
from signoff.schemas.messages import Decision, GiveGrant, MemoryRequest, Message, ShareBack, UseTaken
from signoff.schemas.route import Route
from signoff.schemas.serde.codec import ENVELOPE
from signoff.schemas.signing import OUR_SIGNATURE, BadSignature, Signer
from simulation.executor import MINUTE, MOST_SKEW, Effect, Executor

AGENT, AGENT_KEY, OUR_KEYS = "agent", "the key of the agent", ["the key of our roles"]
PEOPLE = {"clerk": ["approver"], "treasurer": ["finance"], "lead": ["approver", "finance"], "watcher": ["auditor"]}
BUDGET, WINDOW, APPROVAL_TTL, VETO = 100, 60 * MINUTE, 40 * MINUTE, 30 * MINUTE
CEILING, CEILING_WINDOW = {"lax": 250, "strict": 150}, 240 * MINUTE
_POLICY = f"""
timeout: 2h
limits:
  - {{id: refunds, action: ["*.refund", "*.chore"], sum: args.amount, max: {BUDGET}, window: 1h}}
  - {{id: all, action: ["*.refund", "*.weighty", own.delayed], sum: args.amount, ceiling: 250, window: 4h}}
rules:
  - {{id: refund, action: "*.refund", level: L1}}
  - {{id: weighty, action: "*.weighty", level: L3, approvers: [approver, finance]}}
  - {{id: banned, action: "*.banned", level: forbidden}}
  - {{id: routine, action: "*.routine", level: L1}}
  - {{id: delayed, action: "*.delayed", level: L3, veto: 30m}}
  - {{id: chore, action: "*.chore", level: L3, grantable: true}}
  - {{id: peek, action: "*.peek", level: L1, marks: seen}}
  - {{id: tell, action: "*.tell", level: L1}}
  - {{id: marked, action: ["*.tell", "*.chore"], when: "'seen' in marks", level: L3}}
"""
POLICIES = {
    "lax": _POLICY,
    "strict": _POLICY.replace('routine", level: L1', 'routine", level: L3')
    .replace("L3, veto: 30m", "forbidden")
    .replace(", grantable: true", "")
    .replace("ceiling: 250", "ceiling: 150"),
}


def route(action_type, _=None):
    """The agent runs the actions of connector `own` itself, on a permit."""
    connector = action_type.partition(".")[0]
    return (
        Route(connector, report_within_ms=10 * MINUTE) if connector == "own" else Route(connector, undoes="everything")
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


class World:
    def __init__(self):
        self.now, self.skew = 1_800_000_000_000, 0  # the executor's clock is off by `skew`
        self.proposed, self.decisions, self.charges, self.approved, self.executions, self.audit = (
            Topic() for _ in range(6)
        )
        self.dead_letters, self.budgets, self.effects = [], {}, []
        self.grants, self.returns = [], []  # (request, share, the limit's resets so far), and shares
        self.memories, self.given, self.uses = {}, {}, []  # of tasks; grants by their id; each use that was answered
        self.resets = Counter()
        self.awaited = set()  # the permit claims whose reply the agent waits for
        self.forgotten = set()  # the actions whose latest envelope was lost
        self.snapshot, self.executor = Snapshot(), Executor(self)
        self.publish(control.PEOPLE, People, roles=PEOPLE, provider_roles=[], demoted_at={})
        self.publish_policy("lax")
        self.restart_gate()

    def publish(self, key, kind, at=0, **fields):
        self.now += 1
        version = earlier.version + 1 if (earlier := self.snapshot.settings.get(key)) else 1
        setting = kind(version=version, at=at, by="operator", **fields)
        self.snapshot = Snapshot({**self.snapshot.settings, key: setting})
        self.now += 1

    def publish_policy(self, name):
        self.publish(control.POLICY, PolicyText, policy_version=name, name=name, text=POLICIES[name])

    def halt(self, scope, *, active, rejection=None):
        earlier = self.snapshot.get(key := control.halt_key(scope), Halt)
        self.publish(
            key, Halt, scope=scope, active=active, reason="", rejection=rejection or (earlier and earlier.rejection)
        )

    def accept_damage(self, topics, *, recovers):
        """`signoff audit reseal`, or `recover`. The operator takes longer over it than the clocks disagree."""
        self.executor.restart()
        self.pass_time(2 * MOST_SKEW)
        if recovers:
            self.halt(control.Scope(), active=True)
            topics = [*topics, "budgets"]
        earlier = self.snapshot.reseal or Reseal({}, "", version=0, at=0, by="")
        damaged_at = earlier.damaged_at | {f"{topic} 0": self.now for topic in topics}
        recovered_at = self.now if recovers else earlier.recovered_at
        self.publish(control.RESEAL, Reseal, ends={}, reason="", damaged_at=damaged_at, recovered_at=recovered_at)

    def gate_settings(self):
        snapshot = self.snapshot
        return GateSettings(
            snapshot.policy,
            route=route,
            partition_for=lambda _: 0,
            agent_keys={AGENT: [AGENT_KEY]},
            accept_unsigned=False,
            approval_ttl_ms=APPROVAL_TTL,
        ).under(snapshot, 0)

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
        arrivals, signed, entries = (topic.unread[:count] for topic, count in taken)
        events = [*_verified(signed), *(entry for entry in entries if entry and not entry.claim)]
        if len(signed) == len(self.decisions.unread):
            events += [Due(each.id, self.now) for each in self.envelopes.values() if each.is_open]
        events += [Changed(each.id) for each in self.envelopes.values() if each.waiting_for]
        changes = step(self.gate_settings(), 0, self.envelopes.get, [*events, *arrivals], self.now)
        if crashes:
            self.restart_gate()
            return
        for topic, count in taken:
            topic.committed += len(topic.unread[:count])
        self.write_audit([each for each in changes.envelopes.values() if each.agent == AGENT])
        self.approved.records += changes.clearances
        self.charges.records += changes.charges
        self.given |= {each.grant.id: each.grant for each in changes.charges if isinstance(each, GiveGrant)}
        self.dead_letters += changes.dead_letters
        for reply in changes.replies:
            if reply.request in self.awaited and not reply.refusal:  # the agent runs its tool
                clearance = stages.clearance(self.envelopes[reply.outcome.id])
                self.effects.append(Effect(clearance, self.now, self.snapshot, self.snapshot))
            self.awaited.discard(reply.request)

    def write_audit(self, envelopes):
        for number, envelope in enumerate(envelopes, 1):
            value = ENVELOPE.encode(envelope, "avro")
            signature = AUDIT.sign(envelope.id.encode(), value)
            self._leaves[envelope.id] = self._seal.replace(self._leaves.get(envelope.id), signature)
            stamp = self._seal.next_stamp() if number == len(envelopes) else b""
            self.audit.records.append(Audited(envelope.id, value, signature, stamp))
            self.envelopes[envelope.id] = envelope

    def replace_audit(self, envelopes):
        """Start the audit topic again with only these, under a new seal."""
        self.forgotten |= {each.id for each in self.envelopes.values() if each not in envelopes}
        self.audit = Topic()
        self.restart_gate()
        self.write_audit(envelopes)

    def run_limits(self):
        for request in self.charges.unread[:1]:
            self.charges.committed += 1
            if isinstance(request, MemoryRequest):
                self._run_memory(request)
                continue
            budgets, before = Budgets(self.budgets.get, self.snapshot, 0, self.now), self._counted()
            answer = budgets.handle(request)
            self.budgets |= {key: stored.value for key, stored in budgets.changed.items()}
            if answer:
                self.decide(answer)
                if answer.share:
                    self.grants.append((request, answer.share, self.resets[answer.limit]))
            elif isinstance(request, ShareBack) and self._counted() < before:
                self.returns.append(request.share)

    def _run_memory(self, request):
        memories = Memories(self.memories.get, list, self.snapshot, 0, self.now)
        for answer in memories.handle(request):
            if isinstance(answer, Message):
                self.decide(answer)
            if isinstance(answer, UseTaken) and answer.use:
                self.uses.append((answer, self.now))
        self.memories |= {key: stored.value for key, stored in memories.changed.items()}

    def _counted(self):
        return sum(amount for value in self.budgets.values() for _, amount, _ in msgspec.json.decode(value))

    def reset(self, limit):
        self.resets[limit] += 1
        fields = {"limit": limit, "budget": None, "team": None, "reason": ""}
        self.publish(control.reset_key(limit, None), LimitReset, at=self.now + 1, **fields)

    def pass_time(self, milliseconds):
        self.executor.before_time_passes()
        self.now += milliseconds

    def run_until_idle(self):
        """The rounds are bounded, so that a fault that loops shows as an action that never ends."""
        for _ in range(20):
            self.run_gate(99, 99, 99)
            while self.charges.unread:
                self.run_limits()
            self.executor.take_clearances(99)
            self.executor.advance_to()
            self.executor.take_clearances(99)
            if not (self.proposed.unread or self.decisions.unread or self.executions.unread or self.executor.is_busy):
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
