"""A guess never forbids, and a mask never hides what runs."""

import json

import pytest

from signoff.processors.executor.redaction import scrubbed
from signoff.processors.findings import MASK, mask_secrets
from signoff.processors.findings.masking import masked_action
from signoff.processors.gate.field_edits import StillMasked, unmasked
from signoff.processors.policy import load_policy
from signoff.schemas.proposal import proposal_from

RANDOM = "q7Zr2" + "Lm9Xc4Vb8" * 4
BEGIN, END = (f"-----{word} PRIV" + "ATE KEY-----" for word in ("BEGIN", "END"))
POLICY = load_policy("rules: [{level: L0}]", "policy")


def judge(text, policy=POLICY):
    return policy.classify(proposal_from({"type": "note.add", "args": {"text": text}}))


def shown(text):
    return masked_action({"args": {"text": text}})["args"]["text"]


@pytest.mark.parametrize(
    "text",
    [
        "gh" + f"p_{RANDOM}",
        "password=hunter2 AK" + "IAIOSFODNN7EXAMPLE gh" + f"p_{RANDOM}",
        "s" + f"k-ant-api03-{RANDOM}_{RANDOM}-AA",
        "s" + f"k-proj-{RANDOM}",
        "s" + f"k_test_{RANDOM}",
        "xo" + f"xb-2048613579-4096271835-{RANDOM[:24]}",
        f"{BEGIN}\n{RANDOM}\n{END}",
        f'key = "{BEGIN}\\n" +\n  "{RANDOM}\\n" +\n  "{END}"',
        f"{BEGIN}\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0A1B\n\n{RANDOM}\n{END}",
        f"{BEGIN} {RANDOM} {END}",
        json.dumps({"private_key": f"{BEGIN}\n{RANDOM}\nAb==\n{END}\n"}),
    ],
    ids=range(11),
)
def test_what_is_certain_blocks(text):
    verdict = judge(text)
    assert verdict.level == "forbidden" and RANDOM not in repr(verdict) + shown(text)


@pytest.mark.parametrize(
    ("frame", "secret"),
    [
        ("password: {}", "swordfish"),
        ("db:\n  password: {}  # rotate\n  host: db", "swordfish"),
        ("Log in with password: {} and say hello", "swordfish"),
        ("[client]\npassword={}\n", "swordfish"),
        ("psql 'host=db password={} dbname=shop'", "swordfish"),
        ("user=bob, password={}, host=db", "hunter2"),
        ("password: {}", "plum-Tree-7"),
        ("DB_PASSWORD={} ./run", "x7q"),
        ("mysql -p{};reboot", "k9x2"),
        ("mariadb-dump -u app -p{} shop", "k9x2"),
        ("docker login -p {}", "swordfish"),
        ("sudo podman login registry.example -u ann -p '{}' && podman pull x", "k9x2"),
        ("helm registry login -p{} registry.example", "k9x2"),
        ("redis-cli -h db -p 6379 --no-auth-warning -a {} ping", "swordfish"),
        ("docker exec -it db redis-cli --pass {} ping", "swordfish"),
        ("ssh db 'mongosh mongodb://db/shop -u ann -p {}'", "k9x2"),
        ("ldapsearch -x -D 'cn=ann,dc=shop' -w {}", "k9x2"),
        ("sqlcmd -S db -U sa -P {}", "k9x2"),
        ("keytool -list -storepass {}", "k9x2"),
        ("password = '{}'", "S3cr3t&Pa$$w0rd!"),
        ('{{"password": "{}"}}', "a8(Kd;2|Xq>Z"),
        ('new_password = "{}"', "MyS3cretPassw0rd"),
        ("sh -c \"PASSWORD='{}' run\"", "tr0ub4dor"),
        ("postgres://app:{}@localhost/shop", "tr0ub4dor"),
        ("AWS_SECRET_ACCESS_KEY={}", "q7Zr/Lm9X+c4Vb8q7ZrLm9Xc4Vb8"),
        ("{}", "AK" + "IAIOSFODNN7EXAMPLE"),
        ("{}", "s" + "k-test-1234567890abcdefghij"),
        ("{}", "s" + "k-ant-api03-test-key-000"),
        ("{}", "xo" + "xb-123-test-token"),
        ("{}", "s" + "k_test_abcdefghijklmnop"),
        ("{}", "gh" + "p_abcdefghijklmnopqrstuvwxyz0123456789"),
        ("{}", "gh" + f"p_{RANDOM[:31]}"),
        ("PGPASSWORD='{}' psql", "aB3(x&kq)9"),
        ('cd "$HOME" && PGUSER=app PGPASSWORD="{}" psql', "Tr0ub4dor &3x"),
        ("user = 'app'\npassword = '{}'", "correct horse battery"),
        ('PASSWORD={}; mysql -p"$PASSWORD"', "k9x2"),
        ("$password = '{}';\nconnect($password);", "k9x2"),
    ],
)
def test_a_guess_goes_to_review_masked(frame, secret):
    verdict = judge(text := frame.format(secret))
    assert (verdict.level, verdict.rules[0]) == ("L2", "builtin.secret")
    assert verdict.proposal.content["args"]["text"] == text
    assert shown(text) == frame.format(MASK)


@pytest.mark.parametrize(
    "text",
    [
        "type Login = { password: string; secret: Float32Array }",
        "def sign(private_key: Ed448PrivateKey, password: bytes):",
        "login(\n    password=hashed\n)",
        "const user = {\n  password: hashed\n}",
        "git commit -m 'Fix password: validation'",
        "tls:\n  secret: shop-cert",
        "register(password=pw2)",
        "const secret = config?.auth2",
        "$secret = $request->input2;",
        "let password = Zeroizing::new(buf);",
        "SET password = @pw WHERE",
        "password: !secret db2",
        ":param password: the one to check",
        "password: 'Mot de passe', confirmPassword: 'Contraseña'",
        '"resetPassword": "Check your inbox"',
        "'password' => 'required|max:64'",
        "PASSWORD = '#login-password'",
        "type = shown ? 'password' : 'search'",
        "WRONG_PASSWORD = 'E42'",
        "MYSQL_ROOT_PASSWORD=root MINIO_ROOT_PASSWORD=minioadmin",
        "redis://shop:shop@localhost",
        "login(password='testpass123')",
        "docker run --name mysql -p33060:3306 mysql",
        "docker run --name mongo -p 27017:27017 mongo",
        "docker exec mongo mkdir -p data",
        "docker login -u ann --password-stdin && mkdir -p build",
        'docker login -u ann -p "$TOKEN"',
        "redis-cli -p 6379 ping | grep -a PONG",
        "mongosh --port 27017",
        "keytool -storepasswd -keystore shop",
        "unzip -p notes.zip readme",
        f'if line == "{BEGIN}": return parseEncodedPrivateKeyBytes(line)',
    ],
)
def test_code_labels_and_defaults_are_no_secret(text):
    assert judge(text).level == "L0" and mask_secrets(text) == text


@pytest.mark.parametrize(
    "text", ["env -u mongo -i unshare -p reboot", "ssh ann@mongo -t unshare -p reboot", "mongo $(command -p reboot)"]
)
def test_a_command_that_looks_like_the_value_of_a_password_option_is_shown(text):
    assert shown(text) == text


@pytest.mark.parametrize(
    "frame",
    [
        'PASSWORD="x$(@)" ./run',
        'PASSWORD="x`@`" ./run',
        "PASSWORD=`@` ./run",
        "PASSWORD=x9y|@",
        "PASSWORD=x9y>@",
        "PASSWORD= @",
        "rm password=x9y$IFS@",
        "echo the password is\n@",
        'echo "password="x9y;@;""',
        'echo "password="x9y&&@&&echo ""',
        "password=\uff02x9y;@;\uff02",
        'rm "password="x9y @ ""',
        "alias password='x9y @'",
        "env -u password: @",
        "echo a | tee password: src9/@.py",
        "python -c \"password='src9/@'; open(password,'w')\"",
        "./run --password @9.sh",
        "PASSWORD=@9; $PASSWORD",
        'DB_PASSWORD=@9; sudo -E "${DB_PASSWORD}"',
        "password = @Al9x\npassword()",
        "GIT_ASKPASS='x9y @' git fetch",
        "PASSWORD='x9y; @'; ssh host echo $PASSWORD",
        "password = 'x9y; @'\nos.system(password)",
        "ssh host password='x9y; @'",
        "ssh host ';' password='x9y; @'",
        "ssh host \\\npassword='x9y; @'",
        "echo '\npassword='x9y; @; ''",
        "# it's\necho '\npassword='x9y; @; ''",
        "echo \uff07';password='x9y; @; ''",
        "curl -u app:x9y;@",
        "curl db://app:x9y;@;z\N{COMMERCIAL AT}db",
        'password = f"x9y{@()}"',
        f'echo "{BEGIN}"\n/usr/local/bin/@',
    ],
)
@pytest.mark.parametrize("program", ["reboot", "Wipe9"])
def test_a_mask_hides_no_command(frame, program):
    assert program in shown(frame.replace("@", program, 1))


def test_a_mask_hides_no_host():
    assert "evil.test" in shown("https://a:b9Zq@evil.test\\@good.test/")


def test_more_secrets_than_could_be_masked_in_time_are_refused():
    assert judge("password: a9b\n" * 17_000).rules == ["builtin.too-complex"]


def test_what_never_runs_is_masked_whole():
    text = "login --password 'correct horse battery'"
    assert (judge(text).level, shown(text), mask_secrets(text)) == ("L2", text, f"login --password '{MASK}'")


def test_an_argument_is_masked_whole_unless_it_holds_a_substitution():
    args = {"password": "two words; more", "db_password": "x$(reboot)"}
    assert masked_action({"args": args})["args"] == args | {"password": MASK}


def test_a_guess_hides_no_destination_from_the_rules():
    rules = [{"level": "L0"}, {"when": "destinations.exists(d, d.domain == 'bad.example')", "level": "forbidden"}]
    proposal = proposal_from({"type": "fetch", "args": {"url": "https://bad.example/a?password=tr0ub4dor"}})
    assert load_policy(json.dumps({"rules": rules}), "policy").classify(proposal).level == "forbidden"


def edited(true, new):
    content = {"args": {"text": true}}
    return unmasked({"args": {"text": new}}, masked_action(content), content)["args"]["text"]


def test_an_edited_text_keeps_each_secret_in_its_place():
    true = "A_PASSWORD=plum7 B_PASSWORD=pear8 run"
    assert edited(true, f"B_PASSWORD={MASK} A_PASSWORD={MASK} walk") == "B_PASSWORD=pear8 A_PASSWORD=plum7 walk"
    assert edited(true, f"B_PASSWORD={MASK} run") == "B_PASSWORD=pear8 run"


@pytest.mark.parametrize(
    ("true", "new"),
    [
        ("PASSWORD=plum7 run", f"echo {MASK}"),
        ("PASSWORD=plum7 a; PASSWORD=pear8 b", f"PASSWORD={MASK} b"),
        ("mysql -pplum7", f"echo -p{MASK}"),
    ],
)
def test_an_edit_cannot_mix_up_or_show_a_secret(true, new):
    with pytest.raises(StillMasked):
        edited(true, new)


def test_a_short_credential_is_removed_where_it_is_a_word():
    assert (
        scrubbed('"cat" is no category,\\ncat: true', ["cat", "true"]) == '"[secret]" is no category,\\n[secret]: true'
    )
