"""`@gated`: any Python function behind the gate."""

import functools
import inspect
import typing
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, Unpack, cast

from signoff.errors import NotExecuted, Refused, SignoffError
from signoff.guard import Guard, Options, ToolCall, as_json
from signoff.tool_decisions import Declined, Done, Pending, Run

F = TypeVar("F", bound=Callable[..., Any])


def gated(action_type: str, /, **options: Unpack[Options]) -> Callable[[F], F]:
    """A call proposes `action_type` with its arguments. It returns the result, or raises NotExecuted.

    The body runs only under a permit or in observe mode. Otherwise the executor acts in its place.
    """
    if not isinstance(action_type, str):
        raise TypeError('name the type of the action, as in @gated("payments.refund")')
    guard = Guard(**options)

    def decorate(function: F) -> F:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator cannot be gated: it would act after its result was reported")

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            arguments = _Arguments(function, args, kwargs)
            ruling = guard.do(guard.rule(ToolCall(action_type, arguments.proposed)))
            if not isinstance(ruling, Run):
                return _result_of(ruling)
            result = arguments.call_with(ruling.args)
            guard.do(guard.report(ruling, result))
            return result

        @functools.wraps(function)
        async def acall(*args: Any, **kwargs: Any) -> Any:
            arguments = _Arguments(function, args, kwargs)
            ruling = await guard.ado(guard.rule(ToolCall(action_type, arguments.proposed)))
            if not isinstance(ruling, Run):
                return _result_of(ruling)
            result = await arguments.call_with(ruling.args)
            await guard.ado(guard.report(ruling, result))
            return result

        return cast(F, acall if inspect.iscoroutinefunction(function) else call)

    return decorate


class _Arguments:
    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._function, self._bound = function, inspect.signature(function).bind(*args, **kwargs)
        self._bound.apply_defaults()  # the policy must see every value that the body will
        self.proposed: dict[str, Any] = {}
        for position, (name, value) in enumerate(self._bound.arguments.items()):
            if position or name not in ("self", "cls"):
                if isinstance(value, Iterator):
                    raise TypeError(f"the argument {name} would be used up by showing it, so pass a list")
                try:
                    self.proposed[name] = as_json(value)
                except ValueError:
                    raise TypeError(f"the argument {name} cannot be shown as JSON, so nobody can approve it") from None

    def call_with(self, approved: dict[str, Any]) -> Any:
        """A value that a person edited, or the caller changed during the wait, is rebuilt as its declared type."""
        if approved.keys() != self.proposed.keys():
            raise SignoffError("an approver added or removed an argument, so the function was not called")
        for name, value in approved.items():
            if value != as_json(self._bound.arguments[name]):
                from pydantic import TypeAdapter

                declared = typing.get_type_hints(self._function).get(name, Any)
                self._bound.arguments[name] = TypeAdapter(declared).validate_python(value)
        return self._function(*self._bound.args, **self._bound.kwargs)


def _result_of(ruling: Done | Pending | Declined) -> Any:
    if isinstance(ruling, Done):
        return ruling.outcome.result
    why = ruling.outcome if isinstance(ruling, Pending) else ruling.why
    raise why if isinstance(why, Refused) else NotExecuted(why)
