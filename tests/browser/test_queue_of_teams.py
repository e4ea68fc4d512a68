"""The queue where there are teams, and where one agent floods it."""

import pytest
from playwright.sync_api import expect

from support.deployment import secret_of

ROLES = {"clerk": ["approver"], "sue": ["support/approver"]}


@pytest.fixture(scope="module")
def gate(deploy_for_module):
    gate = deploy_for_module(
        "rules: []",
        teams={
            "sales": {"agents": "sales-agent", "connectors": "nothing"},
            "support": {"agents": "other-agent", "connectors": "nothing"},
        },
        people={name: {"token": secret_of(name), "roles": roles} for name, roles in ROLES.items()},
    )
    gate.start()
    gate.propose("ticket.close", "other-agent")
    for number in range(8):
        gate.propose("deal.close", args={"deal": number})
    return gate


def test_rows_name_their_team_and_can_be_narrowed_to_one(inbox):
    page = inbox()
    rows = page.locator(".rows .row")
    expect(rows).to_have_count(9)
    expect(rows.nth(5)).to_contain_text("support")  # the oldest, but its turn comes after five of the other's
    page.get_by_label("Team", exact=True).select_option("support")
    expect(rows).to_have_count(1)
    page.get_by_label("Order", exact=True).select_option("deadline")
    expect(page.get_by_label("Team", exact=True)).to_have_value("support")
    expect(rows).to_have_count(1)


def test_a_person_of_one_team_gets_only_its_rows_and_no_choice(inbox):
    page = inbox(who="sue")
    expect(page.locator(".rows .row")).to_have_count(1)
    expect(page).to_have_title("(1) Queue · signoff")
    expect(page.get_by_label("Team", exact=True)).to_have_count(0)
