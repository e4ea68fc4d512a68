"""`signoff hook`, started by a shell from its printed settings, with the events that Claude Code documents."""

import json
import os
import shlex
import socket
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.processes import a_port, eventually, signoff


@pytest.fixture(scope="module")
def commands():
    hooks = json.loads(signoff("hook", "--settings").stdout)["hooks"]
    return {event: entry["hooks"][0]["command"] for event, [entry] in hooks.items()}


@pytest.fixture
def hook(site, commands, tmp_path, word):
    (project := tmp_path / "billing").mkdir()

    def send(tool=None, given=None, event="PreToolUse", call=None, deadline=540, env=(), start=False, **fields):
        fields |= {"hook_event_name": event, "session_id": word, "cwd": str(project), "tool_name": tool}
        fields |= {"tool_input": given, "tool_use_id": call or uuid.uuid4().hex}
        variables = site.env() | {"XDG_STATE_HOME": str(tmp_path), "CLAUDE_PROJECT_DIR": str(project)} | dict(env)
        if start:
            (given := tmp_path / "event").write_text(json.dumps(fields))
            with given.open() as stdin:
                command = shlex.split(commands[event].partition("||")[0])
                return subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, env=os.environ | variables)
        ended = subprocess.run(
            commands[event].replace("540", str(deadline)),
            shell=True,
            input=json.dumps(fields),
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )
        ended.answer = json.loads(ended.stdout)["hookSpecificOutput"] if ended.stdout else {}
        ended.decision = ended.answer.get("permissionDecision")
        return ended

    send.project, send.actions = project, lambda: site.search(f"label=session={word}")
    return send


def test_a_harmless_command_is_allowed_once_and_reported(hook, word):
    assert hook(event="UserPromptSubmit", prompt="Fix the cart.").stdout == ""
    call = {"tool": "Bash", "given": {"command": "git status", "run_in_background": False}, "call": "toolu_1"}
    assert hook(**call).decision == "allow"
    assert hook(**call, event="PostToolUse", tool_response={"stdout": "private"}).returncode == 0
    assert hook(**call).decision == "deny"
    [action] = hook.actions()
    assert (action["type"], action["risk_level"], action["status"]) == ("shell.run", "L0", "executed")
    assert (action["proposal"]["task"], action["result"]) == ({"id": word, "goal": "Fix the cart."}, None)


def test_a_refusal_gives_the_model_the_alternative(hook):
    answer = hook("Bash", {"command": "git push origin main"}).answer
    assert answer["permissionDecision"] == "deny"
    assert "Instead: Push to a branch of your own" in answer["permissionDecisionReason"]


def test_it_waits_for_a_person_and_runs_their_edit(hook, site):
    given = {"file_path": str(hook.project / "app/cart.py"), "old_string": "a = 1", "new_string": "a = 2"}
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(hook, "Edit", given)
        [action] = eventually(hook.actions)
        assert (action["type"], action["rules"]) == ("code.edit", ["code.edit-file"])
        site.approve(action["id"], new_string="a = 3")
    assert (asked.result().decision, asked.result().answer["updatedInput"]) == (
        "allow",
        given | {"new_string": "a = 3"},
    )


def test_at_its_deadline_it_denies_and_withdraws_the_request(hook):
    assert hook("Bash", {"command": "rm -r src"}, deadline=12).decision == "deny"
    assert [action["status"] for action in hook.actions()] == ["cancelled"]


@pytest.mark.parametrize("how", ["terminate", "kill", "stop reading"])
def test_a_hook_that_is_abandoned_withdraws_its_request(hook, how):
    with hook("Bash", {"command": "rm -r src"}, start=True) as process:
        eventually(hook.actions)
        process.stdout.close() if how == "stop reading" else getattr(process, how)()
        eventually(lambda: hook.actions()[0]["status"] == "cancelled")


def test_a_skills_command_that_a_person_edits_is_blocked_and_not_left_in_doubt(hook, site):
    with hook("Bash", {"command": "rm -r src"}, event="PreSkillShellCommand", start=True) as process:
        [action] = eventually(hook.actions)
        site.approve(action["id"], command="rm -r src/old")
        assert process.wait() == 2
    eventually(lambda: hook.actions()[0]["status"] == "failed")


def test_tools_meet_the_rules_of_the_packs(hook):
    (hook.project / "link").symlink_to("/home/ann")
    calls = [
        ("Read", {"file_path": str(hook.project / "README.md")}, "L0"),
        ("Grep", {"pattern": "total"}, "L0"),
        ("Grep", {"pattern": "KEY", "glob": "**/.env*"}, "L3"),
        ("Glob", {"pattern": "app/**/*.py"}, "L0"),
        ("Glob", {"pattern": "/home/ann/**/*"}, "L3"),
        ("Glob", {"pattern": "../*.txt"}, "L2"),
        ("Read", {"file_path": str(hook.project / ".env")}, "L3"),
        ("Read", {"file_path": str(hook.project / "link/.netrc")}, "L3"),
        ("Write", {"file_path": "/home/ann/profile", "content": "x"}, "L3"),
        ("Bash", {"command": "ls", "dangerouslyDisableSandbox": True}, "L3"),
        ("Monitor", {"ws": {"url": "wss://feed.example.org"}, "description": "Prices", "timeout_ms": 1000}, "L3"),
        ("PowerShell", {"command": "ls env:"}, "L3"),
        ("NewTool", {"what": "anything"}, "L3"),
    ]
    for tool, given, _ in calls:
        ended = hook(tool, given, env={"SIGNOFF_TOKEN": "test-secret-of-watched-agent"})
        assert (ended.returncode, ended.stdout) == (0, "")  # in observe mode it makes no decision
    assert [action["risk_level"] for action in reversed(hook.actions())] == [level for *_, level in calls]


def test_a_tool_that_acts_only_on_the_session_is_left_alone(hook):
    ended = hook("TodoWrite", {"todos": []})
    assert (ended.returncode, ended.stdout, hook.actions()) == (0, "", [])


def test_it_blocks_when_the_gate_is_away_or_silent_or_the_key_is_wrong(hook):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for env, why in (
            ({"SIGNOFF_URL": f"http://127.0.0.1:{a_port()}"}, ("cannot reach signoff", "no answer within")),
            ({"SIGNOFF_URL": f"http://127.0.0.1:{silent.getsockname()[1]}"}, ("no answer within 2 s",)),
            ({"SIGNOFF_TOKEN": "wrong"}, ("unknown key", "no answer within")),
            ({"SIGNOFF_TOKEN": ""}, ("no usable key", "no answer within")),
        ):
            ended = hook("Bash", {"command": "ls"}, env=env, deadline=2)
            assert (ended.returncode, ended.stdout) == (2, "")
            assert any(text in ended.stderr for text in why)


def test_it_loads_nothing_heavy(hook):
    ended = hook("Bash", {"command": "ls"}, env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in ended.stderr.splitlines()}
    assert (ended.decision, "urllib3" in loaded) == ("allow", True)
    assert loaded.isdisjoint({"aiohttp", "aiokafka", "asyncio", "mcp", "msgspec", "pydantic", "pydantic_core", "rich"})
