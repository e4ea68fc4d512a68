"""Framing, trace headers and doctor's findings."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signoff.schemas.errors import InvalidProposal
from signoff.schemas.serde.confluent import Framed, Framing, Writer
from signoff.schemas.serde.proposal import PROPOSAL_SCHEMA, encode_proposal
from signoff.schemas.trace import MAX_STATE, trace_in
from support.deployment import Deployment
from support.processes import a_port

IDS = "4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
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


@pytest.mark.parametrize(
    ("parents", "kept"),
    [
        ([f"00-{IDS}"], f"00-{IDS}"),
        ([f"01-{IDS}-more"], f"00-{IDS}"),
        ([f"00-{IDS}-more"], None),
        ([f"ff-{IDS}"], None),
        ([f"00-{IDS}\n"], None),
        ([f"00-{IDS.upper()}"], None),
        ([f"00-{'0' * 32}{IDS[32:]}"], None),
        ([f"00-{IDS[:33]}{'0' * 16}-01"], None),
        ([f"00-{IDS}"] * 2, None),
    ],
)
def test_traceparent_as_w3c_reads_it(parents, kept):
    assert trace_in(("traceparent", parent) for parent in parents) == (kept and {"traceparent": kept})


@given(st.lists(st.text("ab=, \r\n\0é", max_size=20) | st.just("k=" + "v" * 200)))
def test_tracestate_is_always_a_short_plain_header(values):
    state = trace_in([("traceparent", f"00-{IDS}"), *(("tracestate", each) for each in values)]).get("tracestate", "")
    assert len(state) <= MAX_STATE and re.fullmatch("[ -~]*", state) and state == state.strip()


def test_doctor_reports_every_mistake_in_one_run(tmp_path):
    connectors = {
        "closed": {"kind": "http", "actions": ["a"], "url": f"http://127.0.0.1:{a_port()}/x?key=made-up-secret"},
        "unset": {"kind": "http", "actions": ["b"], "url": "{env.NOT_SET_ANYWHERE}"},
    }
    policy = "rules: []\ntests: [{proposal: {type: a}, expect: L0}]"
    away = {"url": f"http://127.0.0.1:{a_port()}"}
    settings = {"people": {"me": {"token": "short"}}, "reviewer": away | {"model": "m"}}
    site = Deployment(tmp_path, f"127.0.0.1:{a_port()}", policy, connectors, {"registry": away}, **settings)
    done = site.command("doctor")
    for line in (
        r"warning +keys +people.me.token is short",
        r" +nobody has the role approver",
        r"failed +broker +cannot reach Kafka",
        r"failed +policy .* fails its own tests",
        r"failed +target +closed: cannot connect to 127.0.0.1:",
        r"failed +target +unset: .*NOT_SET_ANYWHERE",
        r"failed +model +m: its API does not answer",
        r"failed +registry .* correct kafka.registry",
    ):
        assert re.search(f"^{line}", done.stdout, re.MULTILINE), done.stdout + done.stderr
    assert done.returncode == 1 and "made-up-secret" not in done.stdout
