"""A console whose SQLite file, or whose audit topic, is not as it left them."""

import asyncio
import shutil
import signal
import sqlite3
from contextlib import closing, contextmanager

import pytest

from signoff.schemas.topics import Topic
from signoff.streams.kafka.topics import create_missing
from support.deployment import Deployment
from support.processes import Process, a_port, eventually

POLICY = "rules: [{id: note, action: note, level: L1}, {id: refund, action: refund, level: L3}]"


def listed(gate):
    response = gate.request("GET", "/v1/actions?limit=1000", "watcher")
    return {item["id"]: item["status"] for item in response.json()["items"]} if response.status == 200 else None


@pytest.fixture(scope="module")
def gate(deploy_for_module):
    gate = deploy_for_module(POLICY, kafka={"partitions": 1})
    gate.start("gate", "executor")
    gate.console = gate.start("console")
    gate.notes = [gate.propose("note", args={"number": number}) for number in range(20)]
    return gate


def run_sql(statement):
    def damage(path):
        with closing(sqlite3.connect(path, timeout=60)) as database, database:
            database.execute(statement)

    return damage


def overwrite(start):
    def damage(path):
        run_sql("PRAGMA wal_checkpoint(TRUNCATE)")(path)
        with path.open("r+b") as file:
            file.seek(start)
            file.write(b"garbage!" * ((path.stat().st_size - start) // 8))

    return damage


def truncate(path):
    run_sql("PRAGMA wal_checkpoint(TRUNCATE)")(path)
    with path.open("r+b") as file:
        file.truncate(5000)


DAMAGE = {
    "garbage": overwrite(0),
    "garbage after the schema": overwrite(4096),
    "truncated": truncate,
    "deleted": lambda path: path.unlink(),
    "a row that does not decode": run_sql("UPDATE actions SET envelope = substr(envelope, 1, 50)"),
    "a dropped table": run_sql("DROP TABLE actions"),
    "deleted rows": run_sql("DELETE FROM actions"),
}


def file_of(gate):
    [path] = gate.config.data_dir.rglob("view-*.sqlite")
    return path


def rows_in(gate):
    try:
        with closing(sqlite3.connect(f"file:{file_of(gate)}?mode=ro", uri=True)) as database:
            return database.execute("SELECT count(*) FROM actions").fetchone()[0]
    except (sqlite3.DatabaseError, ValueError):
        return None


@pytest.mark.parametrize("how", ["garbage", "garbage after the schema", "a dropped table"])
def test_a_view_that_was_damaged_before_the_start_is_rebuilt(gate, how):
    before = eventually(lambda: listed(gate))
    gate.console.stop()
    DAMAGE[how](file_of(gate))
    gate.console = gate.start("console")
    assert gate.envelope(gate.notes[0])["status"] == "executed" and listed(gate) == before


@pytest.mark.parametrize("how", DAMAGE)
def test_a_view_that_is_damaged_while_the_console_runs_is_rebuilt(gate, how):
    before = eventually(lambda: listed(gate))
    DAMAGE[how](file_of(gate))
    after = before | {gate.propose("note")["id"]: "executed"}
    eventually(lambda: listed(gate) == after and rows_in(gate) == len(after), 30)
    assert gate.envelope(gate.notes[0])["status"] == "executed"


def test_an_open_action_that_was_not_yet_saved_is_read_again_after_a_crash(gate):
    before = eventually(lambda: listed(gate))
    waiting, ended = gate.propose("refund"), gate.propose("note")
    eventually(lambda: rows_in(gate) > len(before))  # the later one goes first, because it has ended
    gate.console.kill()
    gate.console = gate.start("console")
    assert listed(gate) == before | {waiting["id"]: "pending_approval", ended["id"]: "executed"}


def test_an_old_record_that_is_copied_back_is_not_shown(deploy):
    gate = deploy(POLICY, kafka={"partitions": 1})
    worker, _ = gate.start("gate", "executor"), gate.start("console")
    action = gate.propose("refund")
    gate.decide(action, "reject", reason="no")
    assert listed(gate) == {action["id"]: "rejected"}
    worker.stop()
    old = next(record for record in gate.records(Topic.AUDIT) if record.key == action["id"].encode())
    seen = set()
    for _ in range(5):
        gate.produce(Topic.AUDIT, old.value, old.key, headers=old.headers)
        seen |= {gate.envelope(action)["status"] for _ in range(5)}
    assert seen == {"rejected"} and listed(gate) == {action["id"]: "rejected"}


def test_the_view_follows_an_audit_topic_that_is_made_again(deploy):
    gate = deploy(POLICY, kafka={"partitions": 1})
    worker, console = gate.start("gate", "executor"), gate.start("console")
    lost, kept = gate.propose("note"), gate.propose("note")
    assert len(listed(gate)) == 2
    worker.stop()
    last = [record for record in gate.records(Topic.AUDIT) if record.key == kept["id"].encode()][-1]

    async def make_again(cluster):
        await cluster.admin.delete_topics([cluster.name(Topic.AUDIT)])
        while not await create_missing(cluster):
            await asyncio.sleep(0.05)
        async with cluster.sending() as producer:
            for _ in range(last.offset + 5):  # longer than the old one, so that no offset is out of range
                await producer.send_and_wait(last.topic, last.value, last.key, 0, headers=list(last.headers))

    console.popen.send_signal(signal.SIGSTOP)  # it misses the moment at which the topic is short
    gate.with_cluster(make_again)
    console.popen.send_signal(signal.SIGCONT)
    eventually(lambda: listed(gate) == {kept["id"]: "executed"}, 30)
    assert gate.request("GET", f"/v1/actions/{lost['id']}", "watcher").status == 404


def test_the_view_follows_an_audit_topic_that_is_cut_back(tmp_path):
    port, log = a_port(), tmp_path / "broker.out"

    @contextmanager
    def broker():
        process = Process("broker", "--dir", tmp_path / "kafka", "--port", port, log=log)
        try:
            yield process.until_it_says("is ready", seconds=600)
        finally:
            process.stop()

    gate = Deployment(tmp_path / "gate", f"127.0.0.1:{port}", POLICY, kafka={"partitions": 1})
    try:
        with broker():
            worker, _ = gate.create_topics().start("gate", "executor"), gate.start("console")
            kept = gate.propose("note")
            [segment] = tmp_path.glob(f"kafka/**/{gate.config.kafka.topic_name(Topic.AUDIT)}-0/*.log")
            eventually(lambda: len(gate.records(Topic.AUDIT)) == 2)
            shutil.copy(segment, tmp_path / "backup")
            gate.propose("note")
            assert len(listed(gate)) == 2
            worker.stop()
        shutil.copy(tmp_path / "backup", segment)
        for index in segment.parent.glob("*index"):
            index.unlink()
        with broker():
            eventually(lambda: listed(gate) == {kept["id"]: "executed"})
    finally:
        gate.kill_all()
        print(gate.logs())
