"""Where a search finds a text, and what an erasure takes for a whole word."""

import json

import pytest
from msgspec.structs import replace

from signoff.processors.audit.filter import Filter, places_of_word
from signoff.schemas.envelope import Edit, Review
from signoff.schemas.verdict import Level
from support.simulated_gate import SimulatedGate

POLICY = """
rules:
  - {id: note, action: note, level: L1}
  - {id: update, action: update, level: L3}
"""


@pytest.mark.parametrize(
    ("text", "whole", "not_whole"),
    [
        (
            "4711",
            [4711, "4711", [1, 4711], "No. 4711, Ann", "?id=4711&a=1", "crm:4711:Stage", "a\n4711", "47110 and (4711)"],
            [47110, -4711, 4711.5, "A-4711", "4711_b", "A\u20114711", "2027/4711", "4711,50", "12:4711", "f4711e"],
        ),
        (
            "ann@example.org",
            ["Ann <ANN@example.org>", "Ask ann@example.org.", "mailto:ann@example.org", "bo@x.org,ann@example.org"],
            ["joann@example.org", "jo.ann@example.org", "jo+ann@example.org", "ann@example.org.uk"],
        ),
        ("Ann Lee", ["Ann Lee's order", "'ann lee'"], ["Ann Leeds", "Mary-Ann Lee", "Ann Lee\u0331"]),
        ("张伟", ["张伟", "客户：张伟。"], ["张伟明"]),
    ],
)
def test_what_counts_as_a_whole_word(text, whole, not_whole):
    gate = SimulatedGate(POLICY)
    envelope = gate.get(gate.propose("note").outcome.id)
    for value in whole + not_whole:
        holding = replace(envelope, result=json.dumps({"value": value}))
        assert Filter(text=text).matches(holding)
        assert bool(places_of_word(holding, text)) == (value in whole), value


@pytest.mark.parametrize(
    "place",
    [
        {"labels": {"Zoé": "owner"}},
        {"safe_alternative": "Ask Zoé."},
        {"review": Review(Level.L2, "ask_user", "Unsure.", "Ask Zoé.", "m", "v", 1, 1, 1)},
        {"edits": (Edit("clerk", "args.to", '"Ann"', '"Zoé"'),)},
        {"trace": {"tracestate": "user=Zoé"}},
        {"result": json.dumps({"name": "Zoé"})},
        {"result": '"Zoe\N{COMBINING ACUTE ACCENT}"'},
    ],
)
def test_a_search_for_text_finds_it_wherever_an_erasure_would_remove_it(place):
    gate, query = SimulatedGate(POLICY), Filter(text="zoé")
    envelope = gate.get(gate.propose("note").outcome.id)
    assert (query.matches(envelope), query.matches(replace(envelope, **place))) == (False, True)
    assert places_of_word(replace(envelope, **place), "zoé")[0].startswith(*place)
