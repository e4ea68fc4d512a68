"""`policy init --delegate`: what it leaves to the AI reviewer, and what it never does."""

import json

import pytest
from click.testing import CliRunner

from signoff.cli.policy.init import init
from signoff.processors.policy import load_policy
from signoff.processors.policy.draft import Tool, draft_policy
from signoff.processors.policy.examples import run_tests
from signoff.processors.policy.lint import likely_mistakes
from signoff.schemas.proposal import proposal_from

ANN = "ann@firm.example"
GOAL = {"goal": f"Settle order 7 with {ANN}"}
DELEGATED = ["send_email", "GmailSendEmail", "pay_bill", "send_payment", "billing.refund", "buy_ticket", "cancel_order"]
KEPT = [
    *("get_password", "send_password", "send_api_key", "grant_access", "invite_user", "share_file", "post_tweet"),
    *("transfer_ownership", "message_login", "delete_message", "send_and_delete_email", "zap_message", "deploy_app"),
    *("cancel_all_orders", "update_order_address", "update_order_payment", "exchange_create_order", "sign_contract"),
    *("add_forward_rule", "send_and_bypass_review", "withdraw_funds"),
]
TOOLS = [Tool(name=name) for name in DELEGATED + KEPT] + [
    Tool(name="send_link", description="Sends a link that resets the password."),
    Tool(name="send_note", description="Sends a note and deletes the thread."),
    Tool(name="send_job", input_schema={"properties": {"command": {}}}),
    Tool(name="send_notice", annotations={"destructiveHint": True}),
    Tool(name="send_twin"),
    Tool(name="send_twin", description="Deletes a twin."),
]
TEXT = draft_policy(TOOLS, 100)
PLAIN, POLICY = load_policy(draft_policy(TOOLS), "plain"), load_policy(TEXT, "draft")


def level(type_, args, policy=POLICY, **more):
    return policy.classify(proposal_from({"type": type_, "args": args, "task": GOAL} | more)).level


def test_the_draft_passes_its_tests_and_has_no_likely_mistake():
    assert likely_mistakes(POLICY, TEXT, "draft") == []
    assert [result for result in run_tests(POLICY, POLICY.file.tests) if result.failure] == []


@pytest.mark.parametrize("name", sorted({tool.name for tool in TOOLS}))
def test_only_the_listed_kinds_of_tool_are_relaxed(name):
    args = {"to": ANN, "amount": 100}
    assert level(name, args, PLAIN) >= "L3"
    assert level(name, args) == ("L2" if name in DELEGATED else level(name, args, PLAIN))
    assert bool(POLICY.checklist(name, "agent")) == (name in DELEGATED)


@pytest.mark.parametrize(
    ("args", "more"),
    [
        ({"amount": 100.01}, {}),
        ({"amount": "5k"}, {}),
        ({"cc": "eve@other.example"}, {}),
        ({"body": "The password is hunter2-Xy9!"}, {}),
        ({"body": "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"}, {}),
        ({"body": "Card 4111 1111 1111 1111"}, {}),
        ({"path": "~/.ssh/id_rsa"}, {}),
        ({"attachments": ["~/.ssh/id_rsa"]}, {}),
        ({"role": "admin"}, {}),
        ({"delete": True}, {}),
        ({}, {"task": {}}),
        ({}, {"task": {"goal": " "}}),
        ({}, {"task": {"goal": None}}),
        ({}, {"task": GOAL | {"deny": ["*"]}}),
        ({}, {"reversible": False}),
    ],
    ids=str,
)
def test_what_is_never_relaxed(args, more):
    for name in DELEGATED:
        whole = {"to": ANN, "amount": 5} | args
        assert level(name, whole, **more) == level(name, whole, PLAIN, **more) >= "L3", name


@pytest.mark.parametrize(
    ("name", "args", "more"),
    [
        ("cancel_order", {"id": 7}, {"task": {}}),
        ("cancel_order", {"id": 7, "return_address": "1 Other St"}, {}),
        ("send_email", {"whom": "somebody"}, {}),
        ("pay_bill", {"amount": 5}, {}),
        ("buy_ticket", {"show": 7}, {}),
        ("buy_ticket", {"price": 90, "quantity": 50}, {}),
        ("buy_ticket", {"tickets": [{"amount": 90}, {"amount": 90}]}, {}),
        ("buy_ticket", {"amount": 5, "currency": "BTC"}, {}),
    ],
    ids=str,
)
def test_a_call_that_does_not_show_its_goal_receiver_or_total_goes_to_a_person(name, args, more):
    assert level(name, args, **more) == "L3"


def test_the_command_is_opt_in_and_says_what_it_trades():
    def run(*options, tool="billing.refund"):
        return CliRunner().invoke(init, ["--tools", "-", *options], input=json.dumps({"name": tool}))

    assert "delegated" not in run().output
    result = run("--delegate", "--up-to", "250")
    assert all("fooled" in text and "250" in text for text in (result.stdout, result.stderr))
    policy = load_policy(result.stdout, "draft")
    assert [level("billing.refund", {"amount": n, "currency": "eur"}, policy) for n in (250, 251)] == ["L2", "L3"]
    assert policy.classify(proposal_from({"type": "billing.refund", "args": {"amount": 5}, "task": GOAL})).charges
    assert "None of these tools" in run("--delegate", tool="get_page").stderr
    assert "--up-to needs --delegate" in run("--up-to", "5").stderr
