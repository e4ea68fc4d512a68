"""Grants and marks, as the policy sees them."""

import re
from pathlib import Path

import pytest

from signoff.processors.policy import load_policy
from signoff.processors.policy.backtest import Backtest
from signoff.processors.policy.examples import failed_tests
from signoff.processors.policy.history import past_action
from signoff.processors.policy.remembering import MAX_EARLIER, after_running
from signoff.processors.policy.teams import TeamPolicy
from signoff.schemas.errors import InvalidProposal, UserError
from signoff.schemas.memory import Memory, covers
from signoff.schemas.proposal import proposal_from

PACKS = "packs: [general, email, crm, files, code]\n"
OWN = """
vars: {internal_domains: [shop.test]}
known: {addresses: [ann@partner.test, bo@partner.test], accounts: [general]}
rules:
  - {id: post, action: chat.post, level: L1, overrides: [general.publish]}
  - {id: mail, action: notify, level: L3, grantable: true, overrides: [general.send]}
  - {id: credit, action: credit, level: L3, grantable: true}
"""
POLICY = load_policy(PACKS + OWN, "p")
MAIL, CUSTOMERS = {"type": "email.read", "target": "m-1"}, {"type": "crm.contact.list", "target": "all"}
POST = {"type": "chat.post", "args": {"channel": "general", "text": "Hello"}}
REFUND = """
rules:
  - {action: [order.get, refund], level: L1}
  - action: refund
    when: "!earlier.exists(a, a.type == 'order.get' && a.args.order == args.order)"
    level: forbidden
"""


def judge(action, *before, policy=POLICY, task="t-1"):
    memory = Memory()
    for number, each in enumerate(before):
        memory = after_running(memory, policy.classify(proposal_from(each), memory=memory), f"a{number}")
    return policy.classify(proposal_from({"task": {"id": task}} | action), memory=memory if before else None)


def act(type_, **args):
    return {"type": type_, "args": args}


def run(command):
    return act("shell.run", command=command)


@pytest.mark.parametrize(
    ("granted", "wanted", "is_covered"),
    [
        (run("pytest -q"), run("pytest tests/a.py 2>&1 | tail -5"), True),
        (run("pytest"), run("pytest && npm install"), False),
        (run("pytest > out.txt"), run("echo x > a.py"), False),
        (run("npm run build"), run("npm run other"), False),
        (run("make test"), run("make docs"), False),
        (run("python a.py"), run("python a.py --fast"), True),
        (run("python a.py"), run("python b.py"), False),
        (run("python a.py"), run("cd sub && python a.py"), False),
        (run("python -m unittest"), run("python -m compileall ."), False),
        (run("./a.sh"), run("./b.sh"), False),
        (run("frob list"), run("frob list --all"), True),
        (run("frob pets list"), run("frob -v pets feed"), False),
        (run("frob a.jl"), run("frob b.jl"), False),
        (run("frob run a.jl"), run("frob run b.jl"), False),
        (run("frob -o a.txt x.jl"), run("frob -o a.txt y.jl"), False),
        (run("python a.py --in a.txt list"), run("python a.py --in a.txt feed"), False),
        (run("frob"), run("/tmp/x/frob"), False),
        (act("credit", command="git status"), act("credit", command="git status -s"), True),
        (act("credit", command="git status"), act("credit", command="git log"), False),
        (act("credit", cmd="make"), act("credit", cmd="reboot"), False),
        (act("credit", channel="#a", text="a"), act("credit", channel="#a", text="b"), True),
        (act("credit", channel="#a"), act("credit", channel="#b"), False),
        (act("credit", account="A1"), act("credit", account="B2"), False),
        (act("credit", items=[{"price": 5, "qty": 2}]), act("credit", items=[{"price": 5, "qty": 1}]), True),
        (act("credit", items=[{"price": 5, "qty": 1}]), act("credit", items=[{"price": 5, "qty": 100}]), False),
        (act("credit", items=[{"price": "¥5"}]), act("credit", items=[{"price": "£5"}]), False),
        (act("credit", a=[{"fee": 5, "currency": "JPY"}]), act("credit", a=[{"fee": 5, "currency": "GBP"}]), False),
        (act("code.edit", path="a.py", content="x"), act("code.edit", path="lib/b.py", content="y"), True),
        (act("code.edit", path="a.py", content="x"), act("code.edit", path="../b/b.py", content="y"), False),
        (act("code.edit", path="../b/a.py", content="x"), act("code.edit", path="../b/b.py", content="y"), True),
        (act("code.edit", path="../b/a.py", content="x"), act("code.edit", path="../c/a.py", content="y"), False),
        (act("notify", to="ann@partner.test", text="a"), act("notify", to="ann@partner.test", text="b"), True),
        (act("notify", to="ann@partner.test"), act("notify", to="bo@partner.test"), False),
        (act("credit", amount=20), act("credit", amount=20.0), True),
        (act("credit", amount=20), act("credit", amount=20.01), False),
        (act("credit", amount=20), act("credit", order=7), False),
        (act("credit", amount=-20), act("credit", amount=20), False),
        (act("credit", amount="-$20"), act("credit", amount="$20"), False),
        (act("credit", amount=-20), act("credit", amount=-10), True),
        (act("credit", value=20), act("credit", value=2000), False),
        (act("credit", value="blue"), act("credit", value="red"), True),
        (act("credit", amount={"value": 20}), act("credit", amount={"value": 10}), True),
        (act("credit", amount={"value": 20}), act("credit", amount={"value": 30}), False),
        (run("tsx watch a.ts"), run("tsx watch b.ts"), False),
        (act("credit", amount=20, currency="JPY"), act("credit", amount=20, currency="GBP"), False),
        (act("credit", amount=5, quantity=1), act("credit", amount=5, quantity=9), False),
        (act("credit", items=[{"price": 5}]), act("credit", items=[{"price": 5}, {"price": 5}]), False),
    ],
)
def test_what_a_grant_covers(granted, wanted, is_covered):
    like, other = judge(granted).like, judge(wanted).like
    assert like
    assert bool(other and covers(like, other)) == is_covered


@pytest.mark.parametrize(
    ("action", "marks"),
    [
        (run("curl example.org"), ("untrusted",)),
        (run("curl localhost:80"), ()),
        (act("customers.export"), ("private",)),
    ],
)
def test_a_read_is_marked_however_it_is_put(action, marks):
    assert judge(action).marks == marks


def test_a_grant_is_for_one_task_and_says_what_it_covers():
    action = act("credit", amount=20, to="ann@partner.test") | {"agent": "bot"}
    assert not covers(judge(action).like, judge(action, task="t-2").like)
    assert judge(action, task=None).like is None
    assert judge(action).like.words == (
        "Any credit by bot in this task that goes to `ann@partner.test` alone; has args.amount of at most 20; "
        "and is held by no rule but `credit`."
    )


@pytest.mark.parametrize(
    "action",
    [
        *map(run, ["python -c 'print(1)'", "bash -c pytest", "node -e 'x()'", "frob -e x", "frob 'a(b)'", "pytest ("]),
        *map(run, ["perl -pi -e s/a/b/ a.txt", "frob <<E\nx\nE", "LD_PRELOAD=/x.so pytest", "$TOOL", "git push"]),
        *map(run, ["rm -r src", "cat .env", "sudo make", "frob deploy", "frob --delete", "helm upgrade a b"]),
        *map(run, ["frob transfer 500", "frob refunds create", "frob token create", "./pay.sh", "pwsh -Command x"]),
        act("credit", job={"script": "rm -rf /"}),
        act("update_record", fields={"role": "admin"}),
        act("sql.run", query="UPDATE carts SET total = 0 WHERE id = 7"),
        act("code.edit", path="app/auth.py", content="x"),
        *(act("code.edit", path=path, content="x") for path in ["../.ssh/a", "../../etc/hosts", "~/a", "../bin/ls"]),
        act("create_payment", amount=5),
        act("update_dns_record", name="www"),
        act("update_profile", role="admin"),
        act("update_record", action="delete"),
        act("notify", to="eve@elsewhere.test"),
        act("credit", amount="5k"),
        act("credit", password="hunter2-Xq9!zz"),
        act("credit", amount=1) | {"risk_notes": "It may be paid twice."},
        act("zorble", id=1),
    ],
    ids=str,
)
def test_what_is_never_grantable(action):
    verdict = judge(action)
    assert verdict.level in ("L2", "L3")
    assert verdict.like is None


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("rules: [{level: L3, approvers: [a, b], grantable: true}]", "exactly one approver"),
        ("rules: [{level: L1, grantable: true}]", "needs `level: L2`"),
        ("limits: [{id: a, max: 1, window: 1h, when: \"'x' in marks\"}]", "a limit cannot read `marks`"),
        ("rules: [{level: L1, when: '.args.a == 1'}]", "cannot start with a dot"),
    ],
)
def test_what_is_refused_at_load(rule, cause):
    with pytest.raises(UserError, match=cause):
        load_policy(rule, "p")


@pytest.mark.parametrize(
    ("rule", "is_offered"),
    [
        ("{action: other, level: L3}", True),
        ("{action: credit, level: L3, grantable: true}", True),
        ("{action: credit, level: L2}", False),
        ("{action: credit, grantable: false}", False),
        ("{action: credit, approvers: [a, b]}", False),
        ("{action: credit, level: L3, grantable: true, when: args.absent > 1}", False),
    ],
)
def test_every_rule_that_holds_it_must_agree_whoever_wrote_it(rule, is_offered):
    under = TeamPolicy(POLICY, load_policy(f"rules: [{rule}]", "t", team="shop"))
    for policy in (under, load_policy(f"{PACKS}{OWN}  - {rule}", "p")):
        assert bool(judge(act("credit", amount=1), policy=policy).like) == is_offered


@pytest.mark.parametrize("action", [POST, act("notify", to="ann@partner.test"), run("frob"), run("git push origin a")])
def test_both_marks_hold_what_would_leave(action):
    alone = judge(action)
    assert alone.needs_memory
    for one in (MAIL, CUSTOMERS):
        assert (judge(action, one).level, judge(action, one).like) == (alone.level, alone.like)
    held = judge(action, MAIL, CUSTOMERS)
    assert (held.level, held.like, held.needs_memory) == ("L3", None, False)
    assert [(mark.name, mark.action_id) for mark in held.caused_by] == [("untrusted", "a0"), ("private", "a1")]


@pytest.mark.parametrize(
    "action",
    [
        MAIL,
        CUSTOMERS,
        act("web.fetch", url="https://example.org/faq"),
        act("email.draft", to="ann@partner.test"),
        act("email.send", to="kim@shop.test", body="Hello"),
        act("email.send", to="ann@partner.test", body="A person is asked anyway"),
        act("code.edit", path="a.py", content="x"),
        run("git status"),
        run("pytest"),
    ],
    ids=str,
)
def test_the_rest_needs_no_memory(action):
    alone, marked = judge(action), judge(action, MAIL, CUSTOMERS)
    assert not alone.needs_memory
    assert (marked.level, marked.like) == (alone.level, alone.like)


def test_a_team_may_set_one_mark_and_the_company_the_other():
    company = load_policy("rules: [{level: L0}, {action: email.read, marks: untrusted}]", "p")
    policy = TeamPolicy(company, load_policy("rules: [{action: 'crm.*', marks: private}]", "t", team="shop"))
    assert judge(POST, policy=policy).needs_memory
    assert judge(POST, MAIL, CUSTOMERS, policy=policy).level == "L3"


def test_a_companys_veto_window_does_not_replace_a_teams_review():
    company = load_policy("rules: [{level: L3, veto: 1h}]", "p")
    policy = TeamPolicy(company, load_policy("rules: [{level: L2}]", "t", team="shop"))
    assert judge(POST, policy=policy).terms.veto_ms is None


@pytest.mark.parametrize("name", ["marks", "earlier"])
def test_an_agent_cannot_supply_the_memory(name):
    with pytest.raises(InvalidProposal):
        proposal_from({"type": "refund", name: []})
    policy = load_policy(f"rules: [{{level: L0, when: 'size({name}) > 0'}}]", "p")
    proposal = proposal_from({"action": "refund", name: ["x"], "labels": {name: "x"}})
    assert policy.classify(proposal).needs_memory
    assert policy.classify(proposal, memory=Memory()).level == "L3"


def test_what_was_forgotten_is_never_taken_for_absent():
    text = "rules: [{level: L0}, {action: send, level: L3, when: \"earlier.exists(a, a.type == 'peek')\"}]"
    policy, padding = load_policy(text, "p"), [act("get", n=1)] * MAX_EARLIER
    assert judge(act("send", n=1), *padding, policy=policy).level == "L0"
    assert judge(act("send", n=1), act("peek", n=1), *padding, policy=policy).level == "L3"
    reads = [act("order.get", order=number) for number in range(MAX_EARLIER + 1)]
    assert judge(act("refund", order=7), *reads, policy=load_policy(REFUND, "p")).level == "L1"


def test_a_backtest_plays_each_task_in_the_order_of_its_times():
    def past(action, task, minute, status="executed"):
        history = [{"event": "proposed", "at": f"2030-01-01T00:{minute:02}:00Z"}]
        record = {"id": f"{task}-{minute}", "digest": "d", "risk_level": "L1", "status": status, "history": history}
        return past_action(record | {"proposal": action | {"task": {"id": task}}})

    actions = [past(POST, "a", 3), past(POST, "a", 0), past(POST, "b", 3), past(MAIL, "a", 1), past(CUSTOMERS, "a", 2)]
    actions += [past(MAIL, None, 1), past(CUSTOMERS, None, 2), past(POST, None, 5), past(POST, None, 12)]
    assert [change.id for change in Backtest(POLICY).replay(actions) if change.after == "L3"] == ["a-3", "None-5"]


def test_the_examples_in_the_manual_pass():
    page = (Path(__file__).parents[3] / "docs/policy/tasks.md").read_text(encoding="utf-8")
    policies = [load_policy(text, "the manual") for text in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)]
    assert any(policy.file.tests for policy in policies)
    assert not [failure for policy in policies for failure in failed_tests(policy)]
