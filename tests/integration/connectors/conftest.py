import socket
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from signoff.connectors.kinds import settings_by_kind
from signoff.streams.executor.targets import Target
from support.connector_fixtures import SECRET, FilesRig, HttpRig, McpRig, SmtpRig, SqlRig
from support.postgres import running_postgres
from support.processes import Process, a_port

MCP_SERVER = str(Path(__file__).with_name("mcp_server.py"))


@pytest.fixture
async def connect(tmp_path, monkeypatch):
    """Opens a connector as the executor does."""
    opened = []
    monkeypatch.setenv("TEST_SECRET", SECRET)

    def connect(entry, **changes):
        settings = settings_by_kind({"timeout": "120s"} | entry | changes)
        opened.append(Target("under-test", settings, settings.open(tmp_path)))
        return opened[-1]

    yield connect
    for target in opened:
        await target.connector.close()


@pytest.fixture
def closed_port():
    with socket.socket() as held:  # ours, and nothing listens on it
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture
def http(careful_target):
    return HttpRig(careful_target)


@pytest.fixture
def sql(postgres, monkeypatch):
    monkeypatch.setenv("TEST_PASSWORD", postgres.password)
    return SqlRig(f"postgresql://postgres:{{env.TEST_PASSWORD}}@127.0.0.1:{postgres.port}/postgres", postgres.run)


@pytest.fixture
def sqlite(tmp_path):
    with closing(sqlite3.connect(tmp_path / "crm.db", isolation_level=None)) as database:
        yield SqlRig("sqlite:///crm.db", lambda query: database.execute(query).fetchall())


@pytest.fixture
def files(tmp_path):
    (tmp_path / "root").mkdir()
    return FilesRig(tmp_path / "root")


@pytest.fixture(scope="session")
def smtp():
    with SmtpRig() as rig:
        yield rig


@pytest.fixture
def mcp_stdio(tmp_path):
    return McpRig(tmp_path, command=[sys.executable, MCP_SERVER, str(tmp_path)], env={"TOKEN": "{env.TEST_SECRET}"})


@pytest.fixture(scope="session")
def mcp_http(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("mcp"), a_port()
    process = Process(folder, port, command=(sys.executable, MCP_SERVER), log=folder / "server.log")
    try:
        process.until_it_says("Uvicorn running")
        yield McpRig(folder, url=f"http://127.0.0.1:{port}/mcp", headers={"Authorization": "Bearer {env.TEST_SECRET}"})
    finally:
        process.kill()
