import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from signoff.cli.files import read_proposals
from signoff.cli.policy.commands import policy
from signoff.processors.policy import load_policy
from signoff.processors.policy.examples import run_tests
from signoff.schemas.errors import UserError
from support import ROOT

A, B = '{"type": "a", "target": "甲"}', '{"type": "b", "n": NaN, "n": 1}'
MANUAL = ROOT / "docs/policy/rules.md"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(text, *arguments, records=()):
        Path("policy.yaml").write_text(text, encoding="utf-8")
        return CliRunner().invoke(policy, arguments, input="".join(json.dumps(record) + "\n" for record in records))

    return run


def printed(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def envelope(type_, status, hour=0, **proposal):
    approved = status == "executed"
    return {
        "id": f"{type_}-{hour}",
        "digest": "d",
        "status": status,
        "risk_level": "L3",
        "proposal": {"type": type_, "agent": "bot", "target": "t"} | proposal,
        "approvals": [{"approver": "ann", "role": "approver", "digest": "d"}] * approved,
        "history": [
            {"at": f"2026-01-01T{hour:02}:00:00Z", "event": event}
            for event in ("proposed", "approved" if approved else status)
        ],
    }


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (f"{A}\n{B}", [1, 2]),
        (f"\ufeff\r\n{A}\r\n\r\n{B}\r\n", [2, 4]),
        (f"[\n  {A} ,\n  {B}\n]\n", [2, 3]),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_every_form_of_file_gives_the_same_bytes(tmp_path, text, lines, encoding):
    (path := tmp_path / "proposals").write_bytes(text.encode(encoding))
    assert list(read_proposals(path)) == list(zip(lines, [A.encode(), B.encode()], strict=True))


def test_a_damaged_line_spoils_only_itself_but_a_damaged_array_spoils_all(tmp_path):
    (path := tmp_path / "proposals").write_text(f'{{"type": \n\n{A}\n', encoding="utf-8")
    assert [data for _, data in read_proposals(path)] == [b'{"type": ', A.encode()]
    path.write_text(f"[\n{A},\n{A}\n", encoding="utf-8")
    assert len(list(read_proposals(path))) == 1


@pytest.mark.parametrize(
    ("data", "cause"), [(b" \n", "holds no proposals"), (b"\n\xe9", ":2: not UTF-8"), (None, "cannot read")]
)
def test_an_unusable_file(tmp_path, data, cause):
    if data:
        (tmp_path / "file").write_bytes(data)
    with pytest.raises(UserError, match=cause):
        list(read_proposals(tmp_path / "file"))


def test_explain_answers_each_proposal_in_turn(run):
    records = [{"typ": "x"}, {"action": "send_email", "to": "eve@other.test"}]
    result = run("packs: [general]", "explain", "--json", "-", records=records)
    refused, verdict = printed(result)
    assert (result.exit_code, refused["line"]) == (1, 1)
    assert (verdict["risk_level"], verdict["rules"]) == ("L3", ["general.send", "builtin.destination"])
    assert {"kind": "unknown_destination", "path": "args.to"} in verdict["findings"]


def test_explain_shows_hidden_characters(run):
    records = [{"type": "a", "diff": {"\x1b[2Jb\u202e": {"to": 1}, "Name": {"to": 1}}}]
    result = run("rules: [{fields: Name, level: L1}]", "explain", "-", records=records)
    assert "diff.[U+001B][2Jb[U+202E]" in result.stdout


def test_the_configuration_names_the_policy_and_its_secrets_are_not_needed(run):
    Path("signoff.yaml").write_text("policy: other.yaml\nsigning_key: ${UNSET}")
    Path("other.yaml").write_text("tests: [{proposal: {type: a, target: t}, expect: L3}]")
    assert run("not a policy", "test").stdout == "1 passed, 0 failed\n"


def test_a_failing_test_fails_the_command(run):
    result = run("tests: [{name: reads run, proposal: {type: get, target: t}, expect: L0}]", "test")
    assert result.exit_code == 1
    assert "FAIL reads run: expected L0, got L3" in result.stdout


def test_backtest_reports_changes_and_the_load_on_people(run):
    records = [envelope("tag", "executed", 0), envelope("tag", "rejected", 1), envelope("pay", "expired", 2)]
    *changes, summary = printed(run("rules: [{action: tag, level: L1}]", "backtest", "--json", "-", records=records))
    assert [(change["id"], change["before"], change["after"]) for change in changes] == [
        ("tag-0", "L3", "L1"),
        ("tag-1", "L3", "L1"),
    ]
    assert (summary["before"]["decisions_per_hour"], summary["after"]["decisions_per_hour"]) == (1.5, 0.5)
    assert summary["rejected_but_would_run"] == 1


def test_backtest_compares_bare_proposals_with_a_baseline(run):
    Path("old.yaml").write_text("rules: [{level: L0}]")
    result = run("rules: []", "backtest", "--baseline", "old.yaml", "-", records=[{"type": "a", "target": "t"}])
    assert result.stdout.startswith("L0 -> L3  a")


def test_suggestions_load_and_go_no_further_than_people_did(run, judge):
    records = [
        *(envelope("refund", "executed", args={"amount": amount}) for amount in (10, 40)),
        *(envelope("wire", "rejected") for _ in range(2)),
        *(envelope("disputed", status) for status in ("executed", "executed", "rejected")),
        *(envelope("ignored", "expired") for _ in range(2)),
        *(envelope("send_note", "executed", args={"to": "eve@other.test"}) for _ in range(2)),
        envelope("rare", "executed"),
    ]
    output = run("packs: [general]", "suggest", "--at-least", "2", "-", records=records).stdout
    assert re.findall(r'action: "(\w+)"', output) == ["refund", "wire"]
    assert "approved 2 and rejected 0" in output
    assert Path("policy.yaml").read_text() == "packs: [general]"
    adopted = f"packs: [general]\nrules:\n{output}"
    assert [judge(adopted, "refund", agent="bot", args={"amount": n}).level for n in (40, 41, -1)] == ["L1", "L3", "L3"]
    assert judge(adopted, "wire", agent="bot").level == "forbidden"


def test_the_policies_in_the_manual_load_and_pass_their_tests():
    blocks = re.findall(r"```(?:yaml|jsonc)\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    policies = [load_policy(block, "policy.md") for block in blocks]
    assert {result.failure for each in policies for result in run_tests(each, each.file.tests)} == {None}
