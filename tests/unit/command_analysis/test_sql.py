import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from signoff.processors.command_analysis import sql_facts


@pytest.mark.parametrize(
    "query",
    [
        "select sku, count(*) from carts group by 1;",
        "SELECT 'drop table carts; --' AS note",
        'SELECT "delete" FROM flags -- ; drop table carts',
        "WITH big AS (SELECT * FROM carts WHERE total > 9) SELECT now(), `sku` FROM big",
        "SELECT total::text FROM carts UNION SELECT 'none'",
        "EXPLAIN (ANALYZE, BUFFERS) SELECT 1",
        "EXPLAIN DELETE FROM carts",
        "SHOW TABLES",
        "SELECT st_area(shape), jsonb_path_exists(data, '$.a'), current_setting('timezone') FROM plots",
        "PRAGMA table_info(carts)",
    ],
)
def test_reads_have_no_effects(query):
    facts = sql_facts(query)
    assert facts["effects"] == []
    assert facts["read_only"]


@pytest.mark.parametrize(
    ("query", "effect"),
    [
        ("INSERT INTO carts VALUES (1)", "edits"),
        ("UPDATE carts SET total = 0 WHERE id = 7", "edits"),
        ("UPDATE carts SET total = 0", "destroys"),
        ("UPDATE carts SET total = 0 WHERE id = 7 OR 1 = 1", "destroys"),
        ("UPDATE carts c SET total = 0 WHERE total > 9 AND (c.id IN (1, 2) OR 'a' = cart_key)", "edits"),
        ("UPDATE carts SET total = 0 WHERE cartId = $1", "edits"),
        ("UPDATE carts SET total = 0 WHERE id = ?", "edits"),
        ("UPDATE carts SET total = 0 WHERE id >= 1", "destroys"),
        ("UPDATE carts SET total = 0 WHERE paid = 1", "destroys"),
        ("UPDATE carts SET total = 0 WHERE id = id", "destroys"),
        ("UPDATE carts SET total = 0 WHERE NOT id = 7", "destroys"),
        ("UPDATE carts SET total = 0 WHERE id IN (SELECT id FROM carts)", "destroys"),
        ("UPDATE carts SET total = 0 FROM shops WHERE shops.id = 7", "destroys"),
        ("UPDATE carts JOIN shops SET total = 0 WHERE shop_id = 7", "destroys"),
        ("SELECT * FROM mysql.user", "credentials"),
        ("SELECT ids.nextval FROM dual", "unknown"),
        ("SELECT current_setting('app.jwt_secret')", "unknown"),
        ("SELECT 1; TRUNCATE carts", "destroys"),
        ("WITH gone AS (DELETE FROM carts RETURNING *) SELECT * FROM gone", "destroys"),
        ("EXPLAIN ANALYZE DELETE FROM carts", "destroys"),
        ("EXPLAIN SELECT 1; DELETE FROM carts", "destroys"),
        ("EXPLAIN /* */ ANALYZE DELETE FROM carts", "unknown"),
        ("ALTER TABLE carts ADD note text", "migrates"),
        ("SELECT * INTO spare FROM carts", "migrates"),
        ("GRANT SELECT ON carts TO intern", "permissions"),
        ("SELECT * FROM pg_catalog.pg_authid", "credentials"),
        ("SELECT tidy_up()", "unknown"),
        ("SELECT shop.lower(sku) FROM carts", "unknown"),
        ("SELECT nextval('ids')", "unknown"),
        ("SELECT * FROM carts FOR UPDATE", "unknown"),
        ("PRAGMA journal_mode = off", "unknown"),
        ("SELECT 1 /*! , tidy_up() */", "unknown"),
        ("SELECT 1 --tidy_up()", "unknown"),
        ("SELECT 'a\\'; DROP TABLE carts; -- '", "unknown"),
        ("SELECT 1 /* /* */ ; DROP TABLE carts; -- */", "unknown"),
        ("SELECT 1 SHUTDOWN", "unknown"),
        ("SELECT FROM WHERE", "unknown"),
        (" ; ", "unknown"),
        pytest.param("SELECT " + "(" * 5000 + "1" + ")" * 5000, "unknown", id="nested"),
        pytest.param("SELECT " + "ARRAY[" * 30 + "1 1 1" + "]" * 30, "unknown", id="backtracking"),
        pytest.param("SELECT " + "NOT " * 1500 + "1", "unknown", id="chained"),
        pytest.param("SELECT 1" + ", 1" * 100_000, "unknown", id="long"),
    ],
)
def test_effects_are_found(query, effect):
    facts = sql_facts(query)
    assert effect in facts["effects"]
    assert not facts["read_only"]


def test_statements_and_tables_are_named():
    facts = sql_facts("SELECT * FROM shop.Carts; DELETE FROM coupons")
    assert facts["statements"] == ["select", "delete"]
    assert facts["tables"] == ["carts", "coupons"]


def test_a_query_never_reaches_the_log(caplog):
    assert not sql_facts("CREATE USER intern PASSWORD 'not-for-logs'")["read_only"]
    assert "not-for-logs" not in caplog.text


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from(["SELECT", "SHOW", "EXPLAIN", "FROM", "a", "1", *"(),;*[]{}.:@"]), max_size=8))
def test_nothing_before_a_drop_makes_it_a_read(pieces):
    assert not sql_facts(" ".join(pieces) + "; DROP TABLE carts")["read_only"]
