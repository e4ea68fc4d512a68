"""Processes that die, freeze or lose their disks. What counts is what the target saw."""

import asyncio
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

from aiokafka.admin import RecordsToDelete

from signoff.schemas.serde.codec import DEAD_LETTER
from signoff.schemas.topics import Topic
from support.deployment import events
from support.processes import eventually

POLICY = """
rules:
  - {id: note, action: "*note", level: L1}
  - {id: deploy, action: deploy, level: L3}
"""


def test_a_kill_between_call_and_result_never_repeats_an_effect(deploy, target, careful_target):
    connectors = {
        "careful": careful_target.connector(actions=["careful.*"], timeout="5m"),
        "findable": target.connector(actions=["findable.*"], timeout="5m", lookup_url=f"{target.url}/results/{{key}}"),
        "plain": target.connector(timeout="5m"),
    }
    gate = deploy(POLICY, connectors)
    gate.start("gate", "console")
    executor = gate.start("executor")
    careful, findable, plain = (gate.propose(f"{name}.note", wait=0, args={"behave": "hang"}) for name in connectors)
    eventually(
        lambda: careful_target.effects[careful["id"]] and target.effects[findable["id"]] and target.effects[plain["id"]]
    )
    executor.kill()
    shutil.rmtree(gate.config.data_dir / "lanes" / f"{gate.config.kafka.prefix}.executor")
    gate.start("executor")
    assert [gate.settled(action)["status"] for action in (careful, findable, plain)] == [
        "executed",
        "executed",
        "in_doubt",
    ]
    assert (careful_target.effects[careful["id"]], target.calls[findable["id"]], target.calls[plain["id"]]) == (1, 1, 1)


def test_an_approval_outlives_the_executor_and_a_clean_stop_leaves_no_doubt(deploy, target):
    gate = deploy(POLICY, {"backend": target.connector()})
    gate.start("gate", "console")
    executor = gate.start("executor")
    under_way, action = gate.propose("note", wait=0, args={"seconds": 2}), gate.propose("deploy", target="prod")
    eventually(lambda: target.calls[under_way["id"]])
    assert executor.stop() == 0
    assert gate.settled(under_way)["status"] == "executed"

    assert gate.decide(action).json()["status"] == "approved"
    assert gate.act(action, "cancel", "sales-agent").status == 409
    gate.start("executor")
    envelope = gate.settled(action)
    assert (envelope["status"], events(envelope).count("approved"), target.calls[action["id"]]) == ("executed", 1, 1)


def test_every_process_restarts_on_an_empty_disk(deploy, target):
    gate = deploy(POLICY, {"backend": target.connector()})
    gate.start()
    done = gate.propose("note", target="x", idempotency_key="done")
    waiting = [gate.envelope(gate.propose("deploy", args={"build": number})) for number in range(50)]
    gate.kill_all()
    gate.empty_the_disk()
    gate.start()
    assert [gate.envelope(action) for action in waiting] == waiting
    assert len(gate.search("status=pending_approval")) == 50
    again = gate.propose("note", target="x", idempotency_key="done")
    assert (again["replayed"], again["result"]) == (True, done["result"])
    gate.decide(waiting[7])
    assert gate.settled(waiting[7])["status"] == "executed"
    assert (target.calls[done["id"]], target.calls[waiting[7]["id"]]) == (1, 1)


def test_a_frozen_worker_is_fenced_and_nothing_runs_twice(deploy, target):
    gate = deploy(POLICY, {"backend": target.connector(max_in_flight=4)})
    gate.start("console", ready=False)
    frozen, _ = gate.start("gate", "executor"), gate.start("gate", "executor")
    eventually(lambda: gate.request("GET", "/readyz", None).status == 200)

    def propose(number):
        if number == 40:
            frozen.popen.send_signal(signal.SIGSTOP)
        if number == 120:  # by now the other worker has taken its partitions
            frozen.popen.send_signal(signal.SIGCONT)
        return gate.propose("note", args={"number": number, "seconds": 0.02})

    with ThreadPoolExecutor(8) as pool:
        outcomes = [gate.settled(action) for action in pool.map(propose, range(300))]
    executed = [outcome for outcome in outcomes if outcome["status"] == "executed"]
    assert {target.calls[outcome["id"]] for outcome in executed} == {1}
    assert max(target.calls[outcome["id"]] for outcome in outcomes) == 1
    assert len(executed) + sum(outcome["status"] == "in_doubt" for outcome in outcomes) == 300
    assert len(executed) >= 300 - 4


def test_with_the_gate_away_nothing_is_lost_silently(deploy):
    gate = deploy(POLICY)
    lost = gate.produce_proposal({"type": "note", "target": "x"})
    gate.with_cluster(lambda cluster: cluster.admin.delete_records({lost.topic_partition: RecordsToDelete(1)}))
    gate.start("console", ready=False).until_it_says("console ")
    assert gate.request("GET", "/readyz", None).status == 503
    stored = gate.post({"type": "note", "target": "y", "idempotency_key": "early"}, wait=0)
    assert (stored.status, stored.json()["status"]) == (202, "pending_approval")
    gate.start("gate", "executor")
    assert gate.settled(stored.json())["status"] == "executed"
    [letter] = (DEAD_LETTER.decode(record.value) for record in gate.records(Topic.DEAD_LETTER))
    assert letter.reason == "offsets 0 to 0 were deleted before the gate read them"


def test_a_disk_that_mirrors_deleted_topics_is_rebuilt(deploy):
    gate = deploy(POLICY)
    process = gate.start()
    gate.propose("deploy", target="before", idempotency_key="k")
    assert gate.search()
    process.stop()

    async def delete(cluster):
        await cluster.admin.delete_topics([cluster.name(topic) for topic in Topic])
        while cluster.name(Topic.AUDIT) in await cluster.admin.list_topics():
            await asyncio.sleep(0.1)

    gate.with_cluster(delete)
    gate.create_topics().start()
    assert gate.search() == []
    assert gate.propose("note", target="after", idempotency_key="k")["status"] == "executed"


def test_a_forged_line_that_erased_nothing_is_written_over(deploy, target):
    gate = deploy(POLICY, {"backend": target.connector()})
    gate.start("gate", "console")
    action = gate.propose("note", wait=0, target="x")
    gate.produce(Topic.EXECUTIONS, None, f"{action['id']} do".encode(), int(action["id"][-1]))
    gate.start("executor")
    assert (gate.settled(action)["status"], target.calls[action["id"]]) == ("executed", 1)
    assert gate.command("audit", "verify").returncode == 0
