"""A change of policy as an action that people approve."""

import json

import msgspec
import pytest

from signoff.processors.gate.deadlines import Changed
from signoff.processors.gate.lifecycle import Event
from signoff.processors.gate.publications import TYPE, Published
from signoff.processors.policy.publication import Publication, changed_lines, publication_in
from signoff.processors.presentation.card import card
from signoff.schemas import messages
from signoff.schemas.control_records import PUBLICATIONS
from signoff.schemas.route import Route
from signoff.schemas.verdict import Terms
from support.simulated_gate import SimulatedGate

TEXT = "rules:\n- level: L0\n"
PUBLICATION = Publication("billing", "0123456789ab", "b.yaml", TEXT, False, None, 0, changed_lines("", TEXT))
HOUR = 3_600_000


@pytest.fixture(params=[Route("all", preflights=True), Route("all", report_within_ms=1)], ids=["connector", "permit"])
def gate(request):
    """Its policy and its connector would take anything at once."""
    return SimulatedGate("rules: [{level: L0}]", route=lambda *_: request.param, review_within_ms=1000)


def ask(gate, approvers=("approver",)):
    text, terms = msgspec.json.encode(PUBLICATION).decode(), Terms(approvers, "excluded", HOUR)
    return gate.step(messages.Publish("bill", "billing", text, terms, id="publish", request="r")).replies[0].outcome


def test_it_waits_for_people_of_its_team_other_than_its_author(gate):
    asked = ask(gate, ("approver", "security"))
    assert (asked.waiting_for, asked.team, ask(gate).id) == ("human", "billing", asked.id)
    assert "someone else" in gate.vote(asked, person="bill").detail
    assert gate.vote(asked, person="sue", roles=["support/approver"]).refusal == "not_allowed"
    assert gate.vote(asked, person="ann", roles=["billing/approver"]).outcome.status == "pending_approval"
    assert not gate.changes.publications
    assert gate.vote(asked, person="sec", roles=["security"]).outcome.status == "approved"
    assert [publication_in(each) for each in gate.changes.publications] == [PUBLICATION]
    assert not gate.changes.clearances


def test_once_approved_it_is_offered_until_it_has_a_result(gate):
    gate.vote(asked := ask(gate))
    assert gate.step(Changed(asked.id)).publications
    assert gate.wait(2 * HOUR).publications
    assert not gate.changes.clearances
    gate.step(Published(asked.id, Event.EXECUTED, "in force"), Published(asked.id, Event.STALE, "a repeat"))
    assert gate.get(asked.id).status == "executed"
    assert not gate.step(Changed(asked.id)).publications


def test_silence_expires_it_and_it_can_be_asked_again(gate):
    asked = ask(gate)
    gate.wait(HOUR)
    assert gate.get(asked.id).status == "expired"
    assert gate.step(messages.Retry(asked.digest, "lead", id=asked.id, request="r")).replies[0].refusal == "conflict"
    assert ask(gate).id != asked.id


def test_nothing_but_a_vote_moves_it(gate):
    asked = ask(gate)
    about = {"id": asked.id, "request": "r"}
    replies = gate.step(
        messages.Amend(asked.digest, json.dumps({"args": {"text": "rules: []"}}), "ann", ["approver"], "", **about),
        messages.Cancel(PUBLICATIONS, asked.digest, **about),
        messages.Reviewed(asked.digest, None, **about),
        messages.Shown(asked.digest, 0, 2**60, **about),
        messages.PermitClaim(PUBLICATIONS, asked.digest, **about),
    ).replies
    assert [reply.refusal for reply in replies] == ["conflict"] * 5
    gate.step(Published(asked.id, Event.EXECUTED, ""))
    assert gate.get(asked.id).outcome() == asked


def test_an_agent_cannot_make_one(gate):
    forged = gate.propose(TYPE, args=msgspec.to_builtins(PUBLICATION)).outcome
    assert not gate.changes.publications
    assert card(gate.get(forged.id), gate.now)["publication"] is None
    arrival = gate.arrival({"type": TYPE, "agent": PUBLICATIONS, "args": msgspec.to_builtins(PUBLICATION)})
    arrival.agent = None
    assert gate.step(arrival).dead_letters


def test_its_card_shows_the_lines_and_is_never_erased(gate):
    shown = card(gate.get((asked := ask(gate)).id), gate.now)
    assert shown["headline"] == "bill wants to publish team billing's policy 0123456789ab."
    assert (shown["publication"]["changes"], shown["editable"]) == (["@@ -0,0 +1,2 @@", "+rules:", "+- level: L0"], [])
    gate.vote(asked, "reject")
    assert (
        gate.step(messages.Erase(asked.digest, "bill", "", id=asked.id, request="r")).replies[0].refusal == "conflict"
    )
    assert card(gate.get(asked.id), gate.now)["publication"] == shown["publication"]
    assert (shown["irreversible"], gate.get(asked.id).risk.irreversibility) == (False, 0)
