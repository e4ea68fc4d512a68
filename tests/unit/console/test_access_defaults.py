"""What is not declared is refused."""

from unittest.mock import Mock

import pytest

from signoff.config.settings import Config
from signoff.console.app import web_app
from signoff.console.auth.access import Access
from signoff.console.auth.principals import Principal
from signoff.console.errors import Problem


@pytest.mark.parametrize("principal", [Principal("bot", True), Principal("ann", False, ("approver", "operator"))])
def test_an_access_that_names_nobody_admits_nobody(principal):
    with pytest.raises(Problem) as refused:
        Access().require(principal)
    assert refused.value.status == 403


def test_no_route_can_be_added_without_a_declaration():
    async def handler(_):
        raise AssertionError

    with pytest.raises(RuntimeError, match="frozen"):
        web_app(Mock(config=Config()), Mock()).router.add_get("/undeclared", handler)
