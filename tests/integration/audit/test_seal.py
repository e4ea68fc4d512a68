"""The audit topic under tampering, before and after the broker compacts it."""

import json
import threading

import pytest

from signoff.processors.audit.seal import STAMP
from signoff.schemas.signing import new_key
from signoff.schemas.topics import Topic
from signoff.streams.audit.recovery import reseal
from signoff.streams.control import following_control
from signoff.streams.runtime.mirror import SEALED, BrokenLog, copy_of
from support.compaction import compact_eagerly
from support.deployment import Deployment
from support.processes import eventually

POLICY = """
rules:
  - {id: note, action: note, level: L1}
  - {id: deploy, action: deploy, level: L3}
"""
ONE_PARTITION = {"partitions": 1}


@pytest.fixture(scope="module")
def history(deploy_for_module):
    """A deployment, and the records that its gate wrote."""
    gate = deploy_for_module(POLICY, kafka=ONE_PARTITION)
    process = gate.start()
    for number in range(6):
        gate.propose("note", args={"amount": number})
    process.stop()
    return gate, gate.records(Topic.AUDIT)


@pytest.fixture
def log_of(history, bootstrap, tmp_path):
    """The same deployment with another topic as its log, holding the (key, value, headers) that it is given."""
    gate, _ = history

    def make(records):
        own = ("audit", "control", "checkpoints")
        kafka = gate.settings["kafka"] | {
            "topics": {name: f"{gate.config.kafka.prefix}.{new_key()[:8]}" for name in own}
        }
        copy = Deployment(
            tmp_path, bootstrap, POLICY, kafka=kafka, signing_key=gate.settings["signing_key"]
        ).create_topics()
        write(copy, records)
        return copy

    return make


def write(gate, records):
    async def send(cluster):
        async with cluster.sending() as producer:
            for key, value, headers in records:
                await producer.send_and_wait(cluster.name(Topic.AUDIT), value, key, 0, headers=list(headers))

    gate.with_cluster(send)


def flaw_in(gate, topics=(Topic.AUDIT,)):
    async def verify(cluster):
        async with following_control(cluster) as control:
            for topic in topics:
                with copy_of(control, topic, 0) as mirror:
                    await mirror.catch_up()
                    if mirror.awaits_reseal:
                        return "awaits its reseal"
        return None

    try:
        return gate.with_cluster(verify)
    except BrokenLog as error:
        return str(error)


def raw(records):
    return [(record.key, record.value, record.headers) for record in records]


def compacted(records):
    latest = {key: number for number, (key, _, _) in enumerate(records)}
    return [record for number, record in enumerate(records) if latest[record[0]] == number and record[1] is not None]


TAMPERING = {
    "changed": lambda log: [*log, (log[1][0], log[1][1].replace(b":0}", b":9}"), log[1][2])],
    "removed": lambda log: [*log, (log[1][0], None, ())],
    "added": lambda log: [*log, (b"act_" + b"0" * 32 + b"_0", log[1][1], log[1][2])],
    "rolled back": lambda log: [*log, log[0]],
    "rolled back behind a copy of the last seal": lambda log: [*log, log[0], log[-1]],
    "stripped of its seal": lambda log: [*log, (*log[-1][:2], log[-1][2][:1])],
}


@pytest.mark.parametrize("after", [list, compacted])
def test_an_intact_log_verifies(history, log_of, after):
    assert flaw_in(log_of(after(raw(history[1])))) is None


@pytest.mark.parametrize("after", [list, compacted])
@pytest.mark.parametrize("how", TAMPERING)
def test_tampering_shows_even_once_compaction_has_hidden_it(history, log_of, how, after):
    assert "partition 0: " in flaw_in(log_of(after(TAMPERING[how](raw(history[1])))))


def order_a_reseal(gate):
    async def order(cluster):
        async with following_control(cluster) as control:
            await reseal(control, [0], "lead", "", lambda _: None)

    gate.with_cluster(order)


def test_a_reseal_excuses_nothing_that_is_written_after_its_order(history, log_of):
    log = raw(history[1])
    gate = log_of([(b"stray", b"before the order", ())])
    order_a_reseal(gate)
    write(gate, compacted([*log, log[0]]))  # rolled back, under a seal from before the order
    assert "partition 0: " in flaw_in(gate)


def test_no_forged_seal_can_pass_for_a_finished_reseal(history, log_of):
    *log, (key, value, headers) = raw(history[1])
    gate = log_of([*log, (key, value, [headers[0], (STAMP, b"1 1 999999 key mac")])])
    order_a_reseal(gate)
    assert flaw_in(gate) == "awaits its reseal"


def test_a_cut_tail_shows_against_a_checkpoint_even_after_the_gate_writes_on(history, log_of, tmp_path):
    gate, records = history
    assert gate.command("audit", "verify", "--save", tmp_path / "saved.json").returncode == 0
    assert gate.command("audit", "verify", "--checkpoint", tmp_path / "saved.json").returncode == 0
    cut = log_of(raw(records)[:-4])
    [saved] = json.loads((tmp_path / "saved.json").read_text())
    (tmp_path / "saved.json").write_text(json.dumps([saved | {"topic": cut.config.kafka.topic_name(Topic.AUDIT)}]))
    cut.start()
    for number in range(8):
        cut.propose("note", args={"later": number})
    cut.kill_all()
    assert flaw_in(cut) is None
    result = cut.command("audit", "verify", "--checkpoint", tmp_path / "saved.json")
    assert (result.returncode, "partition 0: BROKEN: its tail was cut" in result.stdout) == (1, True)


def test_it_verifies_while_the_gate_writes_and_the_broker_compacts(deploy):
    gate = deploy(POLICY, kafka=ONE_PARTITION)
    gate.with_cluster(lambda cluster: compact_eagerly(cluster, Topic.AUDIT))
    gate.start()
    done, sent = threading.Event(), []

    def propose():
        while not done.is_set():
            sent.append(gate.propose("note", args={"number": len(sent)}))

    writer = threading.Thread(target=propose)
    writer.start()
    try:
        eventually(lambda: len(sent) > 50 and len(gate.records(Topic.AUDIT)) < 1.5 * len(sent))
        assert [flaw_in(gate, SEALED) for _ in range(10)] == [None] * 10
    finally:
        done.set()
        writer.join()
    assert json.loads(gate.command("audit", "verify", "--json").stdout)["envelopes"] == len(sent)


def test_a_lane_does_not_serve_from_a_broken_log_until_an_operator_reseals_it(deploy, target):
    gate = deploy(POLICY, {"backend": target.connector()}, kafka=ONE_PARTITION)
    process = gate.start()
    ran = gate.propose("note", target="x", idempotency_key="once")
    waiting = gate.propose("deploy", target="y")
    gate.produce(Topic.AUDIT, None, ran["id"].encode())
    process.until_it_says("does not serve")
    eventually(lambda: gate.request("GET", "/readyz", None).status == 503)
    assert "removed by a tombstone" in gate.command("audit", "verify").stdout

    assert gate.command("audit", "reseal", "--partition", 0, "--reason", "A stray tombstone.").returncode == 0
    eventually(lambda: flaw_in(gate) is None)
    assert "A stray tombstone." in gate.command("audit", "verify").stderr
    process.stop()
    gate.empty_the_disk()
    gate.start()
    assert gate.propose("note", target="x", idempotency_key="once")["replayed"]
    assert (gate.decide(waiting).status, target.calls[ran["id"]]) == (200, 1)


def test_keys_rotate_with_work_in_flight_and_the_old_one_can_be_dropped(deploy, target):
    gate = deploy(POLICY, {"backend": target.connector()}, kafka=ONE_PARTITION)
    old, new = gate.settings["signing_key"], new_key()

    def restart(*roles, **settings):
        for process in gate.processes:
            process.stop()
        gate.settings |= settings
        gate.save_settings()
        return gate.start(*roles)

    gate.start("gate", "console")
    cleared, waiting = gate.propose("note", wait=0, target="x", idempotency_key="k"), gate.propose("deploy", target="y")
    agents = {"sales-agent": {"key": ["a new key", gate.settings["agents"]["sales-agent"]["key"]]}}
    gate.produce_proposal({"type": "note", "target": "signed with the agent's old key"})
    restart(signing_key=[new, old], agents=agents)
    eventually(lambda: len(gate.search("status=executed&type=note")) == 2)

    assert gate.command("audit", "reseal", "--reason", "Dropping the old key.").returncode == 0
    eventually(lambda: flaw_in(gate, SEALED) is None)
    gate.processes[-1].stop()
    gate.empty_the_disk()
    restart(signing_key=new)
    assert waiting["id"] in gate.request("GET", "/v1/queue", "clerk").data.decode()
    assert gate.decide(waiting).status == 200
    assert (
        gate.settled(waiting)["status"] == gate.propose("note", target="x", idempotency_key="k")["status"] == "executed"
    )
    assert (flaw_in(gate), target.calls[cleared["id"]]) == (None, 1)


def test_start_up_refuses_an_audit_topic_that_deletes_by_time(deploy):
    gate = deploy(POLICY)
    gate.with_cluster(lambda cluster: compact_eagerly(cluster, Topic.AUDIT, **{"cleanup.policy": "compact,delete"}))
    result = gate.command("run", "gate")
    assert result.returncode == 1
    assert f"--topic {gate.config.kafka.prefix}.audit --add-config cleanup.policy=compact" in result.stderr
