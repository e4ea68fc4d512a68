import os

import pytest

from signoff.mcp import session as sessions
from signoff.mcp.session import session


@pytest.fixture(autouse=True)
def grow_old(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr(sessions, "_keep_fresh", lambda *_: None)
    return lambda: [os.utime(path, (0, 0)) for path in tmp_path.rglob("*")]


def joined(key="one key"):
    with session(key) as task_id:
        return task_id


def test_a_session_lasts_while_a_proxy_runs_and_a_while_after(grow_old):
    first = joined()
    with session("one key") as restarted:
        grow_old()
        assert first == restarted == joined() != joined("another key")
    assert joined() not in (first, None)


def test_with_nowhere_to_keep_it_there_is_no_task(tmp_path):
    (tmp_path / "signoff").write_text("a file in the folder's place")
    assert joined() is None
