"""The gate's pure function, with a dict for its store and a number for its clock."""

import json
from dataclasses import fields

from msgspec.structs import replace

from signoff.processors.gate.admission import Arrival
from signoff.processors.gate.deadlines import Due
from signoff.processors.gate.settings import GateSettings
from signoff.processors.gate.step import step
from signoff.processors.policy import load_policy
from signoff.processors.snapshot import Snapshot
from signoff.processors.task_memory import GRANTS, Memories
from signoff.schemas.envelope import Phase, Status
from signoff.schemas.messages import Execution, MemoryRequest, Reply, Vote
from signoff.schemas.route import Route
from signoff.schemas.serde.codec import ENVELOPE


class SimulatedGate:
    def __init__(self, policy, **setup):
        usual = GateSettings(
            load_policy(policy, "policy.yaml"), lambda *_: Route("backend"), lambda _: 0, {}, accept_unsigned=True
        )
        self.setup, self.now, self.stored = replace(usual, **setup), 1_800_000_000_000, {}
        self.memories, self.for_memory, self.snapshot = {}, [], Snapshot()  # of the lane that remembers tasks
        self.memory_answers = True

    def get(self, action_id):
        return ENVELOPE.decode(self.stored[action_id]) if action_id in self.stored else None

    def step(self, *events):
        """With all that follows from memory's answers, and replies that say how each action stands after them."""
        self.changes = changes = self._step(events)
        while self.for_memory and self.memory_answers:
            answers = self.read_memory()
            changes.replies += [each for each in answers if isinstance(each, Reply)]
            later = self._step([each for each in answers if not isinstance(each, Reply)])
            for field in fields(later):
                so_far, more = getattr(changes, field.name), getattr(later, field.name)
                (so_far.extend if isinstance(so_far, list) else so_far.update)(more)
            for reply in changes.replies:
                if envelope := reply.outcome and later.envelopes.get(reply.outcome.id):
                    reply.outcome, reply.version = envelope.outcome(reply.outcome.replayed), envelope.version
        return changes

    def read_memory(self):
        """The answers of the lane to what it has not read."""
        keys = [key for key in self.memories if key.startswith(GRANTS)]
        lane = Memories(self.memories.get, lambda: keys, self.snapshot, 0, self.now)
        answers, self.for_memory = [answer for request in self.for_memory for answer in lane.handle(request)], []
        self.memories |= {key: stored.value for key, stored in lane.changed.items()}
        return answers

    def _step(self, events):
        changes = step(self.setup, 0, self.get, events, self.now)
        self.stored |= {each.id: ENVELOPE.encode(each, "avro") for each in changes.envelopes.values()}
        self.for_memory += [each for each in changes.charges if isinstance(each, MemoryRequest)]
        changes.charges = [each for each in changes.charges if not isinstance(each, MemoryRequest)]
        return changes

    def arrival(self, proposal, age=0):
        return Arrival("proposed", 0, 0, self.now - age, json.dumps(proposal).encode(), agent="agent", request="r")

    def propose(self, action_type, age=0, **given):
        """The gate's reply."""
        return self.step(self.arrival({"type": action_type} | given, age)).replies[0]

    def vote(self, action, decision="approve", person="clerk", roles=("approver",), grant=None):
        vote = Vote(action.digest, decision, person, list(roles), "", grant, id=action.id, request="r")
        return self.step(vote).replies[0]

    def finish(self, action, status=Status.EXECUTED, **line):
        self.step(
            Execution(action.id, Phase.DO, self.get(action.id).revision, action.digest, self.now, status=status, **line)
        )

    def wait(self, milliseconds):
        self.now += milliseconds
        return self.step(*(Due(action_id, self.now) for action_id in self.stored))
