"""An envelope of version 1 gets the newer fields from its history, with the values that the gate would have stored."""

import io
import json

import fastavro
import msgspec
import pytest
from fastavro.schema import fingerprint, to_parsing_canonical_form

from signoff.schemas.envelope import Inverse, Notice, Phase, Status
from signoff.schemas.messages import Execution, Notify, PermitClaim, PermitResult, Resolve, Retry, UndoRequest
from signoff.schemas.route import Route
from signoff.schemas.serde.codec import AVRO_MARKER, ENVELOPE, schema_versions
from support.simulated_gate import SimulatedGate

VERSION_1 = schema_versions("envelope")[0]
POLICY = "rules: [{id: all, action: '*', level: L3}]"


def as_version_1(envelope, form):
    if form == "json":
        whole = json.loads(ENVELOPE.encode(envelope, "json"))
        document = {field["name"]: whole[field["name"]] for field in VERSION_1["fields"]}
        if document["undo"]:
            del document["undo"]["cleared_at"]
        return json.dumps(document | {"format_version": 1}).encode()
    canonical, out = to_parsing_canonical_form(VERSION_1), io.BytesIO()
    fastavro.schemaless_writer(out, json.loads(canonical), msgspec.to_builtins(envelope))
    return AVRO_MARKER + bytes.fromhex(fingerprint(canonical, "CRC-64-AVRO")) + out.getvalue()


def facts(envelope):
    times = envelope.moved_at, envelope.cleared_at, envelope.asked_people_at
    return times, envelope.claimed, envelope.doubt_notified, envelope.undo


def a_permit_that_is_retried():
    gate = SimulatedGate(POLICY, route=lambda *_: Route("tools", report_within_ms=60_000))
    action = gate.propose("deploy", target="x", idempotency_key="k").outcome
    yield gate, action
    gate.vote(action)
    yield gate, action
    for event in (
        PermitClaim("agent", action.digest, id=action.id),
        PermitResult("agent", action.digest, "failed", None, "", id=action.id),
        Retry(action.digest, "clerk", id=action.id),
    ):
        gate.step(event)
        yield gate, action


def an_undo_that_is_in_doubt_twice():
    gate = SimulatedGate(POLICY)
    action = gate.propose("refund", target="x", idempotency_key="k").outcome
    gate.vote(action)
    yield gate, action
    gate.finish(action, inverse=Inverse('{"diff":{}}', "target"))
    yield gate, action
    for attempt, ending in ((1, "failed"), (2, "executed")):
        for event in (
            UndoRequest(attempt, "clerk", "", force=True, id=action.id),
            Execution(action.id, Phase.UNDO, attempt, action.digest, gate.now, status=Status.IN_DOUBT),
            Notify(action.digest, Notice.IN_DOUBT, 2**62, id=action.id),
            Resolve(action.digest, attempt, ending, "clerk", "", id=action.id),
        ):
            gate.step(event)
            yield gate, action


@pytest.mark.parametrize("form", ["avro", "json"])
@pytest.mark.parametrize("story", [a_permit_that_is_retried, an_undo_that_is_in_doubt_twice])
def test_after_every_event_the_history_gives_what_the_gate_stored(story, form):
    seen = []
    for gate, action in story():
        stored = gate.changes.envelopes[action.id]
        assert facts(ENVELOPE.decode(as_version_1(stored, form))) == facts(stored)
        assert facts(stored) not in seen  # each event of a story changes one of them
        seen.append(facts(stored))
        gate.now += 1000


def test_a_newer_envelope_is_not_read_from_its_history():
    gate, action = next(step for step in a_permit_that_is_retried() if step[0].get(step[1].id).claimed)
    envelope = gate.get(action.id)
    del envelope.history[1:]
    assert facts(ENVELOPE.decode(ENVELOPE.encode(envelope, "avro"))) == facts(gate.get(action.id))
