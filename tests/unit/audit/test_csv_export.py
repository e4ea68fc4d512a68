"""Text from an agent stays text in a spreadsheet."""

from hypothesis import given
from hypothesis import strategies as st

from signoff.processors.audit.export import csv_row
from support.simulated_gate import SimulatedGate

POLICY = """
rules:
  - {id: note, action: note, level: L1}
  - {id: update, action: update, level: L3}
"""


@given(st.text('=+-@＝ \t\r\n";,a', min_size=1, max_size=8))
def test_no_cell_starts_a_formula(text):
    gate = SimulatedGate(POLICY)
    envelope = gate.get(gate.propose("note", idempotency_key=text, target=text, labels={"a": text}).outcome.id)
    for cell in csv_row(envelope):
        assert not any(part.lstrip(' "\t\r\n').startswith(tuple("=+-@＝")) for part in cell.split(";"))
