import hashlib
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signoff.schemas.errors import InvalidProposal, ProposalTooLarge
from signoff.schemas.proposal import parse_proposal
from signoff.schemas.serde.proposal import decode_proposal
from support import ROOT
from support.avro_proposals import encode_proposal

LIMIT = 256 * 1024
scalars = (
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text()
)
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3), max_leaves=8
)
arguments = st.dictionaries(st.text(), values, max_size=4)


def parse(document):
    return parse_proposal(json.dumps(document).encode())


def test_the_documented_vectors_hold():
    page = (ROOT / "docs/integrating/proposals.md").read_text(encoding="utf-8")
    vectors = re.findall(r"^sent +(.+)\ncanonical +(.+)\ndigest +(.+)$", page, re.MULTILINE)
    assert len(vectors) == 3
    for sent, canonical, digest in vectors:
        proposal = parse_proposal(sent.encode())
        assert (proposal.canonical.decode(), proposal.digest) == (canonical, digest)
        assert hashlib.sha256(canonical.encode()).hexdigest() == digest


@pytest.mark.parametrize(
    "shape",
    [
        {"action_type": "send_email", "args": {"to": "a"}},
        {"action": "send_email", "args": {"to": "a"}},
        {"action": "send_email", "to": "a"},
        {"type": "send_email", "args": {"to": "a"}, "target": None},
        {"type": "send_email", "args": {"to": "a"}, "idempotency_key": "k", "labels": {"a": "b"}, "context": ["raw"]},
        {"type": "send_email", "args": {"to": "a"}, "action_id": "act_1", "status": "approved"},
    ],
)
def test_every_shape_of_one_action_has_one_digest(shape):
    assert parse(shape).canonical == b'{"args":{"to":"a"},"type":"send_email"}'


def test_in_the_flat_form_a_tools_own_status_is_an_argument():
    assert parse({"action": "a", "id": 1, "status": "closed"}).content["args"] == {"id": 1, "status": "closed"}
    assert parse({"action": "a", "id": 1, "status": "pending_approval"}).content["args"] == {"id": 1}


def test_the_agents_own_id_is_kept_as_a_label():
    assert parse({"type": "a", "action_id": "act_17", "labels": {"p": "1"}}).labels == {"p": "1", "action_id": "act_17"}


@pytest.mark.parametrize(
    ("data", "says"),
    [
        (b'{"type": "a", "args": {"amount": 5', "not JSON"),
        (b"[]", "one JSON object"),
        (b"\xff\xfe", "not UTF-8"),
        (b'{"args": {}}', "type: this field is required"),
        (b'{"type": ""}', "type: "),
        (b'{"type": "a\\u200b"}', "type: may hold only"),
        (b'{"tpye": "a"}', "tpye: unknown field; did you mean `type`?"),
        (b'{"type": "a", "action": "b"}', "action: names another type"),
        (b'{"action": "a", "args": {}, "to": "x"}', "to: unknown field"),
        (b'{"type": "a", "args": {"amount": NaN}}', "args.amount: NaN"),
        (b'{"type": "a", "args": {"amount": 1, "amount": 5000}}', "args.amount: this key is repeated"),
        (b'{"type": "a", "args": {"n": [1e999]}}', "args.n[0]: the number 1e999 would not survive"),
        (b'{"type": "a", "args": {"n": 0.1000000000000000000001}}', "args.n: the number"),
        (b'{"type": "a", "args": {"n": 9223372036854775808}}', "args.n: the number"),
        (b'{"type": "a", "args": {"s": "\\ud800"}}', "surrogate"),
        (b'{"type": "a", "args": []}', "args: should be a valid JSON object"),
        (b'{"type": "a", "target": 3}', "target: should be {system, object, id} or a string"),
        (b'{"type": "a", "target": {"id": 1.5}}', "target.id: should be a string or an integer"),
        (
            b'{"type": "a", "evidence": [{"url": "x"}]}',
            "evidence[0].url: unknown field; evidence has only source, quote",
        ),
        (b'{"type": "a", "diff": {"Stage": {"from": 1}}}', "diff.Stage.to: this field is required"),
        (b'{"type": "a", "revises": "abc"}', "revises: should be a digest"),
        (b"[" * 200_000, "nested deeper than 64"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_refusal_names_its_cause(data, says):
    with pytest.raises(InvalidProposal, match=re.escape(says)):
        parse_proposal(data)


def nested(depth):
    return b'{"type": "a", "args": ' + b'{"a":' * (depth - 1) + b"1" + b"}" * depth


def test_the_limits_are_exact():
    assert parse_proposal(nested(64)).type == "a"
    with pytest.raises(InvalidProposal, match="deeper than 64"):
        parse_proposal(nested(65))
    assert parse_proposal(b'{"type": "a"}'.ljust(LIMIT)).type == "a"
    with pytest.raises(ProposalTooLarge):
        parse_proposal(b'{"type": "a"}'.ljust(LIMIT + 1))


@given(arguments)
def test_spelling_and_encoding_do_not_change_the_digest(args):
    document = {"type": "a", "args": args, "labels": {"k": "v"}, "reversible": False}
    as_people_save_it = b"\xef\xbb\xbf" + json.dumps(document, indent=2, sort_keys=True).replace("\n", "\r\n").encode()
    proposal = parse(document)
    assert json.loads(proposal.canonical)["args"] == args
    assert parse_proposal(as_people_save_it).digest == proposal.digest
    assert parse_proposal(proposal.canonical).digest == proposal.digest
    assert decode_proposal(encode_proposal(document), LIMIT) == proposal


@given(st.integers(0, 59), st.binary(max_size=12), st.booleans())
def test_damaged_avro_is_refused_or_read_but_never_crashes(position, noise, cut):
    whole = encode_proposal({"type": "crm.update", "agent": "a", "args": {"amount": 40}, "labels": {"k": "v"}})
    try:
        assert decode_proposal(whole[:position] + noise + (b"" if cut else whole[position:]), LIMIT).type
    except InvalidProposal as error:
        assert error.reason
