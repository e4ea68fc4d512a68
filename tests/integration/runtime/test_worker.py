"""Faults of Faust and aiokafka that show only in a whole process."""

import psutil
import pytest

POLICY = "rules: [{id: note, action: note, level: L1}]"


@pytest.fixture(scope="module")
def gate(deploy_for_module):
    deployment = deploy_for_module(POLICY, kafka={"partitions": 1})
    deployment.start()
    return deployment


def test_fausts_web_server_is_off(gate):
    [process] = gate.processes
    sockets = psutil.Process(process.popen.pid).net_connections()
    listening = {f"{each.laddr.ip}:{each.laddr.port}" for each in sockets if each.status == "LISTEN"}
    assert listening == {process.metrics, gate.url.removeprefix("http://")}


def test_the_retries_of_back_to_back_transactions_are_not_printed(gate):
    at_the_start = gate.logs()
    for number in range(100):
        assert gate.propose("note", args={"number": number})["status"] == "executed"
    assert gate.logs() == at_the_start
