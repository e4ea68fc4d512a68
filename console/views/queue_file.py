"""The part of the queue that a console keeps on disk: contexts, and the requests that wait for their turn."""

import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# The file is made again whenever the topic is read, so it needs no journal.
_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA secure_delete = ON;
CREATE TABLE contexts (id TEXT PRIMARY KEY, value BLOB);
CREATE TABLE requests (at INTEGER, id TEXT PRIMARY KEY, team TEXT, agent TEXT, version INTEGER, wait TEXT, value BLOB);
CREATE INDEX oldest_first ON requests (agent, team, at, id);
"""


class Request(NamedTuple):
    """An encoded envelope, with what the queue needs to order and count it."""

    at: int
    id: str
    team: str | None
    agent: str
    version: int
    wait: str
    value: bytes


class QueueFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        path.unlink(missing_ok=True)
        self._db = sqlite3.connect(path)
        self._db.executescript(_SCHEMA)

    def put(self, request: Request) -> None:
        self._db.execute("INSERT INTO requests VALUES (?, ?, ?, ?, ?, ?, ?)", request)

    def has(self, action_id: str) -> bool:
        return self._db.execute("SELECT 1 FROM requests WHERE id = ?", (action_id,)).fetchone() is not None

    def get(self, action_id: str) -> Request | None:
        return self._first("id = ?", action_id)

    def oldest_of(self, team: str | None, agent: str) -> Request | None:
        return self._first("agent = ? AND team IS ? ORDER BY at, id LIMIT 1", agent, team)

    def remove(self, action_id: str) -> None:
        self._db.execute("DELETE FROM requests WHERE id = ?", (action_id,))

    def put_context(self, action_id: str, value: bytes | None) -> None:
        if value:
            self._db.execute("REPLACE INTO contexts VALUES (?, ?)", (action_id, value))
        else:
            self._db.execute("DELETE FROM contexts WHERE id = ?", (action_id,))

    def context(self, action_id: str) -> bytes | None:
        row = self._db.execute("SELECT value FROM contexts WHERE id = ?", (action_id,)).fetchone()
        return row[0] if row else None

    def flush(self) -> None:
        """Overwrites on disk what has been removed."""
        self._db.commit()

    def close(self) -> None:
        with suppress(sqlite3.Error):  # its disk may be full
            self._db.close()
        self._path.unlink(missing_ok=True)

    def _first(self, condition: str, *values: str | None) -> Request | None:
        row = self._db.execute(f"SELECT * FROM requests WHERE {condition}", values).fetchone()
        return Request(*row) if row else None
