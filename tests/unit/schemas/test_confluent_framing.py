"""Proposals in the schema registry's framing."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signoff.schemas.errors import InvalidProposal
from signoff.schemas.serde.confluent import Framed, Framing, Writer
from signoff.schemas.serde.proposal import PROPOSAL_SCHEMA
from support.avro_proposals import encode_proposal

IN_HEADER = Framing(b"\0\0\0\0\1", in_header=True)
OURS = Framed(IN_HEADER, Writer.of("AVRO", json.dumps(PROPOSAL_SCHEMA)))


def record_with(kind):
    fields = [{"name": "type", "type": "string"}, {"name": "args", "type": kind}]
    return json.dumps({"type": "record", "name": "Note", "fields": fields})


@pytest.mark.parametrize(
    "kind",
    [
        {"type": "array", "items": "null"},  # a few bytes could claim 2**60 of them
        {"type": "array", "items": {"type": "record", "name": "Empty", "fields": []}},
        ["null", "Note"],
        "bytes",
        "other.Referenced",
    ],
)
def test_a_schema_with_no_bounded_json_form_is_refused(kind):
    assert "cannot be used" in Writer.of("AVRO", record_with(kind)).problem


def test_avro_numbers_meet_the_limits_of_json_ones():
    framed = Framed(IN_HEADER, Writer.of("AVRO", record_with({"type": "map", "values": "double"})))
    assert framed.decode(b"\2t\2\2n" + bytes.fromhex("000000000000f83f") + b"\0", 1000).content["args"] == {"n": 1.5}
    with pytest.raises(InvalidProposal, match="NaN"):
        framed.decode(b"\2t\2\2n" + bytes.fromhex("000000000000f87f") + b"\0", 1000)


@given(st.integers(0, 60), st.binary(max_size=8))
def test_damaged_avro_is_a_proposal_or_a_clear_refusal(position, noise):
    whole = encode_proposal({"type": "refund", "args": {"amount": 40}, "labels": {"a": "b"}})[10:]
    try:
        assert OURS.decode(whole[:position] + noise + whole[position + len(noise) :], 1000).type
    except InvalidProposal as error:
        assert error.reason
