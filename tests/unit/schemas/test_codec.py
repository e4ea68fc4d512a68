import io
import json
import warnings
from importlib.resources import files
from types import SimpleNamespace

import avro.io
import avro.schema
import msgspec
import pytest
from avro.compatibility import ReaderWriterCompatibilityChecker
from avro.errors import IgnoredLogicalType
from fastavro.schema import to_parsing_canonical_form
from hypothesis import given, settings
from hypothesis import strategies as st

from signoff.schemas.envelope import Clearance, Context, DeadLetter, Envelope, Inverse, Outcome, Phase
from signoff.schemas.serde.codec import CLEARANCE, CONTEXT, DEAD_LETTER, ENVELOPE, OUTCOME, schema_versions
from signoff.schemas.serde.proposal import decode_proposal
from support.simulated_gate import SimulatedGate

NAMES = sorted({file.name.split(".")[0] for file in (files("signoff.schemas") / "avro").iterdir()})


def an_envelope(text="é", amount=0.00001):
    gate = SimulatedGate("rules: [{id: all, action: '*', level: L3}]")
    fields = {"args": {"amount": amount, "note": text, "cc": "a@example.org"}, "labels": {"prompt": text}}
    action = gate.propose("refund", idempotency_key="k", **fields).outcome
    gate.vote(action)
    gate.finish(action, result='{"id":1}', inverse=Inverse('{"diff":{}}', "target"))
    return gate.changes.envelopes[action.id]


@given(st.text(max_size=20), st.floats(-1e12, 1e12), st.sampled_from(["avro", "json"]))
def test_an_envelope_comes_back_whole(text, amount, form):
    envelope = an_envelope(text, amount)
    assert ENVELOPE.decode(ENVELOPE.encode(envelope, form)) == envelope
    assert ENVELOPE.encode(envelope, "avro") == ENVELOPE.avro.encode(msgspec.to_builtins(envelope))


@given(st.lists(st.text() | st.integers(0, 70_000).map("é".__mul__), min_size=3, max_size=3), st.booleans())
def test_texts_of_any_length_are_as_fastavro_writes_and_reads_them(texts, is_null):
    name, proposal, basis = texts
    clearance = Clearance(name, Phase.DO, 1, "a", "t", "d", "c", "v", 5, 6, proposal, None if is_null else basis)
    data = CLEARANCE.avro.encode(msgspec.to_builtins(clearance))
    assert (CLEARANCE.encode(clearance, "avro"), CLEARANCE.decode(data)) == (data, clearance)


def values_of(schema):
    """Any value of an Avro type, with a record as an object."""
    match schema:
        case ["null", other]:
            return st.none() | values_of(other)
        case {"items": items}:
            return st.lists(values_of(items), max_size=2)
        case {"values": items}:
            return st.dictionaries(st.text(max_size=2), values_of(items), max_size=2)
        case {"fields": fields}:
            return st.builds(SimpleNamespace, **{field["name"]: values_of(field["type"]) for field in fields})
    numbers = {"int": st.integers(-(2**31), 2**31 - 1), "long": st.integers(-(2**63), 2**63 - 1), "double": st.floats()}
    return (numbers | {"string": st.text(max_size=3), "boolean": st.booleans()})[schema]


@pytest.mark.parametrize("codec", [ENVELOPE, OUTCOME, CLEARANCE, CONTEXT, DEAD_LETTER])
@settings(max_examples=15)
@given(st.data())
def test_any_value_of_a_schema_is_written_as_fastavro_writes_it(codec, data):
    value = data.draw(values_of(json.loads(to_parsing_canonical_form(codec.avro.versions[-1]))))
    assert codec.encode(value, "avro") == codec.avro.encode(msgspec.to_builtins(value, enc_hook=vars))


def test_a_number_that_no_long_holds_is_not_written():
    with pytest.raises(OverflowError):
        DEAD_LETTER.encode(DeadLetter("why", "topic", 0, 2**63, 0, None), "avro")


def test_envelopes_that_were_read_from_the_same_bytes_share_nothing_that_can_change():
    data = ENVELOPE.encode(an_envelope(), "avro")
    first = ENVELOPE.decode(data)
    first.history[0].actor = first.labels["prompt"] = first.approvals[0].roles[0] = first.rules[0] = "changed"
    first.history.clear()
    assert ENVELOPE.decode(data) == an_envelope()


def test_in_json_the_proposal_is_an_object_and_times_are_iso():
    document = json.loads(ENVELOPE.encode(an_envelope(), "json"))
    assert (document["proposal"]["args"]["note"], document["result"], document["format_version"]) == ("é", {"id": 1}, 2)
    assert document["history"][0]["at"] == document["approvals"][0]["at"] == "2027-01-15T08:00:00.000Z"


def test_a_proposal_that_apaches_library_wrote_is_read():
    with warnings.catch_warnings(action="ignore"):
        schema = avro.schema.parse(json.dumps(schema_versions("proposal")[-1]))
    out = io.BytesIO()
    out.write(b"\xc3\x01" + schema.fingerprint("CRC-64-AVRO"))
    avro.io.DatumWriter(schema).write({"type": "refund", "args": '{"amount": 40}'}, avro.io.BinaryEncoder(out))
    assert decode_proposal(out.getvalue(), 1000).canonical == b'{"args":{"amount":40},"type":"refund"}'


def test_apaches_library_reads_what_we_write_from_the_avsc_file():
    envelope = an_envelope()
    with warnings.catch_warnings(action="ignore"):
        schema = avro.schema.parse(json.dumps(schema_versions("envelope")[-1]))
    data = ENVELOPE.encode(envelope, "avro")
    read = avro.io.DatumReader(schema).read(avro.io.BinaryDecoder(io.BytesIO(data[10:])))
    # Apache's Python library leaves `{"type": "long"}` in a canonical form, where the specification has `"long"`.
    assert data[:10] == b"\xc3\x01" + avro.schema.parse(schema.canonical_form).fingerprint("CRC-64-AVRO")
    assert (read["digest"], read["proposal"], read["history"][0]["at"].year) == (
        envelope.digest,
        envelope.proposal,
        2027,
    )


@pytest.mark.parametrize(
    ("codec", "kind"),
    [(ENVELOPE, Envelope), (OUTCOME, Outcome), (CLEARANCE, Clearance), (CONTEXT, Context), (DEAD_LETTER, DeadLetter)],
)
def test_no_field_is_left_out_of_its_schema(codec, kind):
    def check(schema, described):
        for inner in schema if isinstance(schema, list) else []:
            check(inner, next(each for each in described.types if not isinstance(each, msgspec.inspect.NoneType)))
        if isinstance(schema, dict) and "items" in schema:
            check(schema["items"], described.item_type)
        if isinstance(schema, dict) and "fields" in schema:
            ours = {field.name: field.type for field in described.fields}
            assert {field["name"] for field in schema["fields"]} == set(ours)
            for field in schema["fields"]:
                check(field["type"], ours[field["name"]])

    check(codec.avro.versions[-1], msgspec.inspect.type_info(kind))


def incompatibilities(reader, writer):
    """As Apache's own library judges it."""
    with warnings.catch_warnings(action="ignore", category=IgnoredLogicalType):  # our `json`
        new, old = (avro.schema.parse(json.dumps(schema)) for schema in (reader, writer))
    result = ReaderWriterCompatibilityChecker().get_compatibility(new, old)
    return sorted({kind.value for kind in result.incompatibilities})


@pytest.mark.parametrize("name", NAMES)
def test_the_newest_schema_reads_every_version_and_the_check_would_notice_if_not(name):
    versions = schema_versions(name)
    newest = versions[-1]
    assert [incompatibilities(newest, version) for version in versions] == [[]] * len(versions)
    careless = newest | {"fields": [*newest["fields"], {"name": "added", "type": "string"}]}
    assert incompatibilities(careless, newest) == ["reader_field_missing_default_value"]
