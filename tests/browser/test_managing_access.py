"""Managing agents and people, on the page and from the command line."""

import json
import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from support.browser import PHONE
from support.deployment import secret_of
from support.processes import eventually

TEAMS = {name: {"agents": [f"{name}*"], "connectors": ["nothing"]} for name in ("billing", "support")}
PEOPLE = {"root": ["admin"], "bill": ["billing/admin", "billing/approver"], "clerk": ["approver"]}


@pytest.fixture(scope="module")
def gate(deploy_for_module):
    agents = {name: {"key": secret_of(name)} for name in ("billing-bot", *(f"support-{n}" for n in range(300)))}
    people = {name: {"token": secret_of(name), "roles": roles} for name, roles in PEOPLE.items()}
    gate = deploy_for_module("rules: [{action: '*', level: L3}]", teams=TEAMS, agents=agents, people=people)
    gate.start()
    return gate


def works(gate, secret):
    return gate.request("GET", "/v1/actions/none", None, headers={"Authorization": f"Bearer {secret}"}).status != 401


def secret_shown(page):
    """Closes its dialog, which takes it off the page."""
    secret = page.locator("dialog .secret").inner_text()
    page.get_by_role("button", name="Close").click()
    expect(page.locator("body")).not_to_contain_text(secret)
    return secret


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_an_admin_finds_adds_rotates_and_revokes_agents(gate, inbox):
    page = inbox(who="root", path="access")
    expect(page.get_by_text("301 agents")).to_be_visible()
    expect(page.locator(".account")).to_have_count(50)
    assert Axe().run(page).violations_count == 0

    press(page, "Add agent…")
    page.locator("dialog").get_by_label("Name").fill("billing/eu:1")
    press(page, "Add")
    first = secret_shown(page)
    expect(page.locator(".accounts li")).to_have_text([re.compile("billing/eu:1billing.*added by root")])
    press(page, "Rotate billing/eu:1")
    page.get_by_label("At once").check()
    press(page, "Rotate")
    assert works(gate, secret_shown(page)) and not works(gate, first)

    waiting = gate.propose("shop.refund", "support-299", wait=0)
    gate.request("GET", f"/v1/actions/{waiting['id']}", "clerk")
    page.get_by_label("Name or team").fill("support-299")
    press(page, "Revoke support-299")
    expect(page.locator("dialog")).to_contain_text("It has 1 action waiting.")
    page.keyboard.press("Enter")  # on Cancel
    assert works(gate, secret_of("support-299"))
    press(page, "Revoke support-299")
    press(page, "Revoke agent")
    expect(page.locator(".accounts li")).to_contain_text("Revoked")
    assert not works(gate, secret_of("support-299"))


def test_a_teams_admin_manages_its_people_on_a_phone(gate, inbox):
    page = inbox(who="bill", path="access?kind=people", viewport=PHONE)
    expect(page.locator(".who")).to_contain_text("bill")
    for part in (page.locator(".who"), *page.locator(".bar nav a").all()):
        expect(part).to_be_in_viewport(ratio=1)

    press(page, "Add person…")
    page.locator("dialog").get_by_label("Name").fill("ann@example.com")
    page.get_by_label("Roles").fill("billing/aprover")
    press(page, "Add")
    expect(page.locator("dialog .problem")).to_contain_text("Did you mean `approver`?")
    page.get_by_label("Roles").fill("billing/approver")
    press(page, "Add")
    assert works(gate, secret_shown(page))

    press(page, "Change ann@example.com")
    page.get_by_label("Roles").fill("billing/auditor, billing/operator")
    page.get_by_label("Expires").fill("30d")
    press(page, "Save")
    expect(page.locator(".accounts li", has_text="ann@")).to_contain_text(re.compile("billing/operator.*expires"))
    expect(page.locator(".accounts")).not_to_contain_text("clerk")
    assert page.locator("main").evaluate("main => main.scrollWidth <= main.clientWidth")


def test_only_an_admin_is_offered_the_page(inbox):
    page = inbox(who="clerk", path="access")
    expect(page.get_by_text("This page is for admins")).to_be_visible()
    expect(page.get_by_role("link", name="Access")).to_have_count(0)


def test_the_commands_add_change_rotate_list_and_revoke(gate):
    def run(*arguments):
        done = gate.command(*arguments, who="root")
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    first = run("people", "add", "eu/sam", "--role", "support/approver", "--expires", "1d")
    changed = json.loads(run("people", "set", "eu/sam", "--role", "auditor,admin", "--expires", "never", "--json"))
    assert (changed["roles"], changed["expires_at"]) == (["auditor", "admin"], None)
    second = run("people", "rotate", "eu/sam", "--overlap", "1h")
    assert works(gate, first) and works(gate, second)
    assert run("people", "revoke", "eu/sam").startswith("Revoked eu/sam.") and not works(gate, second)

    assert works(gate, run("agents", "add", "support-new"))
    assert re.search(r"^support-new +support +active +console ", run("agents", "list"), re.MULTILINE)


def test_adding_an_agent_that_matches_no_team_says_so(gate):
    inside, outside = (gate.command("agents", "add", name, who="root") for name in ("billing-eu", "biling-eu"))
    assert "matches no team" not in inside.stderr and "biling-eu matches no team" in outside.stderr
    assert works(gate, outside.stdout.strip())


def test_the_page_warns_of_an_agent_in_no_team_and_rotates_one_that_expired(gate, inbox):
    old = gate.request("POST", "/v1/agents", "root", {"name": "astray", "expires": "1s"}).json()["key"]
    eventually(lambda: not works(gate, old))
    page = inbox(who="root", path="access")
    page.get_by_label("Name or team").fill("astray")
    press(page, "Rotate astray")
    press(page, "Rotate")
    assert works(gate, secret_shown(page)) and not works(gate, old)
    expect(page.locator(".accounts li")).to_contain_text("It matches no team, so it reaches every connector.")
