"""What the search index spares a search, and that an erasure reaches it."""

import json
from contextlib import closing

import pytest
from msgspec.structs import replace

from signoff.config.settings import Config
from signoff.console.errors import Problem
from signoff.console.views import action_table, search_index
from signoff.console.views.action_table import Table
from signoff.processors.audit.filter import Filter
from signoff.processors.audit.terms import needed_by
from signoff.schemas.envelope import Entry
from signoff.schemas.serde.codec import ENVELOPE
from signoff.schemas.teams import Reach
from support.simulated_gate import SimulatedGate

GATE = SimulatedGate('rules: [{action: "*", level: L1}]')
USUAL = GATE.get(GATE.propose("note").outcome.id)


def action(number, args, **fields):
    history, proposal = [Entry(number, "proposed", "ann", "")], json.dumps({"args": args})
    return replace(USUAL, id=f"act_{number:032x}_0", history=history, proposal=proposal, **fields)


def store(table, *envelopes):
    table.save([(each, ENVELOPE.encode(each, "avro")) for each in envelopes], {})
    while table.index_one_block(until=10**6):
        pass


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.setattr(search_index, "ROWS_PER_BLOCK", 10)
    with closing(Table(Config(), tmp_path)) as table:
        store(table, *(action(number, {"customer": f"c{number}", "currency": "EUR"}) for number in range(200)))
        yield table


@pytest.mark.parametrize(
    "wanted",
    [
        Filter(q="Quill"),
        Filter(where=["args.currency=EUR", "args.note=EUR"]),
        Filter(type="*.rare"),
        Filter(label=["batch=rare"]),
        Filter(rule="rare"),
        Filter(agent=["rare", "rarer"]),
        Filter(q="EUR", reach=Reach(frozenset({"billing"}))),
    ],
)
def test_a_search_for_something_rare_reads_one_block_and_the_newest_rows(table, monkeypatch, wanted):
    names = {"type": "crm.rare", "labels": {"batch": "rare"}, "rules": ["rare"], "agent": "rare", "team": "billing"}
    store(table, rare := action(55, {"name": "Quill", "currency": "EUR", "note": "EUR"}, **names))
    spans, real = [], table._index.spans
    monkeypatch.setattr(table._index, "spans", lambda *given: spans.extend(real(*given)) or spans)
    assert table.search(wanted, 10) == [rare]
    assert [span.after[0] for span in spans] == [189, 49] and spans[1].last[0] == 59


def test_no_term_of_an_erased_action_stays_in_the_files(table, tmp_path):
    def copies():
        files = b"".join(path.read_bytes() for path in tmp_path.iterdir())
        return [files.count(term) for [term] in [[b"Quillfeather"], *needed_by(wanted)]]

    wanted = Filter(q="Quillfeather", where=["args.name=Quillfeather"], label=["of=Quillfeather"])
    store(table, named := action(55, {"name": "Quillfeather"}, labels={"of": "Quillfeather"}))
    assert min(copies()) >= 2
    stub = replace(named, proposal="{}", labels={}, erased=True, version=named.version + 1)
    table.save([(stub, ENVELOPE.encode(stub, "avro"))], {})
    assert copies() == [0, 0, 0, 0]
    assert (table.search(wanted, 10), table.search(Filter(q=stub.id), 10)) == ([], [stub])
    assert table.count(Filter(q="c56")) == 1


def test_proposals_with_very_many_values_are_found_by_each_and_make_no_large_block(table, monkeypatch):
    monkeypatch.setattr(search_index, "MAX_TERM_BYTES", 100_000)
    large = [action(70 + n, {"k" * 50_000: list(range(n * 10_000, n * 10_000 + 10_000))}) for n in range(4)]
    store(table, *large)
    assert [table.search(Filter(q=text), 10) for text in ("1", "19999", "39999")] == [large[:1], large[1:2], large[3:]]
    with table.database.engine.connect() as connection:
        assert connection.exec_driver_sql("SELECT max(length(terms)) FROM blocks").scalar() <= 100_000


def test_a_search_that_the_index_cannot_narrow_is_refused_and_not_cut_short(table, monkeypatch):
    monkeypatch.setattr(action_table, "MAX_NEAR_MISSES", 50)
    with pytest.raises(Problem) as refusal:
        table.search(Filter(q="EUR currency"), 10)
    assert (refusal.value.status, table.search(Filter(q="EUR currency", since=160), 10)) == (422, [])


def test_the_file_of_an_earlier_layout_is_removed(tmp_path):
    (tmp_path / "view-3.sqlite").write_text("Quillfeather")
    Table(Config(), tmp_path).close()
    assert [path.name for path in tmp_path.iterdir()] == [action_table.FILE_NAME]
