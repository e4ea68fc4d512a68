"""The parts of the policy that need every worker to agree."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from signoff.schemas import ids
from support.processes import eventually

POLICY = """
rules:
  - {id: refund, action: refund, level: L1}
  - {id: cart, action: add_to_cart, level: L0}
  - {id: tag, action: tag, level: L3}
limits:
  - {id: daily, action: refund, per: args.customer, sum: args.amount, max: 500, window: 24h, level: L3}
  - {id: cart-size, action: add_to_cart, per: task.id, max: 20, window: 1h, level: forbidden}
"""


@pytest.fixture(scope="module")
def gate(deploy_for_module):
    deployment = deploy_for_module(POLICY, kafka={"partitions": 4})
    deployment.start()
    deployment.start("gate")
    return deployment


def at_once(count, propose):
    with ThreadPoolExecutor(20) as pool:
        return list(pool.map(propose, range(count)))


def statuses(outcomes):
    return sorted(outcome["waiting_for"] or outcome["status"] for outcome in outcomes)


def refund(gate, customer, amount=90, **fields):
    return gate.propose("refund", args={"customer": customer, "amount": amount}, **fields)


def test_twenty_refunds_on_every_partition_share_one_budget(gate):
    outcomes = at_once(
        20, lambda n: refund(gate, "c-1", who=["sales-agent", "other-agent"][n % 2], idempotency_key=f"r{n}")
    )
    assert {ids.partition_of(outcome["id"]) for outcome in outcomes} == {0, 1, 2, 3}
    assert statuses(outcomes) == ["executed"] * 5 + ["human"] * 15
    over = next(outcome for outcome in outcomes if outcome["waiting_for"])
    assert "daily" in gate.envelope(over)["rules"]
    gate.decide(over)
    assert gate.settled(over)["status"] == "executed"
    assert statuses([refund(gate, "c-1", 50), refund(gate, "c-2"), refund(gate, "c-1", -400)]) == [
        "executed",
        "executed",
        "human",
    ]


def test_a_hundred_items_do_not_fit_in_the_cart(gate):
    item = {"args": {"item": "milk"}, "task": {"id": "t-1"}, "idempotency_key": None}
    assert statuses(at_once(100, lambda _: gate.propose("add_to_cart", **item))) == ["blocked"] * 80 + ["executed"] * 20


def test_backtest_and_suggest_read_the_audit_topic(gate):
    for number in range(3):
        gate.decide(gate.propose("tag", args={"number": number}))
    (gate.directory / "candidate.yaml").write_text(POLICY.replace("tag, level: L3", "tag, level: L1"))
    lines = gate.command("policy", "backtest", "--policy", "candidate.yaml", "--json").stdout.splitlines()
    assert [(c["before"], c["after"]) for c in map(json.loads, lines) if c.get("type") == "tag"] == [("L3", "L1")] * 3
    [suggestion] = gate.command("policy", "suggest", "--at-least", 3, "--json").stdout.splitlines()
    assert json.loads(suggestion)["approved"] == 3


def test_publishing_changes_every_worker_and_a_broken_policy_changes_none(gate):
    first = gate.envelope(refund(gate, "c-3"))["policy_version"]
    (gate.directory / "strict.yaml").write_text(POLICY.replace("tag, level: L3", "tag, level: forbidden"))
    assert "operator" in gate.command("policy", "publish", "strict.yaml", who="clerk").stderr
    assert gate.command("policy", "publish", "strict.yaml").returncode == 0
    broken = gate.request("POST", "/v1/policies", "lead", {"text": "rules: [{id: a, action: tag, levl: L0}]"})
    assert (broken.status, "Did you mean `level`?" in broken.json()["detail"]) == (422, True)
    eventually(lambda: set(statuses(at_once(40, lambda n: gate.propose("tag", args={"number": n})))) == {"blocked"})
    assert gate.command("policy", "versions", first).stdout == POLICY


def test_budgets_and_the_published_policy_outlive_every_disk(gate):
    assert refund(gate, "c-4", 500)["status"] == "executed"
    gate.request("POST", "/v1/policies", "lead", {"text": POLICY.replace("tag, level: L3", "tag, level: forbidden")})
    for process in gate.processes:
        process.stop()
    gate.empty_the_disk()
    assert "published policy" in gate.start().log.read_text()
    assert statuses([refund(gate, "c-4", 1), gate.propose("tag", target="x")]) == ["blocked", "human"]
