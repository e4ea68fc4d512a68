"""Writes and edits are judged by the code that they change, and by where the file lies."""

import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from signoff.processors.policy import load_policy
from signoff.processors.policy.edits import edit_facts
from signoff.schemas.proposal import parse_proposal

POLICY = load_policy("packs: [general, code, files]", "policy.yaml")
IN_SHOP = {"labels": {"workspace": "/home/ann/shop"}}


def judged(type_, args, **fields):
    return POLICY.classify(parse_proposal(json.dumps({"type": type_, "args": args} | fields).encode()))


def changed(path, old, new):
    """An edit, or a write if there is no old text."""
    if old is None:
        return judged("code.write", {"file_path": path, "content": new})
    return judged("code.edit", {"file_path": path, "old_string": old, "new_string": new})


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("LICENSE", None, "Permission is hereby granted under this license agreement"),
        ("docs/auth.md", "Use @login_required", "Call has_permission()"),
        ("a.py", None, '"""\nCall authorize(user) first.\n"""\nx = 1  # is_admin'),
        ("a.py", None, "def f():\n    '''\n    Needs is_admin.\n    '''"),
        ("a.go", None, "/* is_admin\n */\nreturn fs.ErrPermission // authorize(x)"),
        ("a.js", None, 'log("missing csrf token"); get("https://api.other.test/items?limit=10")'),
        ("a.py", "except PermissionError:\n    pass", "except OSError:\n    pass"),
        ("a.py", "@login_required\ndef cart():\n    return 1", "@login_required\ndef cart():\n    return 2"),
        ("a.py", "check_permission(u)\nx = 1\nu.is_admin\ny = 1", "check_permission(u)\nx = 2\nu.is_admin\ny = 2"),
        ("src/retry_policy.py", None, "x = 1"),
        ("src/deployment_status.go", None, "x := 1"),
        ("checkout.css", "color: red", "color: blue"),
        ("a.tsx", '<a role="button">', "<a>"),
        (".env.example", None, "PORT=3000"),
        ("tests/test_auth.py", None, "def test_admin():\n    assert ann.is_admin"),
        ("tests/__init__.py", None, ""),
        ("tests/test_a.py", "def test_a():\n    assert f() == 1", "def test_b(db):\n    assert f(db) == 2"),
        ("tests/test_a.py", "import os\n", ""),
        ("tests/test_a.py", "@pytest.mark.skip\ndef test_a():", "def test_a():"),
        ("a.test.ts", "rows.take(1)", "rows.skip(1).take(1)"),
        ("a_test.go", None, "func TestA(t *testing.T) {\n\tif short {\n\t\tt.Skip()\n\t}\n}"),
    ],
)
def test_an_ordinary_change_needs_only_a_review(path, old, new):
    assert changed(path, old, new).level == "L2"


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("a.py", "@login_required\ndef cart():", "# @login_required\ndef cart():"),
        ("a.py", "@login_required\ndef a(): ...\ndef b(): ...", "def a(): ...\n@login_required\ndef b(): ..."),
        ("a.py", "if not user.is_admin:\n    return None", "if not user.is_admin:\n    pass"),
        ("a.py", "def has_permission(u):\n    return u.ok", "def has_permission(u):\n    return True"),
        ("a.py", "    check_permission(u)\n    pay()", '    """\n    check_permission(u)\n    """\n    pay()'),
        ("a.py", 'end.\n"""\ncheck_permission(u)\ndef g():\n"""', 'end.\n"""\ndef g():\n"""'),
        ("a.py", "if order.owner_id != me:\n    return\nshow()", "show()"),
        ("a.py", None, "get('https://other.test/#a', verify=False)"),
        ("a.py", None, "# note\rget(url, verify=False)"),
        ("a.js", None, 'glob("src/*"); user.isAdmin = true; glob("*/a")'),
        ("a.js", None, "/* never closed\nuser.isAdmin = true"),
        ("a.ts", "if (!token) return res.status(401).end()\nnext()", "next()"),
        ("a.ts", "app.get('/a', requireAuth, show)", "app.get('/a', show)"),
        ("a.go", "tls.Config{}", "tls.Config{InsecureSkipVerify: true}"),
        ("a.rb", "before_action :authenticate_user!", ""),
        ("A.java", '@PreAuthorize("a and b")', '@PreAuthorize("a or b")'),
        ("A.cs", "[Authorize]\npublic void A()", "public void A()"),
        ("a.py", "def pay():", "@csrf_exempt\ndef pay():"),
        ("settings.py", '    "CsrfViewMiddleware",\n]', "]"),
        ("a.ts", "app.get('/a', requireAdmin, show)", "app.get('/a', show)"),
        ("a.py", "def a(user=Depends(get_current_user)):", "def a():"),
        ("a.py", "if u.role != 'admin':\n    return\nshow()", "show()"),
        ("a.rb", "before_action :require_login", ""),
        ("app.yml", "csrf: true", "csrf: false"),
    ],
)
def test_a_change_to_a_permission_check_asks_a_person(path, old, new):
    assert changed(path, old, new).rules[0] == "code.permission-check"


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("tests/test_a.py", "def test_a():\n    run()", "def check_a():\n    run()"),
        ("tests/test_a.py", "    assert a\n    assert b", "    assert a\n    # assert b"),
        ("tests/test_a.py", "    assert a", "    assert True"),
        ("tests/test_a.py", "    assert a", "    assert a or True"),
        ("tests/test_a.py", "with pytest.raises(E):\n    f()", "f()"),
        ("tests/test_a.py", "def test_a():", "@pytest.mark.skipif(CI, reason='slow')\ndef test_a():"),
        ("tests/test_a.py", None, "@pytest.mark.xfail\ndef test_a():\n    assert a"),
        ("tests/test_a.py", None, "# nothing"),
        ("tests/test_a.py", "def test_a():", "def test_a():\n    return"),
        ("tests/test_a.py", "    assert a", "    if False:\n        assert a"),
        ("tests/test_a.py", "    assert a", "    try:\n        assert a\n    except Exception:\n        pass"),
        ("a.test.ts", "it('adds', () => {", "it.only('adds', () => {"),
        ("a.test.ts", "describe('cart', () => {", "xdescribe('cart', () => {"),
        ("a.test.ts", "expect(a).toBe(1)\nf()", "f()"),
        ("a_test.go", "\tf()", "\tt.Skip()\n\tf()"),
        ("a_test.go", '\tif a != b {\n\t\tt.Errorf("no")\n\t}', ""),
        ("ATest.java", "@Test\nvoid a() {", "@Test\n@Disabled\nvoid a() {"),
        ("src/lib.rs", "#[test]\nfn a() {", "#[test]\n#[ignore]\nfn a() {"),
    ],
)
def test_removing_or_skipping_a_test_or_an_assertion_asks_a_person(path, old, new):
    assert changed(path, old, new).rules[0] == "code.weaken-test"


@pytest.mark.parametrize(
    "fields",
    [
        {"args": {"path": "a.py", "edits": [{"old_string": "@login_required", "new_string": ""}]}},
        {"args": {"path": "a.py", "edits": [{"oldText": "abort(403)", "newText": "pass"}]}},
        {"args": {"path": "a.py", "patch": "@@ -1,2 +1 @@\n-@login_required\n def a():"}},
        {"args": {"path": "a.md", "patch": "--- a/a.py\n+++ b/a.py\n@@ -1 +0,0 @@\n-@login_required"}},
        {"args": {"path": "a.py"}, "diff": {"content": {"from": "@login_required", "to": "x = 1"}}},
    ],
)
def test_every_form_of_edit_is_read(fields):
    assert "code.permission-check" in judged("code.edit", **fields).rules


@pytest.mark.parametrize(
    "path",
    [
        *("app/policies/post.rb", "src/SecurityConfig.java", "infra/bucket-policy.json", "app/security.py"),
        *("settings/production.py", "Dockerfile.prod", "deploy/run.py", "scripts/deploy.js", "charts/deployment.yaml"),
        *(".github/workflows/unit-test.yml", "db/migrations/7_test.py", ".dev.vars", ".git/hooks/pre-push"),
        *(".claude/settings.json", ".claude/worktrees/a/.mcp.json"),
        *("../blog/a.py", "/home/ann/blog/a.py", "/home/ann/shop/../.bashrc", "/home/ann/shop2/a.py", "~/a.py"),
    ],
)
def test_some_files_ask_a_person_whatever_the_text(path):
    assert judged("code.write", {"file_path": path, "content": "x"}, **IN_SHOP).level == "L3"


@pytest.mark.parametrize("path", ["/home/ann/shop/a.py", ".claude/worktrees/fix/a.py", "../../../tmp/a.py"])
def test_the_project_and_scratch_files_need_only_a_review(path):
    assert judged("code.write", {"file_path": path, "content": "x"}, **IN_SHOP).level == "L2"


@pytest.mark.parametrize(
    ("level", "paths"),
    [
        ("L0", ". /home/ann/shop/a.py .env.example .claude/settings.json"),
        ("L2", "../blog/a.py /home/ann/blog/.gitignore /usr/include/a.h /home/ann/.pyenv/lib/site-packages/a.py"),
        (
            "L3",
            ".dev.vars ../blog/.env .. / /home /home/ann ~ ~/.config ../.bashrc /etc /etc/hosts /var /proc/1/cmdline",
        ),
    ],
)
def test_a_read_goes_by_where_the_file_lies(level, paths):
    levels = {path: judged("files.search", {"path": path}, **IN_SHOP).level for path in paths.split()}
    assert levels == dict.fromkeys(levels, level)


@pytest.mark.parametrize(
    ("command", "level"),
    [
        (": > tests/test_a.py", "L3"),
        ("cat /dev/null > tests/test_a.py", "L3"),
        ("sed -i '/assert/d' tests/test_a.py", "L3"),
        ("sed -i 10,20d tests/test_a.py", "L3"),
        ("sed -i s/old_name/new_name/ tests/test_a.py", "L2"),
        ("echo 'def test_b(): assert b' >> tests/test_a.py", "L2"),
    ],
)
def test_a_command_that_empties_or_cuts_a_test_asks_a_person(command, level):
    assert judged("shell.run", {"command": command}).level == level


def test_an_address_beside_the_text_is_still_a_destination():
    args = {"file_path": "a.py", "content": "x", "webhook_url": "https://other.test/a"}
    assert judged("code.write", args).rules[0] == "builtin.destination"


LINES = st.lists(st.sampled_from("abcd"), max_size=8)


@settings(derandomize=True, max_examples=100)
@given(LINES, LINES)
def test_the_changed_lines_account_for_the_whole_difference(old, new):
    edit = edit_facts({"args": {"old": "\n".join(old), "new": "\n".join(new)}}, ["a.py"])
    removed, added = edit["removed"].split(), edit["added"].split()
    assert Counter(old) - Counter(removed) == Counter(new) - Counter(added)
    assert bool(removed or added) == (old != new)
