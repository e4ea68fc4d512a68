"""Doctor's findings when nothing that it checks is there."""

import re
from pathlib import Path

from msgspec.structs import replace

from signoff.cli.doctor.access import doubts
from signoff.config.settings import parse_config
from signoff.processors.account_changes import untouched
from signoff.processors.directory import NO_ACCOUNTS, Accounts, Directory
from support.deployment import Deployment
from support.processes import a_port


def test_doctor_reports_every_mistake_in_one_run(tmp_path):
    connectors = {
        "closed": {"kind": "http", "actions": ["a"], "url": f"http://127.0.0.1:{a_port()}/x?key=made-up-secret"},
        "unset": {"kind": "http", "actions": ["b"], "url": "{env.NOT_SET_ANYWHERE}"},
    }
    policy = "rules: []\ntests: [{proposal: {type: a}, expect: L0}]"
    away = {"url": f"http://127.0.0.1:{a_port()}"}
    settings = {"people": {"me": {"token": "short", "roles": "eu/approver"}}, "reviewer": away | {"model": "m"}}
    site = Deployment(tmp_path, f"127.0.0.1:{a_port()}", policy, connectors, {"registry": away}, **settings)
    done = site.command("doctor")
    for line in (
        r"warning +keys +people.me.token is short",
        r"warning +access +nobody has the role approver",
        r" +there are no `teams`, so eu/approver",
        r"failed +broker +cannot reach Kafka",
        r"failed +policy .* fails its own tests",
        r"failed +target +closed: cannot connect to 127.0.0.1:",
        r"failed +target +unset: .*NOT_SET_ANYWHERE",
        r"failed +model +m: its API does not answer",
        r"failed +registry .* correct kafka.registry",
    ):
        assert re.search(f"^{line}", done.stdout, re.MULTILINE), done.stdout + done.stderr
    assert done.returncode == 1 and "made-up-secret" not in done.stdout


def test_doctor_names_what_each_team_lacks():
    text = """
    teams:
      billing: {agents: "billing-*", connectors: shop}
      support: {agents: "support-*"}
    agents: {billing-bot: {key: a}, stray: {key: b}}
    people: {bill: {token: c, roles: [billing/approver, support/auditor]}}
    connectors: {shop: {kind: none, actions: ["*"]}}
    """
    approver, connector, stray = doubts(parse_config(text, Path("signoff.yaml")), NO_ACCOUNTS, 0)
    assert approver.startswith("nobody has the role support/approver")
    assert connector.startswith("team support has no connector") and stray.endswith(": stray")


def test_doctor_names_misplaced_agents_and_what_admins_overrode():
    text = """
    teams:
      billing: {agents: "billing-*", connectors: shop}
      support: {agents: "*-desk", connectors: shop}
    agents: {billing-bot: {key: a}}
    people: {ann: {token: b, roles: [auditor]}}
    connectors: {shop: {kind: none, actions: ["*"]}}
    """
    accounts = [
        replace(untouched("agent", "sales-1"), added=True, team="sales"),
        replace(untouched("agent", "billing-desk"), added=True, team="billing"),
        replace(untouched("agent", "stray"), added=True),
        replace(untouched("agent", "billing-bot"), listed_until=0),
        replace(untouched("person", "ann"), roles=("approver",)),
    ]
    found = doubts(parse_config(text, Path("signoff.yaml")), Directory(Accounts().updated(accounts)), 1)
    named = [each.rpartition(": ")[2] for each in found]
    assert named == ["billing-desk, sales-1", "stray", "agents.billing-bot.key, people.ann.roles"]
