import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from signoff.cli.policy.commands import policy as policy_group
from signoff.processors.policy import load_policy
from signoff.processors.policy.lint import likely_mistakes
from signoff.processors.policy.loading import pack_names, pack_text

ROOT = Path(__file__).parents[3]


def warnings(text):
    return likely_mistakes(load_policy(text, "policy.yaml"), text, "policy.yaml")


def beside(packs, *rules):
    return f"packs: [{packs}]\nrules:\n" + "".join(f"  - {rule}\n" for rule in rules)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (beside("general", "{action: notify, level: L1}"), "`overrides: [general.send]`"),
        (beside("general", "{action: refund, when: args.amount < 9, level: L1}"), "general.money (L3)"),
        (beside("general", "{action: refund, level: L1, overrides: general.send}"), "[general.send, general.money]"),
        (beside("general", "{action: [get_a, send_a], level: L0}"), "never gives L0 for send_a:"),
        (beside("general", "{action: 'chat.send_*', agent: bot, level: L2}"), "general.send"),
        (beside("general", "{effect: [create, move], level: L1}"), "[general.create, general.move]"),
        (beside("general, email", "{action: email.send, level: L1}"), "`overrides: [email.send]`"),
        (beside("", "{action: 'a.*', level: L3}", "{action: a.b, level: L0}"), "give it an `id`"),
        ("packs: general\napproval_rules: [{action: notify, approval: none}]", "Write it under `rules`"),
        ("rules: []", "every action goes to a person"),
        ("vars: {a: 1}", "every action goes to a person"),
    ],
)
def test_a_rule_that_never_decides_and_an_empty_policy_are_named(text, said):
    (warning,) = warnings(text)
    assert said in warning


@pytest.mark.parametrize(
    "text",
    [
        beside("general", "{action: notify, level: L1, overrides: general.send}"),
        beside("general", "{action: notify, level: L3, approvers: [boss]}"),
        beside("general", "{action: notify, approvers: [boss]}"),
        beside("general", "{action: 'email_*', level: L1}", "{level: L0}"),
        beside("general", "{action: send_key, level: L0, overrides: builtin.secret}"),
        beside("general, email", "{action: email.send, level: L2}"),
        beside("", "{action: a, agent: new, level: L3}", "{action: a, level: L0}"),
        beside("", "{action: a, when: args.n > 9, level: L3}", "{action: a, level: L0}"),
        beside("", "{action: 'a.*', except: a.b, level: L3}", "{action: [a.b, 'a.b*'], level: L0}"),
    ],
)
def test_a_rule_that_can_decide_is_left_alone(text):
    assert warnings(text) == []


@pytest.mark.parametrize(
    ("when", "level", "warned"),
    [
        ("args.command.startsWith('npm test')", "L1", True),
        ("args['command'].trim().matches('^make .*$')", "L0", True),
        ("args.command.matches('^make|npm test$')", "L0", True),
        ("!args.?command.orValue('').contains('rm')", "L2", True),
        ("args.query.lowerAscii().startsWith('select')", "L0", True),
        ("args.command.contains('curl')", "L3", False),
        ("args.command == 'npm test'", "L1", False),
        ("args.command.matches('^npm (test|run lint)$')", "L1", False),
        ("shell.read_only && args.command.startsWith('git')", "L0", False),
        ("args.query.contains('lamp')", "L0", False),
    ],
)
def test_a_relaxing_rule_on_raw_text_is_named(when, level, warned):
    found = warnings(beside("", json.dumps({"action": "act", "when": when, "level": level})))
    assert ["raw text" in warning for warning in found] == [True] * warned


def test_nothing_that_ships_draws_a_warning():
    pages = [path.read_text(encoding="utf-8") for path in (ROOT / "README.md", *ROOT.glob("docs/**/*.md"))]
    blocks = [block for page in pages for block in re.findall(r"(?s)```(?:yaml|jsonc)\n(.*?)```", page)]
    policies = [block for block in blocks if re.search(r'(?m)^(packs|rules):|"approval_rules"', block)]
    files = [path for folder in ("cli", "deploy", "examples") for path in (ROOT / folder).rglob("policy.yaml")]
    assert len(policies) > 5
    for text in (*policies, *(path.read_text(encoding="utf-8") for path in files), pack_text("general")):
        assert warnings(text) == []
    assert warnings(f"packs: {pack_names()}") == []


def test_policy_test_warns_beside_its_results_and_still_passes():
    text = beside("general", "{action: notify, level: L1}") + "tests: [{proposal: {type: a, target: b}, expect: L3}]"
    done = CliRunner().invoke(policy_group, ["test", "-", "--json"], input=text)
    assert (done.exit_code, json.loads(done.stdout)["passed"]) == (0, True)
    assert done.stderr.startswith("Warning: -:3:29: rules[0] never gives L1")


def test_a_level_loads_in_any_case():
    text = "rules: [{level: l3}, {level: Forbidden}]\nlimits: [{id: a, max: 1, window: 1h, level: FORBIDDEN}]"
    file = load_policy(text + "\ntests: [{proposal: {type: a}, expect: l0}]", "policy.yaml").file
    levels = [*(rule.level for rule in file.rules), file.limits[0].level, file.tests[0].expect]
    assert levels == ["L3", "forbidden", "forbidden", "L0"]


def test_an_override_covers_the_parts_of_a_packs_rule_but_not_of_ones_own(judge):
    rule = "{action: shell.run, when: \"shell.argv == ['python', 'report.py']\", level: L1, overrides: code.unknown}"
    assert judge(beside("general, code", rule), "shell.run", args={"command": "python report.py"}).level == "L1"
    own = beside("", "{id: a, level: L3}", "{id: a.b, level: L2}", "{level: L0, overrides: a}")
    assert judge(own).level == "L2"
