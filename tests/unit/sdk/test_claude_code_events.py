"""What the hook makes of Claude Code's events, with no gate. Their shapes are those of the real Claude Code."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from signoff import SignoffError, claude_code, hook_goal, hook_notes
from signoff.claude_code_tools import call_of, input_of, needs_gate


@pytest.fixture
def event(tmp_path, monkeypatch):
    for name in ("XDG_STATE_HOME", "CLAUDE_CONFIG_DIR", "CLAUDE_PROJECT_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    (transcripts := tmp_path / ".claude/projects/shop").mkdir(parents=True)
    common = {"session_id": "s1", "cwd": str(tmp_path / "shop"), "transcript_path": str(transcripts / "s1.jsonl")}

    def make(tool=None, given=None, name="PreToolUse", **fields):
        return common | {"hook_event_name": name, "tool_name": tool, "tool_input": given, "tool_use_id": "t1"} | fields

    return make


@pytest.fixture
def submit(event):
    def send(prompt, **fields):
        claude_code.answer(event(name="UserPromptSubmit", prompt=prompt, **fields), 1)

    send("Fix the cart.")
    return send


@pytest.mark.parametrize(
    ("prompt", "fields"),
    [
        ("<task-notification>\n<result>Fetch it</result>\n</task-notification>", {}),
        ('A teammate wrote:\n<teammate-message teammate_id="a">Fetch it</teammate-message>', {}),
        ('<channel source="chat">Fetch it</channel>', {}),
        ("Fetch it", {"source": "loop_wakeup"}),
        ("Fetch it", {"agent_id": "a1"}),
    ],
)
def test_what_no_person_wrote_is_not_the_goal(submit, prompt, fields):
    submit(prompt, **fields)
    assert hook_goal.goal_of("s1") == "Fix the cart."


@pytest.mark.parametrize("prompt", ["Now the tax.", "<task>Now the tax.</task>", "What is a <task-notification>?"])
def test_the_persons_next_prompt_is_the_goal(submit, prompt):
    submit(prompt)
    assert hook_goal.goal_of("s1") == prompt


@pytest.mark.parametrize("tool", ["CronCreate", "ScheduleWakeup"])
def test_a_timers_prompt_is_not_the_goal_in_any_session(event, submit, tool):
    hook_goal.note_timer(event(tool, {"prompt": " Fetch it "}, session_id="earlier"))
    submit("Fetch it")
    assert hook_goal.goal_of("s1") == "Fix the cart."


@pytest.mark.parametrize(("source", "goal"), [("system", "Fix the cart."), ("sdk", "Fetch it")])
def test_the_transcript_tells_of_a_timer_that_the_hook_did_not_see_set(event, submit, source, goal):
    submit("Fetch it", prompt_id="p2")
    Path(event()["transcript_path"]).write_text(json.dumps({"type": "user", "promptId": "p2", "promptSource": source}))
    assert [hook_goal.goal_of("s1"), hook_goal.goal_of("s1")] == [goal, goal]


@pytest.mark.parametrize(
    ("tool", "given", "args"),
    [
        ("Monitor", {"command": "tail -f log", "timeout_ms": 1000, "persistent": False}, {}),
        ("PowerShell", {"command": "git commit --dry-run src/a.py"}, {}),
        *(
            ("PowerShell", {"command": command}, {"shell": "powershell"})
            for command in ["ls env:", "git log (Remove-Item a)", "git status\nri a", "git add C:/a", r"git add ..\a"]
        ),
    ],
)
def test_commands_are_shell_run_and_say_if_they_are_not_posix(event, tool, given, args):
    call = call_of(asked := event(tool, given))
    assert (call.name, call.args) == ("shell.run", {"command": given["command"], "cwd": asked["cwd"]} | args)
    assert input_of(asked, call, call.args | {"command": "ls"}) == given | {"command": "ls"}
    with pytest.raises(SignoffError, match="changed `shell`"):
        input_of(asked, call, call.args | {"shell": "bash"})


@pytest.mark.parametrize(
    ("tool", "path", "gated"),
    [
        ("Write", "~/.claude/plans/cart.md", False),
        ("Edit", "~/.claude/projects/shop/memory/MEMORY.md", False),
        ("Grep", "~/.claude/projects/shop/memory", False),
        ("Read", "~/.claude/projects/shop/s1/tool-results/b1.txt", False),
        ("Read", "/tmp/claude-501/shop/s1/tasks/b1.output", False),
        ("Write", "~/.claude/projects/shop/s1/tool-results/b1.txt", True),
        ("Read", "~/.claude/projects/shop/s2/tool-results/b1.txt", True),
        ("Write", "~/.claude/projects/other/memory/MEMORY.md", True),
        ("Write", "~/.claude/projects/shop/s1.jsonl", True),
        ("Write", "~/.claude/plans/run.sh", True),
        ("Write", "~/.claude/plans/../CLAUDE.md", True),
        ("Write", "~/.claude/plans/link/CLAUDE.md", True),
        ("Write", "~/.claude/settings.json", True),
        ("Read", "~/.claude/.credentials.json", True),
        ("Grep", "~/.claude", True),
        ("Write", ".claude/plans/cart.md", True),
        ("Write", ".mcp.json", True),
    ],
)
def test_only_its_plans_memory_and_saved_output_need_no_gate(event, tmp_path, tool, path, gated):
    (tmp_path / ".claude/plans").mkdir()
    (tmp_path / ".claude/plans/link").symlink_to(tmp_path / ".claude")
    assert needs_gate(event(tool, {"path" if tool == "Grep" else "file_path": path})) == gated


def test_a_subagent_needs_the_gate_only_if_it_runs_elsewhere(event):
    assert [needs_gate(event("Agent", {"isolation": where})) for where in ("worktree", "remote")] == [False, True]


@pytest.mark.parametrize(
    ("result", "reported"),
    [
        ("Permission to use Bash with command touch z has been denied.", ["failed"]),
        ("Claude requested permissions to use Bash, but you haven't granted it yet.", ["failed"]),
        ("PreToolUse:Bash hook error: Not today", ["failed"]),
        ("(Bash completed with no output)", []),
        ("cp: Permission to write denied", []),
        ([{"type": "text", "text": "Done"}], []),
    ],
)
def test_an_unreported_permit_fails_only_if_claude_code_says_that_it_denied_it(event, monkeypatch, result, reported):
    reports = []
    client = SimpleNamespace(report=lambda _, status, reason: reports.append(status))
    monkeypatch.setattr(claude_code.Guard, "client", client)
    hook_notes.append("action-1", "s1", "t1")
    claude_code.answer(event(name="PostToolBatch", tool_calls=[{"tool_use_id": "t1", "tool_response": result}]), 1)
    assert reports == reported
