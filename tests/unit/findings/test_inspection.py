from typing import Any

from hypothesis import given, settings
from hypothesis import strategies as st

from signoff.processors.findings import KnownDestinations, inspect
from signoff.processors.findings.inspection import MAX_FINDINGS_PER_KIND, inspect_fields
from signoff.processors.findings.scan import may_hold_findings
from signoff.schemas.proposal import proposal_from
from signoff.schemas.verdict import Finding

NOBODY = KnownDestinations()

PIECES = [
    *' \n\t"\\:=-@，\u200b',
    *["5555555555554444", "555 0142", "13755501234", "536-22-8107", "DE89370400440532013000", "$40", "１２", "元"],
    *["password", "tr0ub" + "4dor", "gh" + "p_" + "a1B2" * 9, "call", "ann", "example.org", "https://", "NDA", "合同"],
]
KEYS = ["a", "to", "To", "t\u200bo", "password", "phone", "url", "body", "name", "value", "account", "address", "from"]

texts = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
keys = st.sampled_from(KEYS) | texts
values = st.recursive(
    texts | st.sampled_from([None, True, 7, 5550142, 5555555555554444, *KEYS]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=2),
    max_leaves=3,
)
documents = st.fixed_dictionaries(
    {"type": st.just("note.add"), "args": st.dictionaries(keys, values, max_size=1)},
    optional={"diff": st.dictionaries(keys, st.fixed_dictionaries({"to": values}), max_size=1), "context": values},
)
quick = settings(derandomize=True, deadline=None, max_examples=300)


def test_a_routine_update_needs_only_the_first_scan() -> None:
    proposal = proposal_from(
        {
            "type": "crm.opportunity.update",
            "target": {"system": "crm", "object": "Opportunity", "id": "opp-00000123"},
            "args": {"amount": 48000},
            "diff": {"CloseDate": {"from": "2026-11-30", "to": "2026-12-15"}},
            "evidence": {"source": "call-00000310", "quote": 'She said "call me on 2026-12-01".\nWe agreed.'},
        }
    )
    assert not may_hold_findings(proposal.canonical, changes=1)
    inspection = inspect(proposal, NOBODY)
    assert inspection.findings == ()
    assert inspection.stored is inspection.masked() is proposal


def test_background_findings_are_listed_but_raise_nothing() -> None:
    proposal = proposal_from({"type": "a", "task": {"requested_by": "ann@example.org"}, "args": {"n": ["x", "$40"]}})
    inspection = inspect(proposal, NOBODY)
    assert inspection.findings == (Finding("amount", "args.n[1]"), Finding("email", "task.requested_by"))
    assert inspection.kinds == {"amount"}
    assert inspection.stored is proposal


def test_a_flood_of_one_kind_hides_no_other() -> None:
    inspection = inspect(proposal_from({"type": "a", "args": {"n": ["$40"] * 500 + ["536-22-8107"]}}), NOBODY)
    assert [finding.kind for finding in inspection.findings] == ["amount"] * MAX_FINDINGS_PER_KIND + ["us_ssn"]


@quick
@given(documents)
def test_the_first_scan_skips_nothing_that_a_full_walk_finds(document: dict[str, Any]) -> None:
    proposal = proposal_from(document)
    every_field = proposal.content | {"context": proposal.context}
    assert inspect(proposal, NOBODY) == inspect_fields(proposal, every_field, NOBODY)


@quick
@given(documents)
def test_a_masked_proposal_holds_no_secret(document: dict[str, Any]) -> None:
    masked = inspect(proposal_from(document), NOBODY).masked()
    assert "secret" not in {finding.kind for finding in inspect(masked, NOBODY).findings}
