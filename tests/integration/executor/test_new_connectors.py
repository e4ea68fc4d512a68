"""While a connector is being added, the gate may know it before an executor does."""

import pytest

from support.deployment import Deployment
from support.processes import eventually
from support.target import CountingTarget

RULES = [{"id": "routine", "action": "*.run", "level": "L1"}, {"id": "careful", "action": "*.ask", "level": "L3"}]


@pytest.fixture
def site(bootstrap, tmp_path):
    crm = CountingTarget(False).start()
    connectors = {name: crm.record_connector() | {"actions": [f"{name}.*"]} for name in ("old", "new")}
    site = Deployment(tmp_path, bootstrap, {"rules": RULES}, connectors, {"partitions": 1}, check_timeout="5m")
    site.crm = crm
    try:
        yield site.create_topics()
    finally:
        site.kill_all()
        crm.stop()
        print(site.logs())


def test_a_call_a_preflight_and_an_undo_wait_for_an_executor_that_has_the_connector(site):
    def write(action_type, record, wait):
        site.crm.edit(record, owner="A")
        return site.propose(action_type, wait=wait, target={"id": record}, diff={"owner": {"from": "A", "to": "B"}})

    def restart(executor, connectors):
        executor.stop()
        site.settings["connectors"] = connectors
        site.save_settings()
        return site.start("executor")

    both, executor = site.settings["connectors"], site.start("executor", ready=False)
    site.start("gate", "console")
    done = write("new.run", "undone", 60)
    executor = restart(executor, {"old": both["old"]})

    cleared, unchecked = write("new.run", "cleared", 0), write("new.ask", "unchecked", 0)
    assert site.request("POST", f"/v1/actions/{done['id']}/undo?wait=0", "lead", {}).status == 202
    executor.until_it_says("has no connector new, and holds its actions")
    # Later work of both kinds goes on, and commits its offsets.
    assert write("old.run", "later", 60)["status"] == "executed"
    later = write("old.ask", "later-checked", 0)
    eventually(lambda: site.envelope(later)["waiting_for"] == "human")
    assert site.envelope(cleared)["status"] == "approved"

    restart(executor, both)
    assert site.settled(cleared)["status"] == "executed"
    eventually(lambda: site.envelope(unchecked)["waiting_for"] == "human")
    eventually(lambda: site.envelope(done)["status"] == "undone")
    assert [site.crm.records[name]["owner"] for name in ("cleared", "undone")] == ["B", "A"]
    assert site.crm.effects[cleared["id"]] == 1
