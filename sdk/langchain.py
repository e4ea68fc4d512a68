"""LangChain and LangGraph: `create_agent(..., middleware=[Signoff()])`."""

from collections.abc import Awaitable, Callable
from typing import Any, Unpack

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, interrupt

from signoff.guard import Guard, Options, ToolCall
from signoff.tool_decisions import Declined, Done, Pending, Run

Reply = ToolMessage | Command[Any]

_ACTION = "signoff_action"


class Signoff(AgentMiddleware[Any, Any]):
    """List it last, so that no other middleware changes or repeats a call after the gate has seen it."""

    def __init__(self, **options: Unpack[Options]) -> None:
        self._guard = Guard(**options)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Reply]) -> Reply:
        if request.tool is None:
            return _no_such_tool(request)
        guard, call = self._guard, _call_of(request)
        ruling = guard.do(guard.rule(call))
        if not isinstance(ruling, Run):
            return _answer(request, ruling)
        with guard.running(call):
            reply = handler(_as_approved(request, ruling))
        if not _is_error(reply):
            guard.do(guard.report(ruling, _result_in(reply)))
        return _noted(reply, ruling)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Reply]]
    ) -> Reply:
        if request.tool is None:
            return _no_such_tool(request)
        guard, call = self._guard, _call_of(request)
        ruling = await guard.ado(guard.rule(call))
        if not isinstance(ruling, Run):
            return _answer(request, ruling)
        with guard.running(call):
            reply = await handler(_as_approved(request, ruling))
        if not _is_error(reply):
            await guard.ado(guard.report(ruling, _result_in(reply)))
        return _noted(reply, ruling)


def waiting(result: dict[str, Any]) -> dict[str, str]:
    """The actions that a suspended run waits for: each one's id, with the id of its interrupt."""
    ours = (each for each in result.get("__interrupt__", ()) if isinstance(each.value, dict) and _ACTION in each.value)
    return {each.value[_ACTION]: each.id for each in ours}


def wake(*interrupt_ids: str) -> Command[Any]:
    """The input that resumes a run. It approves nothing: each call asks the gate again."""
    return Command(resume=dict.fromkeys(interrupt_ids, True))


def _call_of(request: ToolCallRequest) -> ToolCall:
    call, info = request.tool_call, request.runtime.execution_info
    scope = (str(info.thread_id), info.task_id) if info else ()
    thread = str(info.thread_id) if info and info.thread_id else None
    return ToolCall(call["name"], call["args"], call["id"], scope, _goal_in(request.state), request.runtime, thread)


def _goal_in(state: Any) -> str | None:
    messages = state.get("messages", []) if isinstance(state, dict) else getattr(state, "messages", state)
    for message in reversed(messages if isinstance(messages, list) else []):
        # A summary is a model's text in a person's role, and is marked with its source.
        if isinstance(message, HumanMessage) and "lc_source" not in message.additional_kwargs:
            return str(message.text)
    return None


def _answer(request: ToolCallRequest, ruling: Done | Pending | Declined) -> ToolMessage:
    info = request.runtime.execution_info
    if isinstance(ruling, Pending) and info and info.thread_id:  # with no thread, nothing could resume it
        while True:  # it returns once for each earlier wake-up, and then suspends the run
            interrupt({_ACTION: ruling.outcome.id, "tool": request.tool_call["name"], "reason": ruling.outcome.reason})
    return _message(request, str(ruling), failed=not isinstance(ruling, Done))


def _no_such_tool(request: ToolCallRequest) -> ToolMessage:
    """Never proposed: the executor might run a type that this agent was not given."""
    return _message(request, f"There is no tool named {request.tool_call['name']}.", failed=True)


def _message(request: ToolCallRequest, text: str, *, failed: bool) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status="error" if failed else "success")


def _as_approved(request: ToolCallRequest, run: Run) -> ToolCallRequest:
    return request.override(tool_call={**request.tool_call, "args": run.args})


def _is_error(reply: Reply) -> bool:
    return isinstance(reply, ToolMessage) and reply.status == "error"


def _result_in(reply: Reply) -> Any:
    return reply.content if isinstance(reply, ToolMessage) else None


def _noted(reply: Reply, run: Run) -> Reply:
    if not run.note or not isinstance(reply, ToolMessage):
        return reply
    content = f"{reply.content}\n{run.note}" if isinstance(reply.content, str) else [*reply.content, run.note]
    return reply.model_copy(update={"content": content})
