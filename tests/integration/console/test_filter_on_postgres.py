"""The tests of the SQL table's filters, on PostgreSQL."""

import pytest
from unit.console.test_filter import (  # noqa: F401 - pytest collects them here too
    table,
    test_a_pattern_of_types,
    test_the_table_finds_every_value_at_every_path,
    test_the_table_selects_what_matches,
)

from signoff.config.settings import Config
from support.postgres import running_postgres


@pytest.fixture(scope="module")
def config():
    with running_postgres() as server:
        yield Config(console={"database": server.url})
