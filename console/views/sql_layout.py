"""The tables of the console's SQL view."""

import sqlalchemy as sql

FILE_NAME = "view-5.sqlite"  # another layout gets another name, and is built afresh

Key = tuple[int, str]  # when an action was proposed, and its id: the order of every search

_IS_EDITED, _IS_STALE = sql.text("edited_subject IS NOT NULL"), sql.text("types IS NULL")

TABLES = sql.MetaData()
ACTIONS = sql.Table(
    "actions",
    TABLES,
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
    sql.Column("in_doubt", sql.Boolean),
    sql.Column("erased", sql.Boolean),
    sql.Column("reviewed", sql.Boolean),
    sql.Column("edited_subject", sql.Text),
    sql.Column("rulings", sql.LargeBinary),
    sql.Column("terms", sql.LargeBinary),
    sql.Column("envelope", sql.LargeBinary),
    sql.Index("by_time", "created_at", "id"),
    sql.Index("by_status", "status", "created_at"),
    # These indexes are partial, so that writing an ordinary row does not touch them.
    sql.Index(
        "doubts", "created_at", "id", sqlite_where=sql.text("in_doubt = 1"), postgresql_where=sql.text("in_doubt")
    ),
    sql.Index("edited", "edited_subject", "created_at", "id", sqlite_where=_IS_EDITED, postgresql_where=_IS_EDITED),
)
POSITIONS = sql.Table(
    "positions",
    TABLES,
    sql.Column("partition", sql.Integer, primary_key=True),
    sql.Column("topic_id", sql.Text),
    sql.Column("offset", sql.BigInteger),
)
BLOCKS = sql.Table(
    "blocks",
    TABLES,
    sql.Column("last_at", sql.BigInteger, primary_key=True),
    sql.Column("last_id", sql.Text, primary_key=True),
    sql.Column("after_at", sql.BigInteger),
    sql.Column("after_id", sql.Text),
    sql.Column("types", sql.Text),  # one a line; NULL, as are the terms, while the block is stale
    sql.Column("terms", sql.LargeBinary),
    sql.Index("stale", "last_at", "last_id", sqlite_where=_IS_STALE, postgresql_where=_IS_STALE),
)
KEY = sql.tuple_(ACTIONS.c.created_at, ACTIONS.c.id)
