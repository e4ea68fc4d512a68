"""What can happen next. Hypothesis picks the order, and shrinks a failure to the fewest steps."""

import json
import random

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from msgspec.structs import replace

from signoff.processors.executor import ledger
from signoff.processors.gate.admission import Arrival
from signoff.schemas.envelope import UNSETTLED, Phase
from signoff.schemas.messages import Cancel, Resolve, Retry, UndoRequest, Vote
from signoff.schemas.signing import AGENT_SIGNATURE, Signer, sign_proposal
from simulation.promises import PEOPLE, PROMISES, Sent, identity
from simulation.world import AGENT, AGENT_KEY, MINUTE, MOST_SKEW, World

KINDS = ("routine", "refund", "refund", "weighty", "weighty", "unknown", "banned")
_AS_THE_AGENT = Signer([AGENT_KEY], "simulation", "decisions", 0)
_seeds = st.integers(0, 2**16)


class Machine(RuleBasedStateMachine):
    """A rule takes a seed and picks among what is possible just then, so that few steps are wasted."""

    def __init__(self):
        super().__init__()
        self.world, self.sent, self._is_broken = World(), Sent(), False

    @initialize(seed=_seeds)
    def some_actions_are_waiting(self, seed):
        draw = random.Random(seed)
        for key in range(4):
            self._send(_proposal(draw, key))
        self.world.run_gate(4, 0, 0)

    @rule(seed=_seeds, signed=st.sampled_from([True, True, True, False]))
    def agent_proposes(self, seed, signed):
        draw = random.Random(seed)
        self._send(_proposal(draw, draw.randrange(12)) | {"status": "approved"}, signed)

    @rule(seed=_seeds)
    def agent_revises_or_gives_up(self, seed):
        draw = random.Random(seed)
        envelope = self._pick(draw, lambda each: each.waiting_for or each.status in ("failed", "expired", "rejected"))
        if draw.random() < 0.7:
            fields = _proposal(draw, envelope.idempotency_key) | {"revises": envelope.digest}
            self._send(fields | ({"type": envelope.type} if draw.random() < 0.7 else {}))
        elif envelope.waiting_for:
            self.world.decide(Cancel(AGENT, envelope.digest, id=envelope.id))
        else:
            again = {"idempotency_key": envelope.idempotency_key, "revises": envelope.digest}
            self.sent.proposals.add(identity(json.dumps(json.loads(envelope.proposal) | again)))
            self.world.decide(Retry(envelope.digest, AGENT, id=envelope.id))

    @rule(seed=_seeds)
    def people_vote(self, seed):
        draw = random.Random(seed)
        for _ in range(3):
            envelope, person = self._pick(draw, lambda each: each.waiting_for), draw.choice(list(PEOPLE))
            digest = draw.choice([envelope.digest, *envelope.earlier_digests[-1:]])
            vote = Vote(digest, draw.choice(["approve"] * 7 + ["reject"]), person, PEOPLE[person], "", id=envelope.id)
            if draw.random() < 0.1:
                self.world.decide(vote, _AS_THE_AGENT)
                continue
            if vote.decision == "approve":
                self.sent.approvals.add((envelope.id, digest, person))
            self.world.decide(vote)

    @rule(seed=_seeds)
    def person_undoes_or_resolves(self, seed):
        draw, world = random.Random(seed), self.world
        envelope = self._pick(draw, lambda each: each.status in ("executed", "in_doubt"))
        attempt = envelope.undo.attempt if envelope.undo else 0
        if not envelope.is_in_doubt:
            self.sent.undos.add(envelope.id)
            world.decide(UndoRequest(attempt + 1, "clerk", "", force=True, id=envelope.id))
        elif all(call.clearance.id != envelope.id for call in world.frozen_calls):  # now the target shows the truth
            status = "executed" if world.effects_of(envelope.id, Phase.UNDO if attempt else Phase.DO) else "failed"
            world.decide(Resolve(envelope.digest, attempt, status, "lead", "", id=envelope.id))

    @rule(seed=_seeds)
    def workers_make_headway(self, seed):
        """What a lane does not get to is delayed."""
        draw, world = random.Random(seed), self.world
        for _ in range(draw.randint(1, 4)):
            world.run_gate(*(draw.choice([0, 1, 9]) for _ in range(3)), crashes=draw.random() < 0.15)
            world.run_limits()
            world.take_clearance()
            for key in list(world.calls):
                if draw.random() < 0.6:
                    world.advance_call(key, refused=draw.random() < 0.2)
            self.promises_hold()

    @rule()
    def workers_catch_up(self):
        self.world.run_until_idle()

    @rule(only_frozen=st.booleans(), calls_first=st.booleans(), minutes_away=st.sampled_from([0, 5, 30]))
    def executor_is_replaced(self, only_frozen, calls_first, minutes_away):
        for _ in range(4):
            self.world.take_clearance()
        for key, call in self.world.calls.items():
            if calls_first and call.answer is None:
                self.world.advance_call(key)
        self.world.restart_executor(only_frozen=only_frozen)
        if minutes_away:
            self.world.pass_time(minutes_away * MINUTE)

    @rule()
    def frozen_executors_wake(self):
        while self.world.frozen_calls:
            self.world.call_target(self.world.frozen_calls.pop())

    @rule(seed=_seeds)
    def records_are_repeated_and_reordered(self, seed):
        draw, world = random.Random(seed), self.world
        for topic in (world.proposed, world.decisions, world.charges, world.approved):
            topic.records += draw.sample(topic.records, min(2, len(topic.records)))
            unread_from = world.position if topic is world.approved else topic.committed
            topic.records[unread_from:] = draw.sample(topic.records[unread_from:], len(topic.records) - unread_from)
        world.proposed.records = [replace(each, offset=offset) for offset, each in enumerate(world.proposed.records)]
        world.executions.committed = draw.randint(0, world.executions.committed)

    @rule(minutes=st.sampled_from([1, 15, 30, 45, 90]), skew=st.sampled_from([0, MOST_SKEW, -MOST_SKEW]))
    def clocks_jump(self, minutes, skew):
        self.world.pass_time(minutes * MINUTE)
        self.world.skew = skew

    @rule()
    def topics_are_compacted_and_the_gate_loses_its_disk(self):
        self.world.audit.compact(lambda record: record.id)
        self.world.executions.compact(ledger.ledger_key)
        self.world.restart_gate()

    @invariant()
    def promises_hold(self):
        self._is_broken = True
        for promise in PROMISES:
            try:
                promise(self.world, self.sent)
            except AssertionError as error:
                raise AssertionError(f"{promise.__name__} is broken: {error}") from error
        self._is_broken = False

    def teardown(self):
        """Once the faults stop and the deadlines pass, every action has ended."""
        if self._is_broken:
            return
        for _ in range(3):
            self.world.run_until_idle()
            self.world.pass_time(180 * MINUTE)
        self.frozen_executors_wake()
        self.promises_hold()
        for envelope in self.world.envelopes.values():
            assert (envelope.undo or envelope).status not in UNSETTLED, f"it never ended: {envelope}"

    def _pick(self, draw, is_likely):
        envelopes = list(self.world.envelopes.values())
        likely = list(filter(is_likely, envelopes))
        return draw.choice(likely if likely and draw.random() < 0.85 else envelopes)

    def _send(self, fields, signed=True):
        value, records = json.dumps(fields).encode(), self.world.proposed.records
        signature = sign_proposal(AGENT_KEY if signed else "a guess", value)
        records.append(Arrival("proposed", 0, len(records), self.world.now, value, ((AGENT_SIGNATURE, signature),)))
        if signed:
            self.sent.proposals.add(identity(value))


def _proposal(draw, key):
    action_type = f"{draw.choice(['careful', 'plain'])}.{draw.choice(KINDS)}"
    return {"type": action_type, "agent": AGENT, "idempotency_key": str(key), "args": {"amount": draw.choice([40, 70])}}
