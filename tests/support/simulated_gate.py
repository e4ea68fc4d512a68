"""The gate's pure function, with a dict for its store and a number for its clock."""

import json

from msgspec.structs import replace

from signoff.processors.gate.admission import Arrival
from signoff.processors.gate.deadlines import Due
from signoff.processors.gate.settings import GateSettings
from signoff.processors.gate.step import step
from signoff.processors.policy import load_policy
from signoff.schemas.envelope import Phase, Status
from signoff.schemas.messages import Execution, Vote
from signoff.schemas.route import Route
from signoff.schemas.serde.codec import ENVELOPE


class SimulatedGate:
    def __init__(self, policy, **setup):
        usual = GateSettings(
            load_policy(policy, "policy.yaml"), lambda *_: Route("backend"), lambda _: 0, {}, accept_unsigned=True
        )
        self.setup, self.now, self.stored = replace(usual, **setup), 1_800_000_000_000, {}

    def get(self, action_id):
        return ENVELOPE.decode(self.stored[action_id]) if action_id in self.stored else None

    def step(self, *events):
        self.changes = step(self.setup, 0, self.get, events, self.now)
        self.stored |= {each.id: ENVELOPE.encode(each, "avro") for each in self.changes.envelopes.values()}
        return self.changes

    def arrival(self, proposal, age=0):
        return Arrival("proposed", 0, 0, self.now - age, json.dumps(proposal).encode(), agent="agent", request="r")

    def propose(self, action_type, age=0, **fields):
        """The gate's reply."""
        return self.step(self.arrival({"type": action_type} | fields, age)).replies[0]

    def vote(self, action, decision="approve", person="clerk", roles=("approver",)):
        return self.step(Vote(action.digest, decision, person, list(roles), "", id=action.id, request="r")).replies[0]

    def finish(self, action, status=Status.EXECUTED, **line):
        self.step(
            Execution(action.id, Phase.DO, self.get(action.id).revision, action.digest, self.now, status=status, **line)
        )

    def wait(self, milliseconds):
        self.now += milliseconds
        return self.step(*(Due(action_id, self.now) for action_id in self.stored))
