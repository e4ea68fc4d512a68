"""Agents that propose on Kafka, and a person who approves at once."""

import asyncio
import collections
import time
from contextlib import asynccontextmanager

import job
import msgspec

from signoff.schemas.messages import Execution, Vote
from signoff.schemas.serde.codec import OUTCOME
from signoff.schemas.signing import AGENT_SIGNATURE, OUR_SIGNATURE, sign_proposal, unverified_state
from signoff.schemas.topics import Topic
from signoff.streams.background import running
from signoff.streams.kafka.cluster import read_up_to
from support.deployment import secret_of

PATIENCE_SECONDS = 120
AGENTS = {name: {"key": secret_of(name)} for name in job.FLEET}


class Fleet:
    def __init__(self, cluster, producer):
        self._cluster, self._producer = cluster, producer
        self.sent_at, self.ended_at = {}, {}  # by idempotency key; by action id
        self.statuses, self._refusals = collections.Counter(), []
        self.key_of = secret_of

    def note_sent(self, key, _agent, _partition, at):
        self.sent_at[key] = at

    def note_ended(self, action_id, status, at):
        if action_id not in self.ended_at:
            self.ended_at[action_id] = at
            self.statuses[status.decode()] += 1

    def check_deliveries(self):
        if self._refusals:
            raise SystemExit(f"Kafka refused what the fleet sent: {self._refusals[0]!r}")

    async def send(self, proposals, due_every=0):
        """One batch for each partition, as a fleet's producers would gather them."""
        batches, now = collections.defaultdict(self._producer.create_batch), time.time()
        for number, (key, value) in enumerate(proposals, 1):
            agent, partition = job.agent_of(key), self._cluster.partition_for(key)
            late = (len(proposals) - number) * due_every  # the wait for its batch counts
            self.note_sent(key, agent, partition, now - late)
            headers = [(AGENT_SIGNATURE, sign_proposal(self.key_of(agent), value))]
            if not batches[partition].append(key=key, value=value, timestamp=None, headers=headers):
                raise OverflowError("a batch is full")
        for partition, batch in batches.items():
            self._watch(await self._producer.send_batch(batch, self._cluster.name(Topic.PROPOSED), partition=partition))

    async def flood(self, proposals):
        """Seconds until every outcome is committed. Each partition's batches are as large however many there are."""
        began, size = time.monotonic(), 100 + max(len(value) for _, value in proposals)
        at_once = max(1, 100_000 // size * max(2, self._cluster.partitions))
        for start in range(0, len(proposals), at_once):
            await self.send(proposals[start : start + at_once])
        await self.until_all_end()
        return time.monotonic() - began

    async def steadily(self, proposals, rate):
        """All that are due go together: one send for each would wait on the broker, and fall behind the rate."""
        began, sent = time.monotonic(), 0
        while sent < len(proposals):
            await asyncio.sleep(max(0.005, began + (sent + 1) / rate - time.monotonic()))
            due = min(sent + 200, int((time.monotonic() - began) * rate))
            await self.send(proposals[sent:due], 1 / rate)
            sent = due
        await self.until_all_end()

    async def until_all_end(self):
        seen, since = -1, 0
        while len(self.ended_at) < len(self.sent_at):
            self.check_deliveries()
            if len(self.ended_at) > seen:
                seen, since = len(self.ended_at), time.monotonic()
            elif time.monotonic() - since > PATIENCE_SECONDS:
                raise SystemExit(f"{len(self.sent_at) - seen} actions have no outcome")
            await asyncio.sleep(0.01)

    async def follow(self, consumer):
        while True:
            for records in (await consumer.getmany(timeout_ms=1000)).values():
                now = time.time()
                for record in records:
                    status = unverified_state(record.headers)
                    if status == b"pending_approval":
                        await self._approve(record)
                    else:
                        self.note_ended(record.key, status, now)

    async def _approve(self, record):
        """The signed vote that a console would send."""
        outcome = OUTCOME.decode(record.value)
        value = msgspec.json.encode(Vote(outcome.digest, "approve", "clerk", ["approver"], "", id=outcome.id))
        headers = [(OUR_SIGNATURE, self._cluster.signer(Topic.DECISIONS, record.partition).sign(record.key, value))]
        topic = self._cluster.name(Topic.DECISIONS)
        self._watch(await self._producer.send(topic, value, record.key, record.partition, headers=headers))

    def _watch(self, delivery):
        def note(_):
            if not delivery.cancelled() and delivery.exception():
                self._refusals.append(delivery.exception())

        delivery.add_done_callback(note)


@asynccontextmanager
async def fleet_on(cluster, kind=Fleet):
    starts = await cluster.ends(cluster.every_partition(Topic.OUTCOMES))
    async with cluster.sending() as producer, cluster.reader(starts) as consumer:
        fleet = kind(cluster, producer)
        async with running(fleet.follow(consumer)):
            yield fleet


async def calls_in_ledger(cluster):
    """How many claims each action has, since every call follows its own claim; and when its call started."""
    partitions, claims, called_at = cluster.every_partition(Topic.EXECUTIONS), collections.Counter(), {}
    decode = msgspec.json.Decoder(Execution).decode
    async with cluster.reader(await cluster.beginnings(partitions)) as consumer:
        async for records in read_up_to(consumer, await cluster.ends(partitions)):
            for line in (decode(record.value) for record in records):
                if line.claim:
                    claims[line.id] += 1 if line.claim == "claimed" else -1
                elif line.status == "executed":
                    called_at[line.id] = (line.at + 0.5) / 1000  # the ledger rounds down to a millisecond
    return claims, called_at


def percentiles(seconds):
    ordered = sorted(1000 * each for each in seconds)
    return round(ordered[len(ordered) // 2], 1), round(ordered[len(ordered) * 99 // 100], 1)
