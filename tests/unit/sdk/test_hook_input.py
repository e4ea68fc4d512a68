"""The hook blocks a call that it cannot read."""

import pytest

from support.processes import signoff


@pytest.mark.parametrize(
    "stdin", ["", "[]", "{", "{}", '{"hook_event_name": "PreToolUse", "session_id": "s"}', "[" * 9999]
)
def test_bad_input_blocks(stdin):
    ended = signoff("hook", stdin=stdin)
    assert (ended.returncode, ended.stdout) == (2, "")
    assert "the call is blocked" in ended.stderr
