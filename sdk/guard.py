"""What every adapter shares: a tool call becomes a proposal, and the gate's answer becomes a decision."""

import hashlib
import json
import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypedDict, TypeVar

from signoff import protocol, tool_decisions
from signoff.client import AsyncClient, Client
from signoff.errors import Refused, SignoffError
from signoff.outcome import Outcome
from signoff.protocol import Exchange, action_path, encode
from signoff.tool_decisions import Ruling, Run, Waits

log = logging.getLogger("signoff")

MAX_GOAL_CHARACTERS = 4000
MAX_RESULT_BYTES = 256 * 1024  # the gate keeps less, but refuses a body that is far larger

Json = dict[str, Any]
T = TypeVar("T")


@dataclass(frozen=True)
class ToolCall:
    name: str
    args: Json
    call_id: str | None = None
    scope: tuple[str, ...] = ()  # what tells this call from another with its id, and is the same after a resume
    goal: str | None = None  # the person's own words
    context: Any = None  # the framework's, for a `task` that is a function
    task_id: str | None = None  # the framework's thread or session, which no model can write


# A tool may start another agent, whose "user" is then a model. Its task remains that of the outermost call.
_outermost: ContextVar[ToolCall | None] = ContextVar("signoff_outermost_call", default=None)


class Options(TypedDict, total=False):
    url: str | None
    key: str | None
    types: Mapping[str, str]
    prefix: str
    ungated: Collection[str]
    task: Json | Callable[[Any], Json] | None
    labels: Mapping[str, str]
    idempotency_key: Callable[[str, Json], str | None] | None
    wait: float
    wait_for_people: float
    patience: float


@dataclass(kw_only=True, eq=False, repr=False)
class Guard:
    url: str | None = None
    key: str | None = None
    types: Mapping[str, str] | None = None
    prefix: str = ""
    ungated: Collection[str] = ()
    task: Json | Callable[[Any], Json] | None = None
    labels: Mapping[str, str] | None = None
    idempotency_key: Callable[[str, Json], str | None] | None = None
    wait: float = 20
    wait_for_people: float = 0
    patience: float = 30

    def __post_init__(self) -> None:
        # As a string it would let through every tool whose name is a part of it.
        self.ungated = frozenset([self.ungated] if isinstance(self.ungated, str) else self.ungated)
        self._waits = Waits(self.wait, self.wait_for_people, self.patience)

    def _given(self, call: ToolCall) -> Json:
        return (self.task(call.context) if callable(self.task) else self.task) or {}

    def _proposal(self, call: ToolCall, given: Json) -> Json:
        outermost = _outermost.get() or call
        task = {"id": outermost.task_id, "goal": outermost.goal and outermost.goal[:MAX_GOAL_CHARACTERS]} | given
        return {
            "type": (self.types or {}).get(call.name, self.prefix + call.name),
            "args": call.args,
            "idempotency_key": (self.idempotency_key and self.idempotency_key(call.name, call.args)) or _key_of(call),
            "task": {name: value for name, value in task.items() if value not in (None, "")} or None,
            "labels": dict(self.labels or {}),
        }

    def look(self, call: ToolCall) -> Exchange[Outcome | Refused]:
        given = self._given(call)
        return tool_decisions.look(self._proposal(call, given), self._waits, any_task="id" not in given)

    def rule(self, call: ToolCall, seen: Outcome | Refused | None = None) -> Exchange[Ruling]:
        if call.name in self.ungated:
            return Run(call.args)
        given = self._given(call)
        proposal = self._proposal(call, given)
        return (yield from tool_decisions.rule(proposal, self._waits, seen, any_task="id" not in given))

    @contextmanager
    def running(self, call: ToolCall) -> Iterator[None]:
        """Goes around the agent's own tool."""
        token = _outermost.set(_outermost.get() or replace(call, task_id=self._given(call).get("id", call.task_id)))
        try:
            yield
        finally:
            _outermost.reset(token)

    def report(self, run: Run, result: Any, reason: str = "") -> Exchange[None]:
        """Report a tool's result. A tool that raised may have acted in part, so it is left to end `in_doubt`."""
        if run.permit is None:
            return
        body = encode({"status": "executed", "result": _storable(result), "reason": reason})
        try:
            yield from protocol.call("POST", action_path(run.permit.id, "result"), body, patience=self.patience)
        except SignoffError as error:  # the tool has run, so its caller must still get the result
            log.warning(
                "%s ran, but will be in doubt, since its result could not be reported: %s", run.permit.id, error
            )

    @cached_property
    def client(self) -> Client:
        return Client(self.url, self.key, patience=self.patience)

    def do(self, exchange: Exchange[T]) -> T:
        return self.client.run(exchange)

    async def ado(self, exchange: Exchange[T]) -> T:
        # A client for each exchange, since frameworks start and end event loops as they like.
        async with AsyncClient(self.url, self.key, patience=self.patience) as client:
            return await client.run(exchange)


def as_json(value: Any) -> Any:
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value)


def _key_of(call: ToolCall) -> str | None:
    """With no scope there is no key, and the gate joins identical proposals."""
    if not call.scope:
        return None
    identity = [*call.scope, call.call_id or [call.name, call.args]]
    return "call:" + hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()


def _storable(result: Any) -> Any:
    if result is None:
        return None
    try:
        text = json.dumps(value := as_json(result), ensure_ascii=False, allow_nan=False)
        if len(text.encode()) <= MAX_RESULT_BYTES:
            return value
    except ValueError:
        text = repr(result)
    return text[: MAX_RESULT_BYTES // 8].encode(errors="replace").decode()
