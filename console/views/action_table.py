"""The audit topic as one SQL table, for search. If it is damaged or deleted, it is rebuilt from the topic."""

import hashlib
import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sql

from signoff.config.settings import Config
from signoff.console.errors import Problem
from signoff.console.views.sql_dialects import Postgres, Sqlite
from signoff.processors.audit.filter import ONE_OF_FIELDS, Filter, subject_of, target_id
from signoff.processors.stats.decisions import Rulings, rulings_of
from signoff.schemas.control_records import OPERATIONS
from signoff.schemas.envelope import Envelope
from signoff.schemas.serde.codec import ENVELOPE

log = logging.getLogger(__name__)

T = TypeVar("T")

FILE_NAME = "view-4.sqlite"  # another layout gets another name, and is built afresh

_IS_EDITED = sql.text("edited_subject IS NOT NULL")
_tables = sql.MetaData()
_actions = sql.Table(
    "actions",
    _tables,
    sql.Column("id", sql.Text, primary_key=True),
    sql.Column("version", sql.BigInteger),
    sql.Column("created_at", sql.BigInteger),
    sql.Column("moved_at", sql.BigInteger),
    sql.Column("team", sql.Text),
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
    # These indexes are partial, so that writing an ordinary row does not touch them.
    sql.Index(
        "doubts", "created_at", "id", sqlite_where=sql.text("in_doubt = 1"), postgresql_where=sql.text("in_doubt")
    ),
    sql.Index("edited", "edited_subject", "created_at", "id", sqlite_where=_IS_EDITED, postgresql_where=_IS_EDITED),
)
_positions = sql.Table(
    "positions",
    _tables,
    sql.Column("partition", sql.Integer, primary_key=True),
    sql.Column("topic_id", sql.Text),
    sql.Column("offset", sql.BigInteger),
)
_BY_ID = sql.select(_actions.c.envelope).where(_actions.c.id == sql.bindparam("id"))


class Rebuilding(Problem):
    def __init__(self) -> None:
        super().__init__(503, "the console is rebuilding its view of the audit topic; try again shortly")

    def __repr__(self) -> str:
        return "finding that its table or the audit topic is not as it left them"


_ALL = Filter()
_RULINGS = msgspec.json.Decoder(Rulings)


def _tag(kind: str, text: object) -> str:
    """A hash of the text, so that a search for it needs no escaping and is case-sensitive."""
    return hashlib.blake2b(f"{kind} {text}".encode(errors="replace"), digest_size=9).hexdigest() + " "


def _row(envelope: Envelope, value: bytes) -> dict[str, Any]:
    tags = [_tag("label", f"{name}={text}") for name, text in envelope.labels.items()]
    tags += [_tag("rule", rule) for rule in envelope.rules]
    tags.append(_tag("target", target_id(envelope)))
    return {
        "id": envelope.id,
        "version": envelope.version,
        "created_at": envelope.history[0].at,
        "moved_at": envelope.moved_at,
        "team": envelope.team,
        "agent": envelope.agent,
        "type": envelope.type,
        "status": envelope.status.value,
        "waiting_for": envelope.waiting_for and envelope.waiting_for.value,
        "risk_level": envelope.risk_level.value,
        "tags": "".join(tags),
        "in_doubt": envelope.is_in_doubt,
        "erased": envelope.erased,
        "reviewed": envelope.review is not None,
        "edited_subject": _tag("subject", subject_of(envelope)) if envelope.edits else None,
        "rulings": msgspec.json.encode(rulings) if (rulings := rulings_of(envelope)) else None,
        "envelope": value,
    }


class Table:
    """Every method blocks. Once one has met damage, all raise Rebuilding until `positions` has emptied the table."""

    def __init__(self, config: Config, directory: Path) -> None:
        url = config.console.database
        self.database = Postgres(url, config.kafka.prefix, FILE_NAME) if url else Sqlite(directory / FILE_NAME)
        self._engine, self._saved, self._source = self.database.engine, dict[int, int](), ""
        self.newest = 0  # no action that has a row was created later
        self.damage: str | None = None
        with suppress(Rebuilding), self._noting_damage():
            self.database.create(_tables, afresh=False)

    def positions(self, source: str) -> dict[int, int]:
        """How far each partition is read. A table that is damaged, or was made from another log, is emptied."""
        with suppress(Rebuilding):
            self.damage = self.damage or self.database.flaw()
            with self._noting_damage():
                self.database.create(_tables, afresh=False)
            with self._connection() as connection:
                rows = connection.execute(sql.select(_positions).order_by("partition").with_for_update()).all()
                self._saved, self.newest = {row.partition: row.offset for row in rows}, _newest(connection)
            if any(row.topic_id != source for row in rows):
                self.damage = "the audit topic was made again or resealed"
        if self.damage:
            log.warning("the SQL view is rebuilt: %s", self.damage)
            self.database.create(_tables, afresh=True)
            self._saved, self.newest, self.damage = {}, 0, None
        self._source = source
        return dict(self._saved)

    def check(self) -> None:
        """Raises Rebuilding if what was saved is no longer there."""
        with self._connection() as connection:
            self._check(connection)

    def save(self, envelopes: Iterable[tuple[Envelope, bytes]], positions: Mapping[int, int]) -> None:
        """Keeps each action's newest version. Rows go in id order, so that consoles sharing a table never deadlock."""
        rows = sorted((_row(*each) for each in envelopes if each[0].agent != OPERATIONS), key=itemgetter("id"))
        marks = [{"partition": p, "topic_id": self._source, "offset": positions[p]} for p in sorted(positions)]
        with self._connection() as connection:
            self._check(connection)
            for table, records in ((_actions, rows), (_positions, marks)):
                new, order = self.database.insert(table), "version" if table is _actions else "offset"
                changes = {column.name: new.excluded[column.name] for column in table.c if not column.primary_key}
                newer = new.excluded[order] >= table.c[order]
                if records:
                    upsert = new.on_conflict_do_update(index_elements=table.primary_key, set_=changes, where=newer)
                    self.database.write(connection, upsert, records)
            connection.commit()
        self._saved |= positions
        self.newest = max([self.newest, *(row["created_at"] for row in rows)])
        if isinstance(self.database, Sqlite) and any(row["erased"] for row in rows):
            with self._connection() as connection:  # the write-ahead log still holds the old pages
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def get(self, action_id: str) -> Envelope | None:
        with self._connection() as connection:
            row = connection.execute(_BY_ID, {"id": action_id}).first()
        return self._decoded(ENVELOPE.decode, row.envelope) if row else None

    def search(self, wanted: Filter, limit: int) -> list[Envelope]:
        """Newest first."""
        newest_first = _actions.c.created_at.desc(), _actions.c.id.desc()
        query = sql.select(_actions.c.envelope).where(*_conditions(wanted, self.database)).order_by(*newest_first)
        with self._connection() as connection:
            return [self._decoded(ENVELOPE.decode, value) for value in connection.scalars(query.limit(limit))]

    def count(self, wanted: Filter) -> int:
        query = sql.select(sql.func.count()).select_from(_actions).where(*_conditions(wanted, self.database))
        with self._connection() as connection:
            return connection.scalar(query) or 0

    def erased_among(self, action_ids: Collection[str]) -> set[str]:
        query = sql.select(_actions.c.id).where(_actions.c.id.in_(action_ids), _actions.c.erased == sql.true())
        with self._connection() as connection:
            return set(connection.scalars(query))

    def unattended(self, since: int, step: int, wanted: Filter = _ALL) -> dict[int, int]:
        """How many of the wanted actions with no rulings were proposed in each step of time."""
        number = ((_actions.c.created_at - since) // step).label("number")
        query = sql.select(number, sql.func.count()).where(_actions.c.created_at >= since, _actions.c.rulings.is_(None))
        query = query.where(*_conditions(wanted, self.database)).group_by("number")
        with self._connection() as connection:
            return {int(each): count for each, count in connection.execute(query)}

    def rulings(self, since: int, wanted: Filter = _ALL) -> Iterator[Rulings]:
        query = sql.select(_actions.c.rulings).where(_actions.c.created_at >= since, _actions.c.rulings.is_not(None))
        query = query.where(*_conditions(wanted, self.database))
        with self._connection() as connection:
            yield from (self._decoded(_RULINGS.decode, value) for value in connection.scalars(query))

    def close(self) -> None:
        self._engine.dispose()

    def _check(self, connection: sql.Connection) -> None:
        stored = {row.partition: row for row in connection.execute(sql.select(_positions))}
        if any(row.topic_id != self._source for row in stored.values()) or any(
            partition not in stored or stored[partition].offset < offset for partition, offset in self._saved.items()
        ):
            raise Rebuilding  # the view starts again from the stored positions; another console may have reset them
        if _newest(connection) < self.newest:
            raise self._damaged("it has lost rows")

    @contextmanager
    def _connection(self) -> Iterator[sql.Connection]:
        if flaw := self.database.flaw():
            raise self._damaged(flaw)
        with self._noting_damage(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def _noting_damage(self) -> Iterator[None]:
        if self.damage:
            raise Rebuilding
        try:
            yield
        except sql.exc.DBAPIError as error:
            if self.database.is_damage(error.orig):
                raise self._damaged(str(error.orig).splitlines()[0]) from None
            raise
        except UnicodeDecodeError:  # SQLite's message quotes the garbage
            raise self._damaged("its schema cannot be read") from None

    def _decoded(self, decode: Callable[[bytes], T], value: bytes) -> T:
        try:
            return decode(value)
        except Exception as error:  # garbage can make a decoder raise anything
            raise self._damaged(f"a row does not decode ({type(error).__name__})") from None

    def _damaged(self, why: str) -> Rebuilding:
        self.damage = self.damage or why
        return Rebuilding()


def _newest(connection: sql.Connection) -> int:
    return connection.scalar(sql.select(sql.func.max(_actions.c.created_at))) or 0


def _conditions(wanted: Filter, database: Sqlite | Postgres) -> Iterable[sql.ColumnElement[bool]]:
    """The SQL for `Filter.matches`."""
    if wanted.actor or wanted.text:
        raise ValueError("the table has no column for `actor` or `text`; search the audit log for those")
    columns = _actions.c
    for name in ONE_OF_FIELDS:
        if values := getattr(wanted, name):
            yield columns[name].in_([value for value in values if "\0" not in value])  # PostgreSQL refuses a NUL
    if not wanted.reach.everywhere:
        yield columns.team.in_(sorted(wanted.reach.teams))
    if wanted.type:
        yield database.matches(columns.type, wanted.type)
    tagged = [*(("label", label) for label in wanted.label), ("rule", wanted.rule), ("target", wanted.target)]
    yield from (columns.tags.contains(_tag(kind, text)) for kind, text in tagged if text)
    yield from (columns[name] == sql.true() for name in ("in_doubt", "reviewed") if getattr(wanted, name))
    if wanted.edited_subject:
        yield columns.edited_subject == _tag("subject", wanted.edited_subject)
    if wanted.erased is not None:
        yield columns.erased == wanted.erased
    if wanted.since is not None:
        yield columns.created_at >= wanted.since
    if wanted.until is not None:
        yield columns.created_at < wanted.until
    if wanted.moved_since is not None:
        yield columns.moved_at >= wanted.moved_since
    if wanted.moved_until is not None:
        yield columns.moved_at < wanted.moved_until
    if wanted.before:
        yield sql.tuple_(columns.created_at, columns.id) < wanted.before
