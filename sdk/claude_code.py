"""Claude Code's hook events, answered from the gate. It runs before every tool, so it imports little."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from signoff import hook_goal
from signoff import hook_notes as notes
from signoff.claude_code_tools import call_of, input_of, needs_gate, project_of
from signoff.errors import Refused, SignoffError
from signoff.guard import Guard, Json, ToolCall
from signoff.hook_cleanup import if_abandoned
from signoff.outcome import Outcome
from signoff.tool_decisions import Done, Pending, Run

_MAX_LABEL = 256
# How Claude Code starts the result of a call that its own rules, or another hook, did not let run.
_DENIAL = (
    r"(<tool_use_error>)?(Permission (to|for) .* denied|Claude requested permissions? to |PreToolUse:\S+ hook "
    r"|File is in a directory that is denied|Shell command permission check failed)"
)


def answer(event: Json, seconds: float) -> Json | None:
    """What to print, or None for no decision."""
    name, session = event["hook_event_name"], event["session_id"]
    if name in ("PreToolUse", "PreSkillShellCommand"):
        hook_goal.note_timer(event)
        return _decide(event, seconds) if needs_gate(event) else None
    if name == "UserPromptSubmit":
        notes.forget_old()
        hook_goal.note_prompt(event)
    elif name == "PostToolUse":
        # Without its output: that would put every file that the agent reads in the audit log.
        _report(session, event["tool_use_id"], "executed", "it ran")
    elif name == "PostToolUseFailure":
        if event["tool_name"] == "Skill" and _is_denial(event.get("error")):
            _report(session, event["tool_use_id"], "failed", "not run: Claude Code refused the skill")
        else:
            _report(session, event["tool_use_id"], "executed", "it ran, and ended with an error")
    elif name in ("PostToolBatch", "Stop"):
        for call in event.get("tool_calls", ()):
            # A call that ran has been reported by now, unless that hook failed. So the text must agree too.
            if _is_denial(call.get("tool_response")):
                _report(session, call["tool_use_id"], "failed", "not run: Claude Code denied it")
        _report(session, _turn_of(event), "executed", "it ran")
    else:
        raise SignoffError(f"this hook does not handle the event {name}")
    return None


def _decide(event: Json, seconds: float) -> Json | None:
    session, project = event["session_id"], str(project_of(event))
    guard = Guard(
        task={"id": session},
        labels={"session": session} | ({"workspace": project} if len(project) <= _MAX_LABEL else {}),
        wait=min(20, seconds),
        wait_for_people=seconds,
        patience=min(5, seconds),
    )
    call, client = call_of(event, hook_goal.goal_of(session)), guard.client
    with if_abandoned(lambda: _withdraw(guard, call)):
        ruling = client.run(guard.rule(call))
        if isinstance(ruling, Run):
            return _allow(event, call, ruling)
        if isinstance(ruling, Done):  # allowing it would run it twice
            return _deny(event, f"signoff has already run this call, so do not repeat it. Its result: {ruling}")
        if isinstance(ruling, Pending):
            with suppress(Refused):  # nobody is left to claim it, so take it off the approvers' list
                client.cancel(ruling.outcome.id)
            return _deny(event, f"Not run, since it was not released in time. {ruling.state} Tell the person.")
        return _deny(event, str(ruling))


def _withdraw(guard: Guard, call: ToolCall) -> None:
    """The hook may have died before it learnt the action's id. Proposing the call again finds it by its key."""
    guard = replace(guard, wait=0, wait_for_people=0, patience=20)
    outcome = guard.do(guard.look(call))
    if not isinstance(outcome, Outcome) or outcome.settled:
        return
    try:
        guard.client.cancel(outcome.id)
    except Refused:  # It is approved. The gate takes this report if it was claimed, and otherwise it expires.
        guard.client.report(outcome.id, "failed", reason="not run: the hook ended before it allowed the call")


def _allow(event: Json, call: ToolCall, run: Run) -> Json | None:
    if run.permit is None:
        return None
    edited = {}
    if run.args != call.args:
        if event["hook_event_name"] == "PreSkillShellCommand":
            raise SignoffError(f"a skill's command cannot be edited. {run.note}")
        edited = {"updatedInput": input_of(event, call, run.args), "additionalContext": run.note}
    notes.append(run.permit.id, event["session_id"], _ends_with(event))
    return _decision(event, "allow", f"signoff: {run.permit.reason}", **edited)


def _deny(event: Json, reason: str) -> Json:
    return _decision(event, "deny", reason)


def _decision(event: Json, decision: str, reason: str, **more: Any) -> Json:
    fields = {"permissionDecision": decision, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": event["hook_event_name"], **fields, **more}}


def _ends_with(event: Json) -> str:
    """The call or turn whose end shows how this call ended. No event follows a skill's command itself."""
    call: str = event["tool_use_id"]
    if event["hook_event_name"] == "PreToolUse":
        return call
    by_the_skill_tool = event.get("invoked_by") == "claude" and ":inner:" not in call
    return call.rpartition(":")[0] if by_the_skill_tool else _turn_of(event)


def _turn_of(event: Json) -> str:
    return f"turn {event.get('prompt_id')}"


def _is_denial(result: Any) -> bool:
    return isinstance(result, str) and bool(re.match(_DENIAL, result, re.DOTALL))


def _report(session: str, ended: str, status: str, reason: str) -> None:
    for action_id in notes.take(session, ended):
        Guard(patience=5).client.report(action_id, status, reason=reason)
