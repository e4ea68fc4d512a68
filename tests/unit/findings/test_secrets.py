"""What is a secret, and that none of it is left after masking. The fakes are joined so that scanners pass them by."""

import json
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from signoff.processors.findings import MASK, Inspection, KnownDestinations, inspect, mask_secrets
from signoff.schemas.proposal import digest_of, proposal_from

RANDOM = "q7Zr2" + "Lm9Xc4Vb8" * 4
TOKEN = "gh" + "p_" + RANDOM
PASSWORD = "tr0ub" + "4dor"
KEY_LINE = "-----{} RSA PRIV" + "ATE KEY-----"

SECRETS = [
    ("use {} now", TOKEN),
    ("first\n{}", "s" + "k-proj-" + RANDOM),
    ("密钥是{}，请保管", "s" + "k_live_" + RANDOM),
    ("{}", "AK" + "IA" + "Q7ZR2LM9XC4VB8AA"),
    ("{}", "xo" + "xb-1234567890-" + RANDOM),
    ("{}", "ey" + "J" + RANDOM + ".ey" + "J" + RANDOM + "." + RANDOM),
    ("{}\nbye", "\n".join([KEY_LINE.format("BEGIN"), RANDOM, KEY_LINE.format("END")])),
    ("{}", KEY_LINE.format("BEGIN") + "\n" + RANDOM),
    ("Authorization: Bearer {}", RANDOM),
    ("postgres://app:{}@db.example.org/main", PASSWORD),
    ("/v1?api_key={}&page=2", RANDOM),
    ("export DB_PASSWORD={}", "sword" + "fish"),
    ("Server=db;Password={};", "sword" + "fish"),
    ("login --password {} --quiet", "sword" + "fish"),
    ("password = '{}'", "correct horse " + "battery"),
    ("CREATE USER a IDENTIFIED BY '{}'", "sword" + "fish"),
    ("curl -s -u app:{} localhost", PASSWORD),
    ("mysql -u root -p{} shop", PASSWORD),
    ("My password is {}.", PASSWORD),
    ("密码：{}。", PASSWORD),
    ("密码 {}", PASSWORD),
    ("token: {}", RANDOM * 20),
    ("{} x", TOKEN[:2] + "\u200b" + TOKEN[2:]),
    ("{}", "ｇｈ" + TOKEN[2:]),
]


def inspected(**fields: Any) -> Inspection:
    return inspect(proposal_from({"type": "note.add", **fields}), KnownDestinations())


@pytest.mark.parametrize(("frame", "secret"), SECRETS, ids=range(len(SECRETS)))
def test_a_secret_is_found_and_only_it_is_masked(frame: str, secret: str) -> None:
    inspection = inspected(args={"text": frame.format(secret)})
    assert "secret" in inspection.kinds
    assert inspection.masked().content["args"] == {"text": frame.format(MASK)}
    assert "secret" not in inspected(args={"text": frame.format(MASK)}).kinds


@pytest.mark.parametrize(("frame", "secret"), SECRETS, ids=range(len(SECRETS)))
def test_a_secret_is_masked_in_cut_off_json(frame: str, secret: str) -> None:
    def cut_off(value: str) -> str:
        return json.dumps({"text": frame.format(value)})[:-2]

    assert mask_secrets(cut_off(secret)) == cut_off(MASK)


@pytest.mark.parametrize(
    "frame",
    [
        '{"password": "@", "n": 1}',
        '{"password":"@',
        '{"args": "{\\"password\\": \\"@\\"}"}',
        '{"diff": {"password": {"from": "@", "to": "@"}}',
        '{"password": ["@"',
        '{"name": "DB_PASSWORD", "value": "@"',
        '{"\\u5bc6\\u7801": "@"}',
    ],
)
@pytest.mark.parametrize("password", [PASSWORD, "two words", "a\\\\nb\\tc9"])
def test_a_password_is_masked_by_its_name_in_raw_json(frame: str, password: str) -> None:
    assert mask_secrets(frame.replace("@", password)) == frame.replace("@", MASK)


@pytest.mark.parametrize(
    "text",
    [
        "TOKEN=${TOKEN}",
        "PASSWORD=$DB_PASSWORD",
        "token: ${{ secrets.DEPLOY_TOKEN }}",
        "password: '{{ vault_db }}'",
        "api_key = 'your-api-key-here'",
        "Authorization: Bearer <token>",
        "postgres://user:password@localhost/db",
        "postgres://app:${PW}@localhost/db",
        "password = os.environ['DB_PW2']",
        "connect(password=password, token=self.token2)",
        "api_key=defaultServiceKey",
        "password: str | None = None",
        'name = input("Password: ") + "1234"',
        "if password == other2:",
        "The password is incorrect.",
        "A password is 8-20 characters",
        "reset the password 2026-03-15",
        'The secret is "teamwork"',
        "PWD=/Users/Ann/src2",
        "--password-file /run/secrets/db",
        "next_page_token=" + RANDOM,
        "sk-learn-compatible-estimators",
        "task-0123456789abcdef0123456789",
        "grep -l -- '" + KEY_LINE.format("BEGIN") + "' *",
        "请重置密码，密码8-20位",
    ],
)
def test_talk_about_secrets_is_no_secret(text: str) -> None:
    assert "secret" not in inspected(args={"text": text}).kinds
    assert mask_secrets(text) == text


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"args": {"newPassword": PASSWORD}}, "args.newPassword"),
        ({"args": {"password": 48151623}}, "args.password"),
        ({"args": {"pass\u200bword": PASSWORD}}, "args.pass\u200bword"),
        ({"args": {"headers": {"X-Api-Key": RANDOM}}}, "args.headers.X-Api-Key"),
        ({"args": {"env": [{"name": "DB_PASSWORD", "value": PASSWORD}]}}, "args.env[0].value"),
        ({"args": {TOKEN: {"a": 1}, TOKEN + "2": 2}}, f"args.{MASK}"),
        ({"args": {"url": f"https://app:{PASSWORD}@example.org"}}, "args.url"),
        ({"args": {"to": f"{TOKEN}@example.org"}}, "args.to"),
        ({"diff": {"密码": {"to": PASSWORD}}}, "diff.密码.to"),
        ({"risk_notes": TOKEN}, "risk_notes"),
        ({"agent": TOKEN}, "agent"),
    ],
    ids=range(11),
)
def test_nothing_that_is_stored_holds_the_secret(fields: dict[str, Any], path: str) -> None:
    inspection = inspected(**fields)
    assert [finding.path for finding in inspection.findings if finding.kind == "secret"] == [path]
    shown = repr((inspection.masked(), inspection.findings, inspection.destinations)).lower()
    assert not [secret for secret in (RANDOM.lower(), PASSWORD, "48151623") if secret in shown]
    assert inspection.masked().digest == inspection.stored.digest == digest_of(inspection.stored.canonical)


@pytest.mark.parametrize(
    "args", [{"password": "${PW}"}, {"password": ""}, {"secret": True}, {"pageToken": RANDOM}, {"token": "USDC"}]
)
def test_a_telling_name_is_not_enough(args: dict[str, Any]) -> None:
    assert inspected(args=args).kinds == set()


def test_masked_keys_stay_apart() -> None:
    assert sorted(inspected(args={TOKEN: 1, TOKEN + "2": 2, MASK: 3}).masked().content["args"].values()) == [1, 2, 3]


def test_background_secrets_are_masked_before_the_digest() -> None:
    def fields(value: str) -> dict[str, Any]:
        return {"task": {"goal": value}, "evidence": [{"quote": value}], "context": [value], "labels": {"a": value}}

    inspection = inspected(**fields(TOKEN))
    assert inspection.kinds == set()
    assert len(inspection.findings) == 4
    assert inspection.stored == inspected(**fields(MASK)).stored


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.text(), st.text())
def test_no_surroundings_keep_a_token_from_being_masked(before: str, after: str) -> None:
    assert RANDOM not in mask_secrets(f"{before} {TOKEN} {after}")
