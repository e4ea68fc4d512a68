"""No record stops a lane for good, leaks a secret, or is skipped when it may be a veto."""

import itertools
import json
import random
import sys

import pytest
from aiokafka import AIOKafkaProducer

from signoff.processors.audit.seal import STAMP
from signoff.schemas.ids import partition_of
from signoff.schemas.serde.codec import DEAD_LETTER
from signoff.schemas.signing import AGENT_SIGNATURE, sign_proposal
from signoff.schemas.topics import Topic
from support.deployment import secret_of
from support.processes import eventually

POLICY = """
rules:
  - {id: note, action: [note, visit], level: L1}
  - {id: deploy, action: deploy, level: L3}
  - {id: publish, action: publish, level: L3, veto: 1h}
limits:
  - {id: visits, action: visit, per: args.customer, max: 5, window: 1s}
"""
TOKEN = "ghp_" + "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8bC0eF1hJ3"

# `signoff`, with a fault in the code that writes an envelope, and one type that takes long to classify.
WITH_A_FAULT = """
import time
from signoff.cli.main import main
from signoff.processors.policy import Policy
from signoff.schemas.serde.codec import ENVELOPE
encode = ENVELOPE.encode
def faulty(envelope, form):
    if "poison" in envelope.proposal or envelope.history[-1].reason == "poison":
        raise ZeroDivisionError
    return encode(envelope, form)
ENVELOPE.encode = faulty
classify = Policy.classify
def slowly(policy, proposal, **known):
    time.sleep(0.3 * (proposal.type == "costly"))
    return classify(policy, proposal, **known)
Policy.classify = slowly
main()
"""


@pytest.fixture(scope="module")
def gate(deploy_for_module):
    gate = deploy_for_module(POLICY)
    gate.start(command=(sys.executable, "-c", WITH_A_FAULT))
    return gate


def test_a_secret_that_is_sent_over_http_is_on_no_topic(gate):
    assert gate.propose("note", args={"token": TOKEN})["status"] == "blocked"
    assert gate.propose("note", target="x", context=f"export GITHUB_TOKEN={TOKEN}")["status"] == "executed"
    assert gate.post({"type": "note", "target": "x", "idempotency_key": TOKEN}).status == 422
    waiting = gate.propose("deploy", args={"text": "hello"})
    assert gate.act(waiting, "edit", digest=waiting["digest"], args={"text": TOKEN}).status == 422
    assert gate.act(waiting, "edit", digest=waiting["digest"], args={"text": "goodbye"}).status == 200
    assert [topic for topic in Topic if any(TOKEN in repr(record) for record in gate.records(topic))] == []


def test_a_decision_that_cannot_be_read_stops_its_action(gate):
    action = gate.propose("publish", target="x")

    async def send(cluster):
        value = json.dumps({"type": "LaterKindOfVeto", "id": action["id"]}).encode()
        async with cluster.sending() as producer:
            await cluster.send(producer, Topic.DECISIONS, partition_of(action["id"]), action["id"].encode(), value)

    gate.with_cluster(send)
    eventually(lambda: gate.envelope(action)["status"] == "blocked", seconds=20)


def test_a_strangers_decision_reaches_nothing_in_the_store(gate):
    sent = gate.produce(Topic.DECISIONS, b"{}", b"\0mirrors", headers=[("signoff-mac", b"1 deadbeef 00 ")])
    assert "not one in signing_key" in gate.dead_letter(sent).reason


def test_a_budget_in_which_nothing_counts_any_more_is_deleted(gate):
    for customer in range(5):
        assert gate.propose("visit", args={"customer": customer})["status"] == "executed"
    eventually(lambda: not any({each.key: each.value for each in gate.records(Topic.BUDGETS)}.values()), seconds=40)
    assert gate.command("audit", "verify").returncode == 0


def test_a_huge_header_on_the_wrong_partition_is_a_dead_letter(gate):
    value = json.dumps({"type": "note", "agent": "sales-agent", "target": "x", "idempotency_key": "huge"}).encode()
    headers = [(AGENT_SIGNATURE, sign_proposal(secret_of("sales-agent"), value)), ("padding", bytes(2_400_000))]

    async def send(cluster):
        wrong = 1 - cluster.partition_for(b"huge")
        async with AIOKafkaProducer(**cluster.connection, compression_type="gzip", max_request_size=2**22) as producer:
            return await producer.send_and_wait(cluster.name(Topic.PROPOSED), value, None, wrong, headers=headers)

    assert "larger than the limit" in gate.dead_letter(gate.with_cluster(send)).reason


def test_costly_proposals_do_not_share_a_batch_so_other_work_gets_its_turn(gate):
    async def send(cluster):
        keys = (key for n in range(99) if cluster.partition_for((key := f"costly{n}").encode()) == 0)
        async with cluster.sending() as producer:
            batch = producer.create_batch()
            for key in itertools.islice(keys, 3):
                fields = {"type": "costly", "agent": "sales-agent", "target": "x" * 70_000, "idempotency_key": key}
                value = json.dumps(fields).encode()
                headers = [(AGENT_SIGNATURE, sign_proposal(secret_of("sales-agent"), value))]
                assert batch.append(key=None, value=value, timestamp=None, headers=headers)
            await (await producer.send_batch(batch, cluster.name(Topic.PROPOSED), partition=0))

    gate.with_cluster(send)
    eventually(lambda: len(gate.search("type=costly")) == 3)
    written = [record for record in gate.records(Topic.AUDIT) if b"costly" in record.value]
    assert [STAMP in dict(record.headers) for record in written] == [True] * 3  # each ends a transaction


def test_a_record_that_keeps_failing_is_refused_alone(gate):
    async def send(cluster):
        async with cluster.sending() as producer:
            sending = []
            for name in ("before", "poison", "after"):
                key = next(key for n in range(99) if cluster.partition_for((key := f"{name}{n}").encode()) == 0)
                fields = {"type": "note", "agent": "sales-agent", "target": name, "idempotency_key": key}
                value = json.dumps(fields | {"labels": {"test": "failing"}}).encode()
                headers = [(AGENT_SIGNATURE, sign_proposal(secret_of("sales-agent"), value))]
                sending.append(await producer.send(cluster.name(Topic.PROPOSED), value, None, 0, headers=headers))
            return [await each for each in sending][1]

    sent = gate.with_cluster(send)
    assert f"offset {sent.offset} of {sent.topic}" in gate.dead_letter(sent).reason
    eventually(lambda: len(gate.search("status=executed&label=test=failing")) == 2)
    assert (
        sum("again and again" in DEAD_LETTER.decode(each.value).reason for each in gate.records(Topic.DEAD_LETTER)) == 1
    )

    action = gate.propose("publish", target="y")
    gate.decide(action, "reject", reason="poison")
    assert gate.settled(action)["status"] == "blocked"


def test_a_store_that_is_damaged_where_it_does_not_look_at_start_is_rebuilt(deploy):
    gate, draw = deploy(POLICY, kafka={"partitions": 1}), random.Random(1)
    texts = ["".join(draw.choices("abcdefghij ", k=40_000)) for _ in range(12)]  # each fills a block of its own

    def propose_all():
        return [gate.propose("note", args={"text": text}, idempotency_key=text[:20]) for text in texts]

    process, ran = gate.start(), propose_all()
    process.stop()
    gate.start().stop()  # a restore writes the store's files
    for file in gate.config.data_dir.glob("lanes/*/*/gate-0/*.sst"):
        if len(data := bytearray(file.read_bytes())) > 100_000:
            data[len(data) // 2 : len(data) // 2 + 100] = bytes(100)
            file.write_bytes(data)
    process = gate.start()
    assert [(each["id"], each["replayed"]) for each in propose_all()] == [(each["id"], True) for each in ran]
    assert "StoreDamaged" in process.log.read_text()
