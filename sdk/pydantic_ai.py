"""Pydantic AI: `Agent(..., capabilities=[Signoff()], output_type=[str, DeferredToolRequests])`."""

from dataclasses import dataclass
from typing import Any, Unpack

from pydantic_ai import ApprovalRequired, DeferredToolRequests, DeferredToolResults, RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ModelMessage, ModelResponse, UserPromptPart
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from signoff.guard import Guard, Options, ToolCall, as_json
from signoff.tool_decisions import Declined, Done, Pending

_ACTION = "signoff_action"


class Signoff(AbstractCapability[Any]):
    """List it last, so that no other capability changes a call after the gate has seen it."""

    def __init__(self, **options: Unpack[Options]) -> None:
        self._guard = Guard(**options)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _Gated(toolset, self._guard)


def waiting(output: object) -> dict[str, str]:
    """The actions that a suspended run waits for: each one's id, with the id of its tool call."""
    metadata = output.metadata if isinstance(output, DeferredToolRequests) else {}
    return {notes[_ACTION]: call_id for call_id, notes in metadata.items() if _ACTION in notes}


def wake(*call_ids: str) -> DeferredToolResults:
    """The `deferred_tool_results` that resume a run. They approve nothing: each call asks the gate again."""
    return DeferredToolResults(approvals=dict.fromkeys(call_ids, True))


@dataclass
class _Gated(WrapperToolset[Any]):
    guard: Guard

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        guard = self.guard
        call = _call_of(name, {} if name in guard.ungated else as_json(tool_args), ctx)
        ruling = await guard.ado(guard.rule(call))
        if isinstance(ruling, Pending):  # not CallDeferred: a permit must come back here to run
            raise ApprovalRequired({_ACTION: ruling.outcome.id, "reason": ruling.outcome.reason})
        if isinstance(ruling, Declined):
            raise ToolFailed(str(ruling))
        if isinstance(ruling, Done):
            return str(ruling)
        if ruling.args != call.args:
            tool_args = tool.args_validator.validate_python(ruling.args, context=ctx.validation_context)
        with guard.running(call):
            result = await self.wrapped.call_tool(name, tool_args, ctx, tool)
        await guard.ado(guard.report(ruling, result))
        return [result, ruling.note] if ruling.note else result


def _call_of(name: str, args: dict[str, Any], ctx: RunContext[Any]) -> ToolCall:
    """A resume can add messages, so only those up to the model's call count."""
    history, asked_at = list(ctx.messages), ""
    while history and not asked_at:
        if isinstance(last := history.pop(), ModelResponse):
            asked_at = f"{last.timestamp.timestamp():.6f}"
    scope = str(ctx.conversation_id), asked_at
    return ToolCall(name, args, ctx.tool_call_id, scope, _goal_in(history), ctx, ctx.conversation_id)


def _goal_in(history: list[ModelMessage]) -> str | None:
    for message in reversed(history):
        kinds = {part.part_kind for part in message.parts}
        prompts = [part.content for part in message.parts if isinstance(part, UserPromptPart)]
        if prompts and "tool-return" not in kinds:  # beside a tool's return, it may be the tool's own text
            content = prompts[-1]
            return content if isinstance(content, str) else "\n".join(p for p in content if isinstance(p, str))
    return None
