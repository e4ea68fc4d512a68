"""Agents, and intruders, who write to the topics themselves."""

import json
import time

import msgspec
import pytest
from aiokafka.admin import NewPartitions
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy

from signoff.schemas import ids
from signoff.schemas.messages import Vote
from signoff.schemas.serde.codec import CLEARANCE
from signoff.schemas.signing import AGENT_SIGNATURE, OUR_SIGNATURE, Signer, sign_proposal
from signoff.schemas.topics import Topic
from signoff.streams.kafka.cluster import Cluster
from support.avro_proposals import encode_proposal
from support.deployment import events, secret_of
from support.processes import eventually

POLICY = """
rules:
  - {id: note, action: note, level: L1}
  - {id: deploy, action: deploy, level: L3}
"""


@pytest.fixture(scope="module")
def gate(deploy_for_module, target):
    deployment = deploy_for_module(POLICY, {"backend": target.connector()}, kafka={"format": "json"})
    deployment.start()
    return deployment


def action_with(gate, key):
    return {"id": ids.keyed_id("sales-agent", key, Cluster(gate.config).partition_for(key.encode()))}


def send_as_signoff(gate, topic, record, value):
    async def send(cluster):
        async with cluster.sending() as producer:
            await cluster.send(producer, topic, record.partition, record.key, value)

    gate.with_cluster(send)


def test_json_and_avro_on_any_partition_are_one_action(gate, target):
    proposal = {"type": "note", "agent": "sales-agent", "args": {"text": "你好"}, "idempotency_key": "anywhere"}
    for partition in (0, 1):
        gate.produce_proposal(proposal, partition=partition)
        gate.produce_proposal(encode_proposal(proposal), partition=partition, key=b"another hash")
    action = action_with(gate, "anywhere")

    def outcomes():
        return [
            each
            for each in (json.loads(record.value) for record in gate.records(Topic.OUTCOMES))
            if each["id"] == action["id"]
        ]

    eventually(lambda: len(outcomes()) == 4)
    assert sum(outcome["replayed"] for outcome in outcomes()) == 3
    envelope = gate.settled(action)
    assert (envelope["status"], envelope["verified"], target.calls[action["id"]]) == ("executed", True, 1)
    on_the_topic = [
        json.loads(record.value) for record in gate.records(Topic.AUDIT) if record.key == action["id"].encode()
    ]
    eventually(lambda: on_the_topic[-1] == gate.envelope(action) | {"format_version": 2})


def test_each_bad_record_is_a_dead_letter_and_the_partition_moves_on(gate):
    good = json.dumps({"type": "note", "agent": "sales-agent", "target": "x"}).encode()
    sent = {
        "not JSON": gate.produce_proposal(b"\x07junk"),
        "no known Avro schema": gate.produce_proposal(b"\xc3\x01" + bytes(20)),
        "type: this field is required": gate.produce_proposal({"args": {}}),
        "nested deeper than 64": gate.produce_proposal(b"[" * 100 + b"]" * 100),
        "larger than the limit": gate.produce_proposal({"type": "note", "args": {"text": "x" * 300_000}}),
        "wrong signature": gate.produce(Topic.PROPOSED, good, headers=[(AGENT_SIGNATURE, b"00" * 32)]),
        "unsigned": gate.produce(Topic.PROPOSED, good, headers=[(OUR_SIGNATURE, b"1 0 0 sales-agent r")]),
        "no value": gate.produce(Topic.PROPOSED, None, key=b"k"),
    }
    for reason, record in sent.items():
        assert reason in gate.dead_letter(record).reason
    gate.produce_proposal({"type": "note", "target": "x", "idempotency_key": "after"})
    assert gate.settled(action_with(gate, "after"))["status"] == "executed"


def test_a_header_whose_name_is_not_text_stops_nothing(gate):
    class Latin1(str):
        def encode(self, *_):
            return super().encode("latin-1")

    async def send(cluster):
        async with cluster.sending() as producer:
            batch = producer.create_batch()
            batch._builder = _DefaultRecordBatchBuilderPy(2, 4, 0, -1, -1, 0, 100_000)
            producer._txn_manager = producer._sender._txn_manager = producer._message_accumulator._txn_manager = None
            for key, name in (("before", "plain"), ("odd", Latin1("café")), ("behind", "plain")):
                value = json.dumps(
                    {"type": "note", "agent": "sales-agent", "target": "x", "idempotency_key": key}
                ).encode()
                headers = [(name, b""), (AGENT_SIGNATURE, sign_proposal(secret_of("sales-agent"), value))]
                batch.append(key=None, value=value, timestamp=None, headers=headers)
            await (await producer.send_batch(batch, cluster.name(Topic.PROPOSED), partition=0))

    gate.with_cluster(send)
    envelopes = [gate.settled(action_with(gate, key)) for key in ("before", "odd", "behind")]
    assert [events(envelope) for envelope in envelopes] == [["proposed", "approved", "executed"]] * 3


def test_a_key_conflict_is_a_dead_letter(gate):
    action = gate.propose("note", target="first", idempotency_key="taken")
    sent = gate.produce_proposal(
        {"type": "note", "target": "second", "idempotency_key": "taken"}, partition=ids.partition_of(action["id"])
    )
    assert gate.dead_letter(sent).action_id == action["id"]


def test_context_is_for_reviewers_and_never_reaches_the_audit_topic(gate):
    """The key is fixed, since a random one may look like a secret, and the proposal is then sent encrypted."""
    action = gate.propose("deploy", target="x", idempotency_key="with-context", context={"mail": "raw customer words"})
    gate.decide(action)
    gate.settled(action)
    held = {topic: [r for r in gate.records(topic) if b"raw customer words" in (r.value or b"")] for topic in Topic}
    assert {topic for topic, records in held.items() if records} == {Topic.PROPOSED, Topic.PENDING}
    assert [r.value for r in gate.records(Topic.PENDING) if r.key == held[Topic.PENDING][0].key][-1] is None


def test_a_proposal_that_lay_too_long_goes_to_a_person_even_when_forwarded(gate):
    action, long_ago = action_with(gate, "old"), int(time.time() - 2 * 86400) * 1000
    gate.produce_proposal(
        {"type": "note", "target": "x", "idempotency_key": "old"},
        partition=1 - ids.partition_of(action["id"]),
        at=long_ago,
    )
    assert eventually(lambda: gate.envelope(action, wait=1)["waiting_for"]) == "human"


def test_a_forged_clearance_runs_nothing_and_a_true_one_never_runs_again(gate, target):
    ran, waiting = gate.propose("note", args={"amount": 1}), gate.propose("deploy", target="prod")
    [true] = (record for record in gate.records(Topic.APPROVED) if record.key == ran["id"].encode())
    envelope, home = gate.envelope(waiting), ids.partition_of(waiting["id"])
    forged = json.dumps(
        json.loads(true.value) | {name: envelope[name] for name in ("id", "digest", "proposal", "type")}
    ).encode()
    key = waiting["id"].encode()
    with_another_key = Signer(["x" * 32], gate.config.kafka.prefix, Topic.APPROVED, home).sign(key, forged)
    attempts = [
        gate.produce(Topic.APPROVED, forged, key, home),
        gate.produce(Topic.APPROVED, forged, key, home, true.headers),
        gate.produce(Topic.APPROVED, forged, key, home, [(OUR_SIGNATURE, with_another_key)]),
        gate.produce(
            Topic.APPROVED, true.value.replace(b'"amount":1', b'"amount":9'), true.key, true.partition, true.headers
        ),
        gate.produce(Topic.APPROVED, true.value, true.key, 1 - true.partition, true.headers),
    ]
    gate.produce(Topic.APPROVED, true.value, true.key, true.partition, true.headers)
    last = gate.produce(Topic.APPROVED, b"", b"", true.partition)
    for attempt in (*attempts, last):
        assert "sign" in gate.dead_letter(attempt).reason
    assert gate.propose("note", args={"amount": 2})["status"] == "executed"
    assert (target.calls[ran["id"]], target.calls[waiting["id"]]) == (1, 0)


def test_even_a_signed_clearance_must_match_its_digest(gate, target):
    ran = gate.propose("note", args={"amount": 1})
    [true] = (record for record in gate.records(Topic.APPROVED) if record.key == ran["id"].encode())
    changed = CLEARANCE.decode(true.value)
    changed.proposal, changed.attempt = changed.proposal.replace(":1", ":9000"), 2
    send_as_signoff(gate, Topic.APPROVED, true, CLEARANCE.encode(changed, "json"))
    eventually(lambda: any(b"does not match the digest" in record.value for record in gate.records(Topic.DEAD_LETTER)))
    assert target.calls[ran["id"]] == 1


def test_a_forged_vote_approves_nothing(gate, target):
    approved, waiting = gate.propose("deploy", target="a"), gate.propose("deploy", target="b")
    gate.decide(approved)
    [true] = (record for record in gate.records(Topic.DECISIONS) if record.key == approved["id"].encode())
    vote = msgspec.json.encode(Vote(waiting["digest"], "approve", "lead", ["approver"], "", id=waiting["id"]))
    for headers in ((), true.headers):
        sent = gate.produce(Topic.DECISIONS, vote, waiting["id"].encode(), ids.partition_of(waiting["id"]), headers)
        assert "sign" in gate.dead_letter(sent).reason
    assert (gate.envelope(waiting)["status"], target.calls[waiting["id"]]) == ("pending_approval", 0)


def test_a_partition_that_was_added_later_is_forwarded(gate, target):
    gate.with_cluster(lambda cluster: cluster.admin.create_partitions({cluster.name(Topic.PROPOSED): NewPartitions(3)}))
    time.sleep(1)  # for the new partition to get its leader
    gate.produce_proposal({"type": "note", "target": "x", "idempotency_key": "grown"}, partition=2)
    assert gate.settled(action_with(gate, "grown"))["status"] == "executed"
