"""Writes what a long history leaves once Kafka has compacted it: each action's last envelope, and its ledger line.

Running ten million actions would take half an hour. These are copies of one that really ran, each with its own id,
key, target and digest, and the gate's own code signs and seals them.
"""

import copy
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat

import job
import msgspec
import uvloop

from signoff.processors.executor.ledger import ledger_key
from signoff.processors.gate.changes import Changes
from signoff.schemas import ids
from signoff.schemas.envelope import Entry, Phase, Status
from signoff.schemas.messages import Execution
from signoff.schemas.proposal import digest_of
from signoff.schemas.serde.codec import ENVELOPE
from signoff.schemas.topics import Topic
from signoff.streams.gate.envelope_store import EnvelopeStore
from signoff.streams.kafka.cluster import connect
from signoff.streams.runtime.changelog import Changelog
from signoff.streams.runtime.mirror import KeyedRecord
from support.lanes import an_open_lane, commit_offset
from support.simulated_gate import SimulatedGate

PER_COMMIT = 5000
RAN = 1  # the number of the job's proposal that is copied


def seed(deployment, count):
    """No worker may be running, and the job's proposal RAN must be the only one that has run."""
    ran = ENVELOPE.decode(deployment.records(Topic.AUDIT)[-1].value)
    partitions = deployment.config.kafka.partitions
    with ProcessPoolExecutor(partitions) as pool:
        list(pool.map(_seed, repeat(deployment.config), range(partitions), repeat(ran), repeat(count // partitions)))


def traffic_as_envelopes():
    """The job's traffic as if it had run, one action in each millisecond. They are not signed, so only for a table."""
    gate = SimulatedGate(job.POLICY)
    ran = gate.get(gate.propose("crm.update", args={"amount": 1}).outcome.id)
    ran.status, ran.expires_at = Status.EXECUTED, None
    for at, (key, value) in enumerate(job.endless_traffic("seed", shapes=5000)):
        envelope, content = copy.copy(ran), msgspec.json.decode(value)
        envelope.idempotency_key, envelope.labels = content.pop("idempotency_key"), content.pop("labels")
        envelope.agent, envelope.type = content["agent"], content["type"]
        envelope.id, envelope.team = ids.keyed_id(envelope.agent, key.decode(), 0), envelope.agent.partition("-")[0]
        envelope.proposal = msgspec.json.encode(content).decode()
        steps = ("proposed", envelope.agent), ("approved", "policy"), ("executed", "executor")
        envelope.history = [Entry(at, event, actor, "") for event, actor in steps]
        yield envelope


def _seed(config, partition, ran, count):
    async def write():
        async with (
            connect(config) as cluster,
            an_open_lane(cluster, "gate", partition) as gate,
            an_open_lane(cluster, "executor", partition) as executor,
        ):
            envelopes = await EnvelopeStore.restore(gate, gate.control)
            ledger = await Changelog.restore(executor, executor.control, Topic.EXECUTIONS)
            for first in range(0, count, PER_COMMIT):
                copies = [_copy(ran, partition, number) for number in range(first, min(count, first + PER_COMMIT))]
                envelopes.write(gate.output, Changes({each.id: each for each in copies}))
                await gate.commit()
                ledger.write([_line(each) for each in copies])
                ends = await executor.commit()
            await commit_offset(gate, Topic.EXECUTIONS, ends[gate.tp(Topic.EXECUTIONS)])  # it has read them

    uvloop.run(write())


def _line(envelope):
    line = Execution(envelope.id, Phase.DO, 1, envelope.digest, envelope.history[-1].at, status=Status.EXECUTED)
    return KeyedRecord(ledger_key(line), msgspec.json.encode(line), b"result")


def _copy(ran, partition, number):
    envelope, name = copy.copy(ran), f"{partition}-{number:08d}"
    envelope.idempotency_key = f"seed-{name}"
    envelope.id = ids.keyed_id(job.AGENT, envelope.idempotency_key, partition)
    envelope.proposal = ran.proposal.replace(f"{RAN:08d}", name)
    envelope.digest = digest_of(envelope.proposal.encode())
    return envelope
