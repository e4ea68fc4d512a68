"""A commit can fail although no executor died. Here a second producer with the worker's id makes it fail."""

import json

import pytest

from signoff.schemas.topics import Topic
from signoff.streams import patches
from signoff.streams.control import following_control
from support.processes import eventually

POLICY = "rules: [{id: note, action: note, level: L1}]"


@pytest.fixture(scope="module")
def gate(deploy_for_module, target):
    gate = deploy_for_module(POLICY, {"backend": target.connector(timeout="5m")}, kafka={"partitions": 1})
    gate.start()
    return gate


def owners(gate):
    async def read(cluster):
        async with following_control(cluster) as control:
            return [owner for owner in control.checkpoints.owners.values() if owner.role == "executor"]

    return gate.with_cluster(read)


def fence_the_executor(gate):
    async def fence(cluster):
        producer = cluster.producer(transactional_id=name)
        await producer.start()
        await patches.stop(producer)

    name = owners(gate)[-1].transactional_id
    gate.with_cluster(fence)


def a_hanging_call(gate, target):
    target.released.clear()
    action = gate.propose("note", wait=0, args={"behave": "hang"})
    eventually(lambda: target.calls[action["id"]])
    return action


def test_a_result_whose_commit_failed_is_committed_later(gate, target):
    action = a_hanging_call(gate, target)
    fence_the_executor(gate)
    target.released.set()
    assert (gate.settled(action)["status"], target.calls[action["id"]]) == ("executed", 1)


def test_a_call_under_way_when_another_commit_fails_is_heard_out(gate, target):
    under_way = a_hanging_call(gate, target)
    fence_the_executor(gate)
    unclaimed = gate.propose("note", wait=0, target="x")
    eventually(lambda: gate.request("GET", "/readyz", None).status == 503)
    target.released.set()
    for action in (under_way, unclaimed):
        assert (gate.settled(action)["status"], target.calls[action["id"]]) == ("executed", 1)


def test_a_worker_whose_name_a_stranger_erases_names_itself_again_and_its_call_goes_on(gate, target):
    action, [erased] = a_hanging_call(gate, target), owners(gate)
    gate.produce(Topic.CHECKPOINTS, None, erased.key)
    eventually(lambda: len(named := owners(gate)) == 1 and named != [erased])
    target.released.set()
    assert (gate.settled(action)["status"], target.calls[action["id"]]) == ("executed", 1)


def test_a_worker_that_is_stopped_after_a_failed_commit_still_commits_the_call_under_way(gate, target):
    action, [process] = a_hanging_call(gate, target), gate.processes
    fence_the_executor(gate)
    gate.produce_action("unmatched", 0)
    eventually(lambda: gate.request("GET", "/readyz", None).status == 503)
    process.popen.terminate()
    process.until_it_says("for the calls under way")
    target.released.set()
    assert process.popen.wait(60) == 0
    [*_, last] = (record for record in gate.records(Topic.EXECUTIONS) if record.key.startswith(action["id"].encode()))
    assert json.loads(last.value)["status"] == "executed"
