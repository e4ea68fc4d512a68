"""Agents and people: they propose, vote, revise and undo on Kafka, as each action's story says."""

import asyncio
import collections
import time

import msgspec

from chaos import script
from chaos.checker import DO, UNDO, Action
from chaos.script import Story
from signoff.schemas.messages import UndoRequest, Vote
from signoff.schemas.serde.codec import OUTCOME
from signoff.schemas.signing import AGENT_SIGNATURE, OUR_SIGNATURE, sign_proposal
from signoff.schemas.topics import Topic
from support.deployment import secret_of

TICK_SECONDS = 0.2
LEAST_RATE = 50  # once all are sent, so that the remaining faults still meet work
_RECORDS_PER_BATCH = 400
_REVISED = (Story.REVISED_AND_APPROVED, Story.REVISED_AND_REJECTED)


class Driver:
    def __init__(self, cluster, checker, seed):
        self._cluster, self._checker, self._stories = cluster, checker, script.stories(seed)
        self._unsent = collections.defaultdict(list)  # by topic and partition
        self._offsets = dict.fromkeys(cluster.every_partition(Topic.OUTCOMES), 0)
        self.settled, self.sent = 0, collections.Counter()
        self.worked_at = [0.0] * cluster.partitions  # the latest call at a target whose outcome has come back

    def propose(self, count):
        for _ in range(count):
            action = Action(len(self._checker.actions), next(self._stories))
            self._checker.actions.append(action)
            if action.story.kind == "routine":
                action.allowed = ((DO, 1),)
            self._propose(action)

    async def keep_proposing(self, rate, total):
        began = time.monotonic()
        while True:
            due = min(total, int(rate * (time.monotonic() - began))) - len(self._checker.actions)
            self.propose(max(due, int(min(rate, LEAST_RATE) * TICK_SECONDS), 1))
            await asyncio.sleep(TICK_SECONDS)

    async def send(self):
        """A record is forgotten only once Kafka has acknowledged it."""
        async with self._cluster.sending() as producer:
            while True:
                places = [place for place, records in self._unsent.items() if records]
                async with asyncio.timeout(30):
                    await asyncio.gather(*(self._send_batch(producer, *place) for place in places))
                if not any(len(records) > _RECORDS_PER_BATCH for records in self._unsent.values()):
                    await asyncio.sleep(TICK_SECONDS)

    async def follow(self):
        async with self._cluster.reader(self._offsets) as consumer:
            while True:
                for tp, records in (await consumer.getmany(timeout_ms=1000)).items():
                    for record in records:
                        self._react(OUTCOME.decode(record.value), tp.partition)
                    self._offsets[tp] = records[-1].offset + 1

    async def _send_batch(self, producer, topic, partition):
        records, batch = self._unsent[topic, partition], producer.create_batch()
        for key, value, header in records[:_RECORDS_PER_BATCH]:
            if not batch.append(key=key, value=value, timestamp=None, headers=[header]):
                break
        count = batch.record_count()
        await (await producer.send_batch(batch, self._cluster.name(topic), partition=partition))
        del records[:count]

    def _react(self, outcome, partition):
        action = self._checker.actions[int(outcome.idempotency_key)]
        action.id = outcome.id
        if outcome.status == "pending_approval":
            if not outcome.replayed:
                self._decide(action)
        elif outcome.status == "approved":
            pass
        elif action.status is None:
            action.status, action.settled_at = outcome.status.value, time.time()
            self.settled += 1
            if action.status == "executed" and action.effects:
                self.worked_at[partition] = max(self.worked_at[partition], action.effects[0][1])
            self._follow_up(action)
        elif outcome.status not in (action.status, "undone"):
            self._checker.flaws["wrong_outcomes"].append(action.number)

    def _decide(self, action):
        if action.story in _REVISED and action.revision == 1:
            action.revision = 2
            self._propose(action)
            self.sent["revisions"] += 1
            return
        if action.story in _REVISED:  # somebody still has the first revision on their screen
            self._vote(action, "approve", revision=1)
        self._vote(action, "approve" if action.story.ending == "executed" else "reject", action.revision)

    def _follow_up(self, action):
        if action.story is Story.SENT_TWICE:
            self._propose(action)
            self.sent["repeats"] += 1
        elif action.story is Story.UNDONE and action.status == "executed":
            action.allowed += ((UNDO, 1),)
            self._tell_the_gate(action, UndoRequest(1, "clerk", "", force=True, id=action.id))
            self.sent["undos"] += 1

    def _propose(self, action):
        key = str(action.number)
        fields = script.content(action.number, action.story, action.revision) | {"idempotency_key": key}
        value = msgspec.json.encode(fields)
        header = AGENT_SIGNATURE, sign_proposal(secret_of(script.AGENT), value)
        self._unsent[Topic.PROPOSED, self._cluster.partition_for(key.encode())].append((key.encode(), value, header))

    def _vote(self, action, decision, revision):
        if decision == "approve":
            action.allowed += ((DO, revision),)
        digest = script.digest(action.number, action.story, revision)
        self._tell_the_gate(action, Vote(digest, decision, "clerk", ["approver"], "", id=action.id))
        self.sent["approvals" if decision == "approve" else "rejections"] += 1

    def _tell_the_gate(self, action, message):
        """Signed as a console would sign it."""
        key, value = action.id.encode(), msgspec.json.encode(message)
        partition = self._cluster.partition_for(str(action.number).encode())
        header = OUR_SIGNATURE, self._cluster.signer(Topic.DECISIONS, partition).sign(key, value)
        self._unsent[Topic.DECISIONS, partition].append((key, value, header))
