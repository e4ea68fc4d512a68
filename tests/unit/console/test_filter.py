"""A filter selects the same actions in memory as in the console's SQL table."""

import json
import random
from contextlib import closing
from dataclasses import fields

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from signoff.config.settings import Config
from signoff.console.views.action_table import Table
from signoff.processors.audit.filter import Filter, subject_of
from signoff.schemas.envelope import Edit, Entry, Review, Status, Undo, Wait
from signoff.schemas.serde.codec import ENVELOPE
from signoff.schemas.teams import Reach
from signoff.schemas.verdict import Level
from support.simulated_gate import SimulatedGate

AGENTS, RULES = ["ann", "Ann", "bob"], ["small", "small-refund", "large"]
TEAMS = ["billing", "support"]
TYPES = ["mail.send", "mail.read", "call.note", "crm.tag_all", "a-b", "z", "_", "é x:y"]
TARGETS = [None, "7", "None", "é%", {"id": 7}, {"id": "7", "system": "crm"}, {"system": "crm"}]
PATTERN_PARTS = [*"**?[]!^-._amz\\\0é", "mail", "[a-m]", "[!m]", "[^c]", "[z-a]", "[]-a]", "[a-c-z]", "[.-]"]


def some_envelopes():
    gate, rng = SimulatedGate('rules: [{action: "*", level: L3}]'), random.Random(15)
    usual = gate.get(gate.propose("mail.send").outcome.id)
    review = Review(Level.L2, "approve", "", None, "model", "1", 0, 0, 0)
    for number in range(150):
        at = rng.randrange(10)
        yield replace(
            usual,
            id=f"act_{number:032x}_0",
            agent=rng.choice(AGENTS),
            team=rng.choice([None, *TEAMS]),
            type=rng.choice(TYPES),
            status=rng.choice(list(Status)),
            waiting_for=rng.choice([None, *Wait]),
            risk_level=rng.choice(list(Level)),
            rules=rng.sample(RULES, rng.randrange(3)),
            labels={name: rng.choice(["1", "1=2"]) for name in rng.sample(["run", "team"], rng.randrange(3))},
            proposal=json.dumps({"target": target} if (target := rng.choice(TARGETS)) else {}),
            history=[Entry(at, "proposed", "ann", "")],
            review=rng.choice([None, review]),
            moved_at=at + rng.randrange(4),
            undo=rng.choice([None, None, Undo(Status.IN_DOUBT, 1, "bob", "")]),
            erased=rng.random() < 0.3,
            edits=rng.choice([(), (Edit("bob", "args.n", "1", "2"),)]),
        )


ENVELOPES = sorted(some_envelopes(), key=lambda each: (each.history[0].at, each.id), reverse=True)


def some_of(values):
    return st.lists(st.sampled_from(values), max_size=3)


VALUES = {
    "status": some_of([each.value for each in Status]),
    "waiting_for": some_of([each.value for each in Wait]),
    "risk_level": some_of([each.value for each in Level]),
    "agent": some_of([*AGENTS, "ann\0"]),
    "team": some_of(TEAMS),
    "reach": st.builds(Reach, some_of(TEAMS).map(frozenset), st.booleans()),
    "label": some_of(["run=1", "run=1=2", "team=1", "Run=1"]),
    "type": some_of(PATTERN_PARTS).map("".join) | some_of(PATTERN_PARTS).map(lambda parts: "".join(parts) + "*"),
    "rule": st.sampled_from(["", *RULES]),
    "target": st.sampled_from(["", "7", "None", "é%", "crm"]),
    "in_doubt": st.booleans(),
    "reviewed": st.booleans(),
    "erased": st.booleans(),
    "edited_subject": st.sampled_from([subject_of(each) for each in ENVELOPES]),
    "before": st.sampled_from([(each.history[0].at, each.id) for each in ENVELOPES]),
} | dict.fromkeys(["since", "until", "moved_since", "moved_until"], st.integers(0, 13))


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    with closing(Table(Config(), tmp_path_factory.mktemp("view"))) as table:
        table.save([(each, ENVELOPE.encode(each, "avro")) for each in ENVELOPES], {})
        yield table


@pytest.mark.parametrize("name", VALUES)
@settings(max_examples=20)
@given(data=st.data())
def test_the_table_selects_what_matches(table, name, data):
    names = [name, *data.draw(st.lists(st.sampled_from(list(VALUES)), max_size=2))]
    wanted = Filter(**{each: data.draw(VALUES[each]) for each in names})
    expected = [each.id for each in ENVELOPES if wanted.matches(each)]
    assert [each.id for each in table.search(wanted, len(ENVELOPES))] == expected
    assert table.count(wanted) == len(expected)


@pytest.mark.parametrize(
    ("pattern", "types"),
    [
        ("mail.*", {"mail.send", "mail.read"}),
        ("[!m]a?l.*", {"call.note"}),
        ("[^m]a?l.*", {"call.note"}),
        ("[x-z]", {"z"}),
        ("a[.-]b", {"a-b"}),
        ("é *:?", {"é x:y"}),
        ("[à-ü]*", {"é x:y"}),
        ("[]-a]", set()),
        ("z\0more", set()),
        ("[z", set()),
    ],
)
def test_a_pattern_of_types(table, pattern, types):
    assert {each.type for each in ENVELOPES if Filter(type=pattern).matches(each)} == types
    assert {each.type for each in table.search(Filter(type=pattern), len(ENVELOPES))} == types


@pytest.mark.parametrize("name", [field.name for field in fields(Filter) if field.name not in VALUES])
def test_the_table_refuses_a_field_that_it_cannot_search(table, name):
    with pytest.raises(ValueError, match=f"no column for .*`{name}`"):
        table.count(Filter(**{name: "ann"}))
