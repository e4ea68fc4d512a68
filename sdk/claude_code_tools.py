"""Claude Code's tools in the terms of the `code` and `files` packs, and which of them need no gate."""

import os
import re
from pathlib import Path

from signoff.errors import SignoffError
from signoff.guard import Json, ToolCall

TYPES = {
    "Bash": "shell.run",
    "Monitor": "shell.run",
    "PowerShell": "shell.run",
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
# They act only on the session. A subagent's own tools, and a skill's commands, come through the hook one by one.
UNGATED = frozenset(
    {"Agent", "AskUserQuestion", "BashOutput", "CronList", "EnterPlanMode", "ExitPlanMode", "KillShell", "ListAgents"}
    | {"ReadNotifications", "ReportFindings", "Skill", "StructuredOutput", "Task", "TaskCreate", "TaskGet", "TaskList"}
    | {"TaskOutput", "TaskStop", "TaskUpdate", "TodoWrite", "ToolSearch"}
)
_PATHS = ("file_path", "notebook_path", "path")
_HOW_IT_WAITS = ("run_in_background", "timeout_ms", "persistent")
# The gate parses only POSIX shell. PowerShell reads a line alike if it is bare words after a program that is no alias.
_SAME_IN_POWERSHELL = (
    r"(cargo|dotnet|gh|git|go|node|npm|npx|pnpm|pytest|python|uv|yarn)"
    r"( +(--[A-Za-z][\w./=-]*|-[\w-]+|[\w./][\w./=-]*|--))* *"
)


def needs_gate(event: Json) -> bool:
    if event["tool_name"] in UNGATED:
        return bool(event["tool_input"].get("isolation") == "remote")  # that agent's tools never reach this hook
    return not _is_about_own_file(event)


def call_of(event: Json, goal: str | None = None) -> ToolCall:
    type_, args = _type_of(event), dict(event["tool_input"])
    if type_ == "shell.run":
        args = {name: value for name, value in args.items() if name not in _HOW_IT_WAITS}
        args["cwd"] = os.path.realpath(event["cwd"])
        if event["tool_name"] == "PowerShell" and not re.fullmatch(_SAME_IN_POWERSHELL, args["command"], re.ASCII):
            args["shell"] = "powershell"
    elif _is_about_files(type_):
        if type_ == "files.search":
            args.setdefault("path", event["cwd"])
        if event["tool_name"] == "Glob":
            args["path"], args["pattern"] = _where_it_searches(args["path"], args["pattern"])
        for name in args.keys() & _PATHS:
            # Relative, so that the rules see a path that leaves the project, and not the words in the project's own.
            args[name] = os.path.relpath(_resolved(event, args[name]), project_of(event))
    return ToolCall(type_, args, event["tool_use_id"], (event["session_id"],), goal)


def input_of(event: Json, call: ToolCall, edited: Json) -> Json:
    """The tool's input for the arguments as an approver left them."""
    args = dict(edited)
    if call.name == "shell.run":
        for name in ("cwd", "shell"):
            if args.pop(name, None) != call.args.get(name):
                raise SignoffError(f"an approver changed `{name}`, which a hook cannot do")
        args |= {name: value for name, value in event["tool_input"].items() if name in _HOW_IT_WAITS}
    elif _is_about_files(call.name):
        args |= {name: os.path.normpath(project_of(event) / args[name]) for name in args.keys() & _PATHS}
    return args


def project_of(event: Json) -> Path:
    return Path(os.environ.get("CLAUDE_PROJECT_DIR") or event["cwd"]).resolve()


def _type_of(event: Json) -> str:
    tool: str = event["tool_name"]
    if tool.startswith("mcp__"):
        return ".".join(tool.split("__", 2))
    opens_a_socket = tool == "Monitor" and "command" not in event["tool_input"]
    return TYPES[tool] if tool in TYPES and not opens_a_socket else f"claude.{tool}"


def _is_about_files(type_: str) -> bool:
    return type_.startswith(("files.", "code."))


def _resolved(event: Json, path: str) -> Path:
    return Path(event["cwd"], Path(path).expanduser()).resolve()


def _where_it_searches(path: str, pattern: str) -> tuple[str, str]:
    """A pattern can start with folders of its own, such as `/etc/` or `../`, and the rules read only the path."""
    folders = re.match(r"([^*?\[{/]*/)*", pattern)
    start = folders[0] if folders else ""
    return str(Path(path, Path(start).expanduser())), pattern.removeprefix(start)


def _is_about_own_file(event: Json) -> bool:
    """Whether it uses a plan or this project's memory, or reads output that this session saved."""
    if not _is_about_files(_type_of(event)):
        return False
    call = call_of(event)
    named = [call.args[name] for name in _PATHS if name in call.args]
    if len(named) != 1 or (event["tool_name"] == "Glob" and re.search(r"\.\.|[{]", call.args["pattern"])):
        return False
    path = Path(os.path.normpath(project_of(event) / named[0]))
    config = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude").resolve()
    only_reads = call.name.startswith("files.")
    if only_reads and _is_saved_output(path, config, event["session_id"]):
        return True
    if not path.is_relative_to(config) or not (only_reads or path.suffix == ".md"):
        return False
    folders = [config / "plans", *(config / "projects" / name / "memory" for name in _project_names(event))]
    return any(map(path.is_relative_to, folders))


def _is_saved_output(path: Path, config: Path, session: str) -> bool:
    if session not in path.parts:
        return False
    at = path.parts.index(session)
    base, inside = Path(*path.parts[:at]).parent, path.parts[at + 1 : at + 2]
    if base == config / "projects":
        return inside in (("tool-results",), ("subagents",))
    return base.name.startswith("claude-") and inside == ("tasks",) and path.suffix == ".output"


def _project_names(event: Json) -> set[str]:
    """Claude Code keeps one memory for a whole repository, in a folder that it names after the path."""
    project = project_of(event)
    roots = [project, *(folder for folder in project.parents if (folder / ".git").exists())]
    names = {re.sub("[^A-Za-z0-9]", "-", str(root)) for root in roots}
    return names | {Path(transcript).parent.name} if (transcript := event.get("transcript_path")) else names
