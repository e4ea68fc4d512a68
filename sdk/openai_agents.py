"""The OpenAI Agents SDK: `Agent(tools=Signoff(conversation=...).gate(refund, send_email))`."""

import copy
import json
from collections.abc import Callable, Mapping
from typing import Any, Unpack

from agents import FunctionTool, RunContextWrapper, RunResult, RunResultStreaming, RunState, Tool
from agents.tool import invoke_function_tool
from agents.tool_context import ToolContext

from signoff import protocol
from signoff.errors import Refused
from signoff.guard import Guard, Options, ToolCall
from signoff.outcome import Outcome
from signoff.tool_decisions import Run

_MAX_REMEMBERED = 10_000


class Signoff:
    """`conversation` is an id, or a function from the run's context to one: the SDK keeps none across a resume."""

    def __init__(self, conversation: str | Callable[[Any], str], **options: Unpack[Options]) -> None:
        self._conversation, self._guard = conversation, Guard(**options)
        self._suspending: set[str] = set()
        # What the gate said when the SDK asked whether to suspend, kept for the call or for `waiting`.
        self._seen: dict[str, Outcome | Refused] = {}

    def gate(self, *tools: FunctionTool) -> list[Tool]:
        return [self._stub_for(tool) for tool in tools]

    async def waiting(self, result: RunResult | RunResultStreaming) -> dict[str, str]:
        """The actions that a suspended run waits for: each one's id, with the id of its tool call."""
        found = {}
        for item in result.interruptions:
            name, args = item.qualified_name or "", _parsed(item.arguments or "")
            if name in self._suspending and args is not None and item.call_id:
                call = self._call_of(name, args, item.call_id, result.context_wrapper)
                seen = self._seen.pop(self._identity(call), None) or await self._guard.ado(self._guard.look(call))
                if isinstance(seen, Outcome):
                    found[seen.id] = item.call_id
        return found

    async def wake(self, state: RunState[Any, Any], waiting: Mapping[str, str]) -> RunState[Any, Any]:
        """Lets those calls go on whose turn has come. The rest stay suspended: the SDK suspends a call only once."""
        items, guard = {item.call_id: item for item in state.get_interruptions()}, self._guard
        for action_id, call_id in waiting.items():
            if call_id in items:
                outcome = await guard.ado(protocol.ready(action_id, 0, guard.patience))
                if outcome.status == "approved":  # its result is moments away
                    outcome = await guard.ado(protocol.ready(action_id, guard.wait, guard.patience))
                if not _is_pending(outcome):
                    state.approve(items[call_id])
        return state

    def _stub_for(self, tool: FunctionTool) -> FunctionTool:
        if not isinstance(tool, FunctionTool):
            raise TypeError(f"only a function tool can be gated, and this is a {type(tool).__name__}")
        guard, name = self._guard, tool.qualified_name

        async def must_wait(context: RunContextWrapper[Any], args: dict[str, Any], call_id: str) -> bool:
            call = self._call_of(name, args, call_id, context)
            seen = self._seen[self._identity(call)] = await guard.ado(guard.look(call))
            if len(self._seen) > _MAX_REMEMBERED:
                del self._seen[next(iter(self._seen))]
            return _is_pending(seen)

        async def invoke(context: ToolContext[Any], arguments: str) -> Any:
            if (args := _parsed(arguments)) is None:
                return "Not run. The arguments must be one JSON object."
            call = self._call_of(name, args, context.tool_call_id, context)
            seen = self._seen.pop(self._identity(call), None)
            ruling = await guard.ado(guard.rule(call, None if _is_pending(seen) else seen))
            if not isinstance(ruling, Run):
                return str(ruling)
            with guard.running(call):
                result = await invoke_function_tool(
                    function_tool=tool, context=context, arguments=json.dumps(ruling.args)
                )
            await guard.ado(guard.report(ruling, result))
            return f"{result}\n{ruling.note}" if ruling.note else result

        stub = copy.copy(tool)
        stub.on_invoke_tool = invoke
        stub.timeout_seconds = None  # it still bounds the tool itself; around the gate it would invite a repeat
        if name not in guard.ungated:
            stub.output_json_schema = stub._output_type_adapter = None  # a refusal would not fit them
            # The SDK asks before the tool's own checks, and nothing may be proposed until those have passed.
            if tool.needs_approval is False and not tool.tool_input_guardrails:
                stub.needs_approval = must_wait
                self._suspending.add(name)
        return stub

    def _call_of(self, name: str, args: dict[str, Any], call_id: str | None, run: RunContextWrapper[Any]) -> ToolCall:
        conversation = self._conversation(run.context) if callable(self._conversation) else self._conversation
        if not conversation:
            raise ValueError("`conversation` gave no id, so one conversation's calls could be taken for another's")
        goal = _goal_in(run.turn_input)
        return ToolCall(name, args, call_id, (str(conversation), goal or ""), goal, run.context, str(conversation))

    def _identity(self, call: ToolCall) -> str:
        return json.dumps([call.scope, call.call_id, call.name, call.args], sort_keys=True)


def _is_pending(seen: Outcome | Refused | None) -> bool:
    return isinstance(seen, Outcome) and not (seen.settled or seen.claimable)


def _parsed(arguments: str) -> dict[str, Any] | None:
    try:
        args = json.loads(arguments or "{}")
    except ValueError:
        return None
    return args if isinstance(args, dict) else None


def _goal_in(items: list[Any]) -> str | None:
    for item in reversed(items):
        if isinstance(item, dict) and item.get("role") == "user":
            content = item.get("content") or ""
            return content if isinstance(content, str) else "\n".join(p["text"] for p in content if "text" in p)
    return None
