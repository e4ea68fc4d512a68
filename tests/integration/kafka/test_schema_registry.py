"""The schema registry, trace headers and dead letters, with Confluent's own serializers at the other end."""

import json
import uuid

import pytest
from aiokafka.admin import RecordsToDelete
from confluent_kafka.schema_registry import (
    SchemaRegistryClient,
    header_schema_id_serializer,
    prefix_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from signoff.schemas.envelope import DeadLetter
from signoff.schemas.ids import keyed_id
from signoff.schemas.serde.codec import DEAD_LETTER, OUTCOME
from signoff.schemas.serde.confluent import HEADER
from signoff.schemas.serde.proposal import PROPOSAL_SCHEMA
from signoff.schemas.signing import AGENT_SIGNATURE, sign_proposal
from signoff.schemas.topics import Topic
from signoff.streams.kafka.cluster import Cluster
from support.deployment import secret_of
from support.processes import eventually
from support.registry import PASSWORD, USERNAME, LocalRegistry

POLICY = """
rules:
  - {id: note, action: note, level: L1}
  - {id: refund, action: refund, level: L3}
"""
PARENT, STATE = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01", "vendor=a b,other=2"
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}


def own_schema(*arguments, name="Note"):
    args = {"type": "record", "name": "Args", "fields": [{"name": each, "type": "string"} for each in arguments]}
    fields = [{"name": each, "type": "string"} for each in ("type", "agent", "idempotency_key")]
    return json.dumps({"type": "record", "name": name, "fields": [*fields, {"name": "args", "type": args}]})


@pytest.fixture(scope="module")
def registry():
    with LocalRegistry() as registry:
        registry.client = SchemaRegistryClient({"url": registry.url, "basic.auth.user.info": f"{USERNAME}:{PASSWORD}"})
        yield registry


@pytest.fixture(scope="module")
def gate(deploy_for_module, registry, target):
    gate = deploy_for_module(POLICY, {"backend": target.connector()}, kafka={"registry": registry.settings()})
    gate.start(env={"SIGNOFF_LOG_FORMAT": "json"})
    return gate


def note(**fields):
    return {"type": "note", "agent": "sales-agent", "idempotency_key": uuid.uuid4().hex} | fields


def serialized(registry, proposal, schema, in_header=False, serializer=AvroSerializer):
    framing = header_schema_id_serializer if in_header else prefix_schema_id_serializer
    settings, context = BY_TOPIC | {"schema.id.serializer": framing}, SerializationContext("t", MessageField.VALUE, [])
    write = serializer(schema_str=schema, schema_registry_client=registry.client, conf=settings)
    return write(proposal, context), context.headers


def send(gate, value, headers=(), signed=None, by="sales-agent", **record):
    signature = sign_proposal(secret_of(by), signed or value)
    return gate.produce(Topic.PROPOSED, value, headers=[*headers, (AGENT_SIGNATURE, signature)], **record)


def home_of(gate, proposal):
    return Cluster(gate.config).partition_for(proposal["idempotency_key"].encode())


def action_of(gate, proposal):
    return {"id": keyed_id(proposal["agent"], proposal["idempotency_key"], home_of(gate, proposal))}


def assert_ran_once(gate, target, proposal, args):
    envelope = gate.settled(action_of(gate, proposal))
    assert (envelope["status"], envelope["proposal"].get("args")) == ("executed", args)
    assert target.calls[envelope["id"]] == 1


@pytest.mark.parametrize("in_header", [False, True])
def test_proposals_in_our_schema_their_own_and_json_schema(gate, registry, target, in_header):
    args = {"text": "größer"}
    for proposal, schema, serializer in [
        (note(args=json.dumps(args)), json.dumps(PROPOSAL_SCHEMA), AvroSerializer),
        (note(args=args), '{"title": "Note", "type": "object"}', JSONSerializer),
    ]:
        send(
            gate, *serialized(registry, proposal, schema, in_header, serializer), partition=1 - home_of(gate, proposal)
        )
        assert_ran_once(gate, target, proposal, args)
    value, headers = serialized(registry, proposal := note(args=args), own_schema("text"), in_header)
    send(gate, value, headers, signed=dict(headers).get(HEADER, b"") + value)
    assert_ran_once(gate, target, proposal, args)


def test_another_schema_in_the_header_cannot_give_signed_bytes_another_meaning(gate, registry):
    proposal = note(args={"payer": "a", "payee": "b"})
    value, headers = serialized(registry, proposal, own_schema("payer", "payee"), in_header=True)
    _, swapped = serialized(registry, proposal, own_schema("payee", "payer"), in_header=True)
    for signed in (value, dict(headers)[HEADER] + value):
        assert "wrong signature" in gate.dead_letter(send(gate, value, swapped, signed)).reason


def test_a_schema_that_cannot_be_had_or_used_is_a_dead_letter(gate, registry):
    protobuf = registry.add('syntax = "proto3";', "PROTOBUF")["id"]
    registry.knows_guids = False
    for value, reason in [
        (b"\0" + (999).to_bytes(4) + b"{}", "does not give schema 999"),
        (b"\0" + protobuf.to_bytes(4) + b"\0", "only Avro and JSON Schema"),
        (b"\1" + bytes(16) + b"{}", "does not give schema 00000000-"),
    ]:
        assert reason in gate.dead_letter(send(gate, value)).reason
    registry.knows_guids = True


def read_as_confluent_does(registry, record, reader_schema=None):
    context = SerializationContext(record.topic, MessageField.VALUE, list(record.headers))
    return AvroDeserializer(registry.client, reader_schema, conf=BY_TOPIC)(record.value, context)


def assert_public_topics_are_readable(gate, registry, in_header):
    action = gate.propose("refund", context={"mail": "please"})
    assert gate.decide(action).status == 200 and gate.settled(action)["status"] == "executed"
    for topic in (Topic.PENDING, Topic.APPROVED, Topic.AUDIT, Topic.OUTCOMES):
        records = [each for each in gate.records(topic) if each.key.startswith(action["id"].encode()) and each.value]
        assert {(HEADER in dict(each.headers), each.value[0] == 0) for each in records} == {(in_header, not in_header)}
        assert {read_as_confluent_does(registry, each)["digest"] for each in records} == {action["digest"]}
        assert f"{gate.config.kafka.topic_name(topic)}-value" in registry.subjects
    outcome = read_as_confluent_does(registry, records[-1], json.dumps(OUTCOME.avro.versions[-1]))
    assert outcome["status"] == "executed" and "signoff_encoding" not in outcome
    sent = send(gate, b'"nonsense"')
    gate.dead_letter(sent)
    [letter] = [each for each in gate.records(Topic.DEAD_LETTER) if each.key.endswith(b" 0 %d" % sent.offset)]
    assert read_as_confluent_does(registry, letter)["value"] == '"nonsense"'


def test_what_we_write_is_read_by_confluents_deserializer(gate, registry):
    assert_public_topics_are_readable(gate, registry, in_header=False)


def test_registering_schemas_is_no_operators_deed(gate):
    gate.propose("refund", target="so that the gate has logged all that came before")
    assert gate.command("audit", "search", "--type", "signoff.*").stdout == ""


def traces_at(target, action):
    return [
        (each.headers.get("traceparent"), each.headers.get("tracestate"))
        for each in target.received
        if each.body["id"] == action["id"]
    ]


def test_a_trace_reaches_the_target_across_a_wait_and_is_not_in_the_digest(gate, target):
    headers = {"Traceparent": PARENT, "tracestate": STATE}
    proposal = note(type="refund")
    action = gate.request("POST", "/v1/actions?wait=60", "sales-agent", proposal, headers).json()
    again = gate.post(proposal).json()
    assert (again["digest"], again["replayed"]) == (action["digest"], True)
    gate.decide(action)
    gate.settled(action)
    assert traces_at(target, action) == [(PARENT, STATE)]


@pytest.mark.parametrize(
    ("sent", "received"),
    [
        ((PARENT, STATE), (PARENT, STATE)),
        ((PARENT, "key=ghp_" + "aB3dE6gH9" * 4), (PARENT, None)),
        ((PARENT + "\r\nAuthorization: x", STATE), (None, None)),
    ],
)
def test_a_trace_in_kafka_headers_survives_forwarding(gate, target, sent, received):
    proposal, headers = note(), [("traceparent", sent[0].encode()), ("tracestate", sent[1].encode())]
    send(gate, json.dumps(proposal).encode(), headers, partition=1 - home_of(gate, proposal))
    assert_ran_once(gate, target, proposal, None)
    assert traces_at(target, action_of(gate, proposal)) == [received]


def test_a_registry_that_is_away_holds_proposals_but_no_decision_and_no_restore(gate, registry, target):
    waiting, proposal = gate.propose("refund", idempotency_key="waiting"), note(args={"new": "schema"})
    home = home_of(gate, waiting)
    value, _ = serialized(registry, proposal, own_schema("new"))
    letters = len(gate.records(Topic.DEAD_LETTER))
    registry.password = "rotated"  # so it refuses this schema, as it refuses everything
    send(gate, value, partition=home)
    gate.processes[-1].until_it_says("answers HTTP 403")
    assert gate.decide(waiting).status == 200 and gate.settled(waiting)["status"] == "executed"
    entries = [json.loads(line) for line in gate.processes[-1].log.read_text().splitlines() if "HTTP 403" in line]
    assert (entries[0]["level"], set(entries[0])) == ("WARNING", {"time", "level", "logger", "message"})

    registry.stop()
    gate.processes[-1].stop()
    gate.empty_the_disk()
    gate.start().until_it_says("proposals wait on")
    assert gate.envelope(waiting)["status"] == "executed"
    assert len(gate.records(Topic.DEAD_LETTER)) == letters

    registry.password = PASSWORD
    registry.start()
    assert_ran_once(gate, target, proposal, {"new": "schema"})


def place(sent):
    return f"{sent.partition}:{sent.offset}"


def test_a_replay_sends_the_agents_own_record_and_vouches_for_nobody(gate, registry, target):
    """The cause is an agent whose key the gate does not have yet. The restart also moves to header framing."""
    whole = note(agent="new-agent", args={"text": "long " * 20_000}, context={"mail": "not in the letter"})
    forged, keyless = note(agent="new-agent"), {"type": "note", "agent": "new-agent"}
    sent = [send(gate, json.dumps(each).encode(), by="new-agent") for each in (whole, keyless)]
    sent.append(send(gate, json.dumps(forged).encode(), by="an intruder"))
    letters = [gate.dead_letter(each) for each in sent]
    assert len(letters[0].value) < len(whole["args"]["text"])
    planted = DeadLetter("agent new-agent has no key", sent[0].topic, 0, 0, letters[0].at, None)
    gate.produce(Topic.DEAD_LETTER, DEAD_LETTER.encode(planted, "avro"), b"key")

    gate.processes[-1].stop()
    gate.settings["agents"]["new-agent"] = {"key": secret_of("new-agent")}
    gate.settings["kafka"]["registry"]["framing"] = "header"
    gate.save_settings()
    gate.start()
    replay = gate.command("dead-letter", "replay", "--matching", "NEW-AGENT has no key", "--json")
    lines = {line["id"]: line for line in map(json.loads, replay.stdout.splitlines())}
    assert {name: line["replayed"] for name, line in lines.items()} == dict(
        zip(map(place, sent), [True, False, True], strict=True)
    )
    assert replay.returncode == 1 and "--keyless" in lines[place(sent[1])]["detail"]
    assert_ran_once(gate, target, whole, whole["args"])

    def refused_again():
        listed = gate.command("dead-letter", "list", "--since", "1h", "--matching", "wrong signature", "--json").stdout
        return forged["idempotency_key"] in listed

    eventually(refused_again)
    assert target.calls[action_of(gate, forged)["id"]] == 0
    assert_public_topics_are_readable(gate, registry, in_header=True)
    assert gate.command("audit", "verify").returncode == 0  # over both framings


def test_what_kafka_no_longer_holds_is_not_replayed_from_its_letter(gate):
    gate.dead_letter(sent := gate.produce(Topic.PROPOSED, json.dumps(note()).encode()))
    gate.with_cluster(lambda c: c.admin.delete_records({sent.topic_partition: RecordsToDelete(sent.offset + 1)}))
    replay = gate.command("dead-letter", "replay", place(sent))
    assert replay.returncode == 1 and "no longer holds" in replay.stdout
