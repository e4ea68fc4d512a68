"""Teams and roles in `signoff.yaml`, and the mistakes that are refused at load."""

import pytest

from signoff.config.settings import parse_config
from signoff.config.teams import role_problem
from signoff.schemas.errors import UserError

CONFIG = """\
teams:
  billing: {agents: ["billing-*"], connectors: [shop]}
  support: {agents: ["support-*", "*-helper"], connectors: [shop]}
agents:
  billing-bot: {key: key-1}
people:
  bill: {token: token-1, roles: [billing/approver, auditor]}
console:
  oidc: {issuer: "https://id.example.com", client_id: a, client_secret: b, roles: {staff: support/operator}}
connectors:
  shop: {kind: none, actions: ["*"]}
"""
POLICY = "rules: [{id: large, action: refund, level: L3, approvers: [finance]}]"


@pytest.fixture
def load(tmp_path):
    (tmp_path / "policy.yaml").write_text(POLICY, encoding="utf-16")
    return lambda text: parse_config(text, tmp_path / "signoff.yaml")


@pytest.mark.parametrize(
    ("old", "new", "place", "cause", "fix"),
    [
        ("billing-bot", "billing-helper", "5:3", "two teams, `billing` and `support`", "narrow the `agents`"),
        ('"support-*"', '"billing-eu-*"', "3:22", "`billing-eu-*` matches the agents of two teams", "narrow"),
        ('"support-*"', '"*"', "2:22", "`billing-*` matches the agents of two teams", "narrow"),
        ("billing/approver", "biling/approver", "7:34", "unknown team `biling`", "Did you mean `billing`?"),
        ("billing/approver", "billing/aprover", "7:34", "unknown role `billing/aprover`", "Did you mean `approver`?"),
        ("billing/approver", "billing/finanse", "7:34", "unknown role `billing/finanse`", "Did you mean `finance`?"),
        ("billing/approver", "billing/", "7:34", "unknown role `billing/`", "under `roles`"),
        ("auditor", "aprover", "7:52", "unknown role `aprover`", "Did you mean `approver`?"),
        ("support/operator", "sales/operator", "9:91", "unknown team `sales`", "under `teams`"),
        ("support/operator", "operater", "9:91", "unknown role `operater`", "Did you mean `operator`?"),
        ("[shop]", "[shops]", "2:49", "unknown connector `shops`", "Did you mean `shop`?"),
        ("  support:", "  eu/support:", "3:3", "has `/` in its name", "write `-`"),
        ("  support:", "  Billing:", "3:3", "`billing` and `Billing` differ only in case", "rename one"),
    ],
)
def test_a_mistake_is_refused_with_its_place_and_fix(load, old, new, place, cause, fix):
    with pytest.raises(UserError) as refused:
        load(CONFIG.replace(old, new, 1))
    first, second = str(refused.value).splitlines()
    assert f"signoff.yaml:{place}: " in first and cause in first and fix in second


def test_a_role_is_known_from_the_policy_or_from_the_list(load):
    config = load(CONFIG.replace("auditor", "billing/finance, support/legal") + "roles: [legal]")
    assert config.people["bill"].roles == ["billing/approver", "billing/finance", "support/legal"]
    assert load(CONFIG.replace("auditor", "security") + "policy_approval: {approvers: security}").policy_approval


def test_a_rule_may_name_a_role_with_its_team(load, tmp_path):
    (tmp_path / "policy.yaml").write_text(POLICY.replace("finance", "billing/finance"))
    assert "billing/finance" in load(CONFIG.replace("auditor", "billing/finance")).people["bill"].roles
    assert "unknown role" in role_problem(load(CONFIG), "billing/billing/finance", ["billing/finance"])


def test_a_process_without_the_policy_file_leaves_the_names_of_roles_to_the_gate(tmp_path):
    config = parse_config(CONFIG.replace("auditor", "finance"), tmp_path / "signoff.yaml")
    assert "finance" in config.people["bill"].roles


def test_with_no_teams_any_name_is_a_role(load):
    config = load("people: {bill: {token: t, roles: [aprover, eu/finance]}}")
    assert config.people["bill"].roles == ["aprover", "eu/finance"]
    assert role_problem(config, "eu/finance") is None
    assert "unknown role `eu/approver`" in role_problem(config, "eu/approver")


def test_a_role_given_at_run_time_gets_the_same_check(load):
    config = load(CONFIG)
    assert role_problem(config, "support/admin") is role_problem(config, "billing/legal", ["legal"]) is None
    assert "unknown role `billing/legal`" in role_problem(config, "billing/legal")
    assert "unknown team `sales`" in role_problem(config, "sales/approver")


def test_teams_may_name_their_agents_one_by_one(load):
    config = load(CONFIG.replace('"billing-*"', "billing-bot, payroll-?"))
    teams = [config.all_teams.of(name) for name in ("billing-bot", "billing-bot2", "payroll-1", "a-helper")]
    assert teams == ["billing", None, "billing", "support"]
