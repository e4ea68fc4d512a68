"""The lanes of a process commit together, whichever roles it runs."""

import asyncio
import re
from collections import Counter

from signoff.cli.wiring import started
from signoff.schemas.topics import Topic
from signoff.streams.runtime.transactions import Transactions
from support.processes import eventually

POLICY = "rules: [{id: note, action: note, level: L1}]"


async def test_a_clearance_commits_with_its_claim_and_a_result_with_its_outcome(deploy_for_module, target, monkeypatch):
    gate = await asyncio.to_thread(deploy_for_module, POLICY, {"backend": target.connector()})
    commits, commit = [], Transactions.commit

    async def noted(transactions, records, offsets):
        if records:
            commits.append((transactions.id, {tp.topic for tp in records}, sum(target.calls.values()) - before))
        return await commit(transactions, records, offsets)

    async def run_one(partition):
        ended = len(await asyncio.to_thread(gate.records, Topic.OUTCOMES))
        await asyncio.to_thread(gate.produce_action, "note", partition)
        await asyncio.to_thread(eventually, lambda: len(gate.records(Topic.OUTCOMES)) > ended)

    async with started(gate.config, ["gate", "executor"]) as process:
        await process.until_ready()
        for partition in (0, 1):  # a lane's first records come by the topic
            await run_one(partition)
        before = sum(target.calls.values())
        monkeypatch.setattr(Transactions, "commit", noted)
        for partition in (0, 1):
            await run_one(partition)

    claims = set(map(gate.config.kafka.topic_name, (Topic.AUDIT, Topic.APPROVED, Topic.EXECUTIONS)))
    results = set(map(gate.config.kafka.topic_name, (Topic.AUDIT, Topic.OUTCOMES, Topic.EXECUTIONS)))
    assert [each[1:] for each in commits] == [(claims, 0), (results, 1), (claims, 1), (results, 2)]
    assert len({transactional_id for transactional_id, *_ in commits}) == 1


def test_combined_and_separate_workers_share_a_deployment_and_replace_each_other(deploy, target):
    gate = deploy(POLICY, {"backend": target.connector()}, kafka={"partitions": 4})
    combined, *others = (gate.start(*roles, ready=False) for roles in [("gate", "executor"), ("gate", "console")])
    actions = []

    def run_some():
        actions.extend(gate.propose("note", args={"number": number}) for number in range(12))

    for process in (combined, *others):
        process.until_it_says("Ready")
    run_some()
    gate.start("executor")
    run_some()
    combined.stop()
    run_some()
    assert Counter((each["status"], target.calls[each["id"]]) for each in actions) == {("executed", 1): 36}


def test_a_slow_call_holds_up_no_gate_while_partitions_change_hands(deploy, target):
    gate = deploy(POLICY, {"backend": target.connector(timeout="5m")})
    staying = gate.start()
    leaving = gate.start("gate", "executor")
    staying.until_it_says("this executor now has partitions")
    partition = int(re.findall(r"this executor now has partitions \[(\d)\]", staying.log.read_text())[-1])
    target.released.clear()
    before = sum(target.calls.values())
    gate.produce_action("note", partition, args={"behave": "hang"})
    eventually(lambda: sum(target.calls.values()) > before)
    leaving.stop()
    staying.until_it_says("for the calls under way")
    for each in (0, 1):
        gate.produce_action("unmatched", each)
    eventually(lambda: len(gate.records(Topic.OUTCOMES)) == 2, 30)
    target.released.set()
    eventually(lambda: gate.search("status=executed"))
