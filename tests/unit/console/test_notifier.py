"""The addresses that notifications go to."""

import pytest

from signoff.connectors.notifications import Channel
from signoff.schemas.errors import UserError


def test_a_wrong_address_is_named_without_its_credentials():
    with pytest.raises(UserError, match=r"notifications.to\[0\] is not a URL") as raised:
        Channel("nonsense://user:hunter2@127.0.0.1", "notifications.to[0]")
    assert "hunter2" not in str(raised.value)
