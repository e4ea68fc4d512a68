import pytest


@pytest.fixture(scope="session")
def bootstrap():
    pytest.fail("a test that needs the broker belongs in tests/integration/, so that `make test-quick` stays quick")
