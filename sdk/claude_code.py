"""Claude Code's hook events, answered from the gate. It runs before every tool, so it imports little."""

import hashlib
import json
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from signoff.errors import Refused, SignoffError
from signoff.guard import MAX_GOAL_CHARACTERS, Guard, Json, ToolCall
from signoff.tool_decisions import Done, Pending, Run

TYPES = {
    "Bash": "shell.run",
    "Read": "files.read",
    "Glob": "files.search",
    "Grep": "files.search",
    "LS": "files.list",
    "Write": "code.write",
    "Edit": "code.edit",
    "MultiEdit": "code.edit",
    "NotebookEdit": "code.edit",
    "WebFetch": "web.fetch",
    "WebSearch": "web.search",
}
# They act only on the session. A subagent's own tools come through the hook one by one.
UNGATED = frozenset(
    {"Agent", "AskUserQuestion", "BashOutput", "EnterPlanMode", "ExitPlanMode", "Skill", "Task", "TaskCreate"}
    | {"TaskGet", "TaskList", "TaskOutput", "TaskUpdate", "TodoWrite", "ToolSearch"}
)
_PATHS = ("file_path", "notebook_path", "path")
_NOTES_KEPT_SECONDS = 7 * 86_400


def answer(event: Json, seconds: float) -> Json | None:
    """What to print, or None for no decision."""
    name, session = event["hook_event_name"], event["session_id"]
    if name == "UserPromptSubmit":
        _forget_old_notes()
        _note(session).write_text(json.dumps(event["prompt"][:MAX_GOAL_CHARACTERS]))
    elif name == "PreToolUse":
        return None if event["tool_name"] in UNGATED else _decide(event, seconds)
    elif name in ("PostToolUse", "PostToolUseFailure"):
        if (note := _note(session, event["tool_use_id"])).exists():
            # Without its output: that would put every file that the agent reads in the audit log.
            reason = "it ran" if name == "PostToolUse" else "it ran, and ended with an error"
            Guard(patience=5).client.report(json.loads(note.read_text()), "executed", reason=reason)
            note.unlink()
    else:
        raise SignoffError(f"this hook does not handle the event {name}")
    return None


def call_of(event: Json, goal: str | None = None) -> ToolCall:
    """The call in the terms of the `code` and `files` packs."""
    tool, args = event["tool_name"], dict(event["tool_input"])
    if tool == "Bash":
        args.pop("run_in_background", None)
        args["cwd"] = event["cwd"]
    elif _is_about_files(tool):
        if TYPES[tool] == "files.search":
            args.setdefault("path", event["cwd"])
        if tool == "Glob":
            args["path"], args["pattern"] = _where_it_searches(args["path"], args["pattern"])
        for name in args.keys() & _PATHS:
            # Relative, so that the rules see a path that leaves the project, and not the words in the project's own.
            args[name] = os.path.relpath(Path(event["cwd"], Path(args[name]).expanduser()).resolve(), _project(event))
    other = ".".join(tool.split("__", 2)) if tool.startswith("mcp__") else f"claude.{tool}"
    return ToolCall(TYPES.get(tool, other), args, event["tool_use_id"], (event["session_id"],), goal)


def _where_it_searches(path: str, pattern: str) -> tuple[str, str]:
    """A pattern can start with folders of its own, such as `/etc/` or `../`, and the rules read only the path."""
    folders = re.match(r"([^*?\[{/]*/)*", pattern)
    start = folders[0] if folders else ""
    return str(Path(path, Path(start).expanduser())), pattern.removeprefix(start)


def _decide(event: Json, seconds: float) -> Json | None:
    session, goal = event["session_id"], None
    with suppress(FileNotFoundError):
        goal = json.loads(_note(session).read_text())
    guard = Guard(labels={"session": session}, wait=min(20, seconds), wait_for_people=seconds, patience=min(5, seconds))
    ruling = guard.do(guard.rule(call := call_of(event, goal)))
    if isinstance(ruling, Run):
        if ruling.permit is None:
            return None
        edited = {} if ruling.args == call.args else _edited(event, call, ruling)
        _note(session, event["tool_use_id"]).write_text(json.dumps(ruling.permit.id))
        return _decision("allow", f"signoff: {ruling.permit.reason}", **edited)
    if isinstance(ruling, Done):  # allowing it would run it twice
        return _decision("deny", f"signoff has already run this call, so do not repeat it. Its result: {ruling}")
    if isinstance(ruling, Pending):
        with suppress(Refused):  # nobody is left to claim it, so take it off the approvers' list
            guard.client.cancel(ruling.outcome.id)
        return _decision("deny", f"Not run, since it was not released in time. {ruling.state} Tell the person.")
    return _decision("deny", str(ruling))


def _edited(event: Json, call: ToolCall, run: Run) -> Json:
    tool, args = event["tool_name"], dict(run.args)
    if tool == "Bash":
        if args.pop("cwd", None) != call.args["cwd"]:
            raise SignoffError("an approver changed `cwd`, which a hook cannot do")
        args |= {name: value for name, value in event["tool_input"].items() if name == "run_in_background"}
    elif _is_about_files(tool):
        args |= {name: os.path.normpath(_project(event) / args[name]) for name in args.keys() & _PATHS}
    return {"updatedInput": args, "additionalContext": run.note}


def _decision(decision: str, reason: str, **more: Any) -> Json:
    fields = {"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": fields | more}


def _is_about_files(tool: str) -> bool:
    return TYPES.get(tool, "").startswith(("files.", "code."))


def _project(event: Json) -> Path:
    return Path(os.environ.get("CLAUDE_PROJECT_DIR") or event["cwd"]).resolve()


def _note(*about: str) -> Path:
    """Each event is a new process, so a session's request and a call's action id are kept in files."""
    return _notes() / hashlib.sha256(json.dumps(about).encode()).hexdigest()


def _notes() -> Path:
    folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "signoff", "hook")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def _forget_old_notes() -> None:
    for note in _notes().iterdir():
        with suppress(FileNotFoundError):
            if time.time() - note.stat().st_mtime > _NOTES_KEPT_SECONDS:
                note.unlink()
