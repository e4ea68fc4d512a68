"""The audit topic as one SQL table, for search. It can be deleted: it is rebuilt from the topic."""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import sqlalchemy as sql
from sqlalchemy.dialects.sqlite import insert

from signoff.processors.lifecycle import last_moved_at
from signoff.processors.review.rulings import Rulings, rulings_of
from signoff.schemas.codec import ENVELOPE
from signoff.schemas.control import OPERATIONS
from signoff.schemas.envelope import Envelope

FILE_NAME = "view-3.sqlite"  # another layout gets another name, and is built afresh

_tables = sql.MetaData()
_actions = sql.Table(
    "actions",
    _tables,
    sql.Column("id", sql.Text, primary_key=True),
    sql.Column("version", sql.BigInteger),
    sql.Column("created_at", sql.BigInteger),
    sql.Column("moved_at", sql.BigInteger),
    sql.Column("agent", sql.Text),
    sql.Column("type", sql.Text),
    sql.Column("status", sql.Text),
    sql.Column("waiting_for", sql.Text),
    sql.Column("risk_level", sql.Text),
    sql.Column("tags", sql.Text),
    sql.Column("in_doubt", sql.Boolean),
    sql.Column("erased", sql.Boolean),
    sql.Column("reviewed", sql.Boolean),
    sql.Column("edited_subject", sql.Text),
    sql.Column("rulings", sql.LargeBinary),
    sql.Column("envelope", sql.LargeBinary),
    sql.Index("by_time", "created_at", "id"),
    sql.Index("by_status", "status", "created_at"),
    # Partial, so that the many ordinary rows cost them nothing.
    sql.Index("doubts", "created_at", "id", sqlite_where=sql.text("in_doubt = 1")),
    sql.Index("edited", "edited_subject", "created_at", "id", sqlite_where=sql.text("edited_subject IS NOT NULL")),
)
_positions = sql.Table(
    "positions",
    _tables,
    sql.Column("partition", sql.Integer, primary_key=True),
    sql.Column("topic_id", sql.Text),
    sql.Column("offset", sql.BigInteger),
)


@dataclass
class Search:
    """Values of one list are alternatives, except that every label must be there."""

    status: list[str] = field(default_factory=list)
    waiting_for: list[str] = field(default_factory=list)
    risk_level: list[str] = field(default_factory=list)
    agent: list[str] = field(default_factory=list)
    type: str | None = None  # a pattern
    labels: list[str] = field(default_factory=list)  # NAME=VALUE
    rule: str | None = None
    target: str | None = None
    in_doubt: bool = False
    reviewed: bool = False
    edited_subject: str | None = None
    erased: bool | None = None
    moved_since: int | None = None
    moved_until: int | None = None
    since: int | None = None
    until: int | None = None
    before: tuple[int, str] | None = None  # where the last page ended


def _tag(kind: str, text: object) -> str:
    """A hash, so that a search needs no escaping and minds the case."""
    return hashlib.blake2b(f"{kind} {text}".encode(errors="replace"), digest_size=9).hexdigest() + " "


def subject_of(envelope: Envelope, target: Any) -> str:
    """The same for all that one agent does, of one type, to one target."""
    return _tag("subject", (envelope.agent, envelope.type, target))


def _row(value: bytes) -> dict[str, Any]:
    envelope = ENVELOPE.decode(value)
    target = json.loads(envelope.proposal).get("target")
    tags = [_tag("label", f"{name}={text}") for name, text in envelope.labels.items()]
    tags += [_tag("rule", rule) for rule in envelope.rules]
    tags.append(_tag("target", target.get("id") if isinstance(target, dict) else target))
    return {
        "id": envelope.id,
        "version": envelope.version,
        "created_at": envelope.history[0].at,
        "moved_at": last_moved_at(envelope),
        "agent": envelope.agent,
        "type": envelope.type,
        "status": envelope.status.value,
        "waiting_for": envelope.waiting_for and envelope.waiting_for.value,
        "risk_level": envelope.risk_level.value,
        "tags": "".join(tags),
        "in_doubt": envelope.is_in_doubt,
        "erased": envelope.erased,
        "reviewed": envelope.review is not None,
        "edited_subject": subject_of(envelope, target) if envelope.edits else None,
        "rulings": msgspec.json.encode(rulings) if (rulings := rulings_of(envelope)) else None,
        "envelope": value,
    }


class Table:
    """Every method blocks."""

    def __init__(self, directory: Path) -> None:
        self._engine = sql.create_engine(sql.URL.create("sqlite", database=str(directory / FILE_NAME)))
        sql.event.listen(self._engine, "connect", _tune)
        _tables.create_all(self._engine)

    def positions(self, topic_id: str) -> dict[int, int]:
        """How far each partition is read. A table made from another topic of the same name is emptied."""
        with self._engine.begin() as connection:
            rows = connection.execute(sql.select(_positions)).all()
            if all(row.topic_id == topic_id for row in rows):
                return {row.partition: row.offset for row in rows}
            connection.execute(sql.delete(_actions))
            connection.execute(sql.delete(_positions))
            return {}

    def save(self, values: Iterable[bytes], topic_id: str, positions: Mapping[int, int]) -> None:
        rows = [row for row in map(_row, values) if row["agent"] != OPERATIONS]
        marks = [{"partition": p, "topic_id": topic_id, "offset": offset} for p, offset in positions.items()]
        with self._engine.begin() as connection:
            for table, records in ((_actions, rows), (_positions, marks)):
                new, order = insert(table), "version" if table is _actions else "offset"
                changes = {column.name: new.excluded[column.name] for column in table.c if not column.primary_key}
                newer = new.excluded[order] >= table.c[order]
                if records:
                    connection.execute(
                        new.on_conflict_do_update(index_elements=table.primary_key, set_=changes, where=newer), records
                    )
        if any(row["erased"] for row in rows):  # the write-ahead log still holds the old pages
            with self._engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def get(self, action_id: str) -> bytes | None:
        with self._engine.connect() as connection:
            value: bytes | None = connection.scalar(sql.select(_actions.c.envelope).where(_actions.c.id == action_id))
            return value

    def search(self, search: Search, limit: int) -> list[Envelope]:
        """Newest first."""
        newest_first = _actions.c.created_at.desc(), _actions.c.id.desc()
        query = sql.select(_actions.c.envelope).where(*_conditions(search)).order_by(*newest_first).limit(limit)
        with self._engine.connect() as connection:
            return [ENVELOPE.decode(value) for value in connection.scalars(query)]

    def count(self, search: Search) -> int:
        with self._engine.connect() as connection:
            return (
                connection.scalar(sql.select(sql.func.count()).select_from(_actions).where(*_conditions(search))) or 0
            )

    def erased_among(self, action_ids: Collection[str]) -> set[str]:
        query = sql.select(_actions.c.id).where(_actions.c.id.in_(action_ids), _actions.c.erased == sql.true())
        with self._engine.connect() as connection:
            return set(connection.scalars(query))

    def unattended(self, since: int, step: int) -> dict[int, int]:
        """How many actions with no rulings were proposed in each step of time."""
        number = ((_actions.c.created_at - since) // step).label("number")
        query = sql.select(number, sql.func.count()).where(_actions.c.created_at >= since, _actions.c.rulings.is_(None))
        with self._engine.connect() as connection:
            return {int(each): count for each, count in connection.execute(query.group_by("number"))}

    def rulings(self, since: int) -> Iterator[Rulings]:
        query = sql.select(_actions.c.rulings).where(_actions.c.created_at >= since, _actions.c.rulings.is_not(None))
        with self._engine.connect() as connection:
            yield from map(msgspec.json.Decoder(Rulings).decode, connection.scalars(query))

    def close(self) -> None:
        self._engine.dispose()


def _conditions(search: Search) -> Iterable[sql.ColumnElement[bool]]:
    columns = _actions.c
    for name in ("status", "waiting_for", "risk_level", "agent"):
        if values := getattr(search, name):
            yield columns[name].in_(values)
    if search.type:
        yield columns.type.op("GLOB", is_comparison=True)(search.type)
    tagged = [*(("label", label) for label in search.labels), ("rule", search.rule), ("target", search.target)]
    yield from (columns.tags.contains(_tag(kind, text)) for kind, text in tagged if text)
    yield from (columns[name] == sql.true() for name in ("in_doubt", "reviewed") if getattr(search, name))
    if search.edited_subject:
        yield columns.edited_subject == search.edited_subject
    if search.erased is not None:
        yield columns.erased == search.erased
    if search.moved_until is not None:
        yield columns.moved_at < search.moved_until
    if search.moved_since is not None:
        yield columns.moved_at >= search.moved_since
    if search.since is not None:
        yield columns.created_at >= search.since
    if search.until is not None:
        yield columns.created_at < search.until
    if search.before:
        yield sql.tuple_(columns.created_at, columns.id) < search.before


def _tune(connection: Any, _: Any) -> None:
    for pragma in ("journal_mode=WAL", "synchronous=NORMAL", "cache_size=-65536", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")
