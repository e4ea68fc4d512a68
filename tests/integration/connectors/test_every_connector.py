"""What the executor relies on, asked of every connector. A target's state is `old` before the effect, then `new`."""

import asyncio
import logging
import subprocess
import sys

import pytest

from signoff.connectors.base import Changed, NotSent, Refused, Unfit
from signoff.connectors.kinds import settings_by_kind
from signoff.schemas.errors import UserError
from support.connector_fixtures import SECRET, action, run, undo_of

REVERSIBLE = ["http", "sql", "sqlite", "files"]
EVERY = [*REVERSIBLE, "smtp", "mcp_stdio", "mcp_http"]


def on(names):
    return pytest.mark.parametrize("rig", names, indirect=True)


@pytest.fixture
def rig(request):
    return request.getfixturevalue(request.param)


@on(EVERY)
async def test_a_check_writes_nothing_and_each_call_has_one_effect(rig, connect):
    target, proposals = connect(rig.entry), [rig.proposal() for _ in range(12)]
    await asyncio.gather(*(target.connector.check(action(each)) for each in proposals))
    assert {rig.state(each) for each in proposals} == {"old"}
    await asyncio.gather(*(run(target, action(each)) for each in proposals))
    assert {rig.state(each) for each in proposals} == {"new"}


@on(EVERY)
async def test_preflight_says_what_to_fix(rig, connect):
    proposal, advice = rig.unfit()
    assert settings_by_kind(rig.entry).route("it", proposal["type"]).preflights
    with pytest.raises(Unfit, match=advice):
        await connect(rig.entry).connector.check(action(proposal))


@on(["http", "sql", "smtp", "mcp_stdio", "mcp_http"])
async def test_a_target_that_is_away_leaves_no_doubt_and_shows_no_secret(rig, connect, closed_port, caplog):
    caplog.set_level(logging.INFO)
    target = connect(rig.entry, **rig.away(closed_port))
    with pytest.raises(NotSent) as caught:
        await target.ask(target.connector.call(action(rig.proposal()), None, False))
    assert "of-the-tests" not in str(caught.value) + caplog.text
    assert target.reason(f"it said {SECRET}") == "it said [secret]"


@on(["http", "sql", "smtp", "mcp_stdio", "mcp_http"])
async def test_only_opening_needs_the_environment(rig, connect, monkeypatch, tmp_path):
    monkeypatch.delenv("TEST_SECRET")
    monkeypatch.delenv("TEST_PASSWORD", raising=False)
    settings = settings_by_kind(rig.entry)
    with pytest.raises(UserError, match="needs the environment variable TEST_"):
        settings.open(tmp_path)


@on(REVERSIBLE)
async def test_a_change_since_preflight_is_noticed(rig, connect):
    connector, proposal = connect(rig.entry).connector, rig.proposal()
    seen = await connector.check(action(proposal))
    rig.edit(proposal, "theirs")
    with pytest.raises(Changed):
        await connector.check(action(proposal, seen.observed))


@on(REVERSIBLE)
async def test_a_change_between_recheck_and_call_is_not_overwritten(rig, connect):
    connector, todo = connect(rig.entry).connector, action(proposal := rig.proposal())
    checked = await connector.check(todo)
    rig.edit(proposal, "theirs")
    with pytest.raises(Changed):
        await connector.call(todo, checked.guard, False)
    assert rig.state(proposal) == "theirs"


@on(REVERSIBLE)
async def test_undo_restores_what_the_target_held_but_not_over_a_later_change(rig, connect):
    target, todo = connect(rig.entry), action(proposal := rig.proposal())
    checked, _ = await run(target, todo)
    assert checked.inverse.source == "target"
    rig.edit(proposal, "theirs")
    with pytest.raises(Changed):
        await run(target, undo_of(todo, checked))
    assert rig.state(proposal) == "theirs"
    rig.edit(proposal, "new")
    await run(target, undo_of(todo, checked))
    assert rig.state(proposal) == "old"


@on(["http", "sql", "sqlite"])
async def test_a_key_that_is_honoured_has_one_effect_across_a_restart(rig, connect):
    first, todo = connect(rig.entry), action(proposal := rig.proposal())
    assert first.honours_key_ms
    checked, result = await run(first, todo)
    rig.edit(proposal, "old")
    assert (await connect(rig.entry).connector.call(todo, checked.guard, True)).result == result
    assert rig.state(proposal) == "old"


@on(REVERSIBLE)
async def test_a_lookup_proves_only_what_happened(rig, connect):
    target, done = connect(rig.entry), action(rig.proposal())
    await run(target, done)
    assert await connect(rig.entry).connector.look_up(done)
    try:
        assert await target.connector.look_up(action(rig.proposal())) is None
    except Refused:
        assert rig.entry["kind"] == "sql"  # the only one that can make sure that it never will


@pytest.mark.parametrize(
    ("rig", "driver", "extra"),
    [("smtp", "aiosmtplib", "smtp"), ("sql", "psycopg", "postgres"), ("mcp_stdio", "mcp", "mcp")],
    indirect=["rig"],
)
def test_a_driver_is_needed_only_to_open_and_a_missing_one_says_what_to_install(rig, driver, extra):
    script = f"""
import pathlib, sys
sys.modules[{driver!r}] = None
from signoff.connectors.kinds import settings_by_kind
settings = settings_by_kind({rig.entry!r})
print("configured")
settings.open(pathlib.Path())
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.stdout == "configured\n"
    assert f"pip install '.[{extra}]'" in ran.stderr.splitlines()[-1]


async def test_another_package_adds_a_kind_through_its_entry_point(connect, tmp_path, monkeypatch):
    (info := tmp_path / "pager-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: pager\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[signoff.connectors]\npager = pager_connector:PagerSettings\n")
    (tmp_path / "pager_connector.py").write_text("""
from signoff.connectors.base import Connector, Done, Settings

class Pager(Connector):
    async def call(self, action, guard, repeat):
        return Done(f"paged {action.content['args']['who']}")

class PagerSettings(Settings):
    def open(self, base):
        return Pager()
""")
    entry = {"kind": "pager", "actions": ["page"]}
    with pytest.raises(ValueError, match="`kind` is missing or unknown"):
        connect(entry)
    monkeypatch.syspath_prepend(tmp_path)
    assert (await run(connect(entry), action({"type": "page", "args": {"who": "ops"}})))[1] == "paged ops"
