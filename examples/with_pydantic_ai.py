"""A Pydantic AI run that ends, and goes on once a person has decided. The set-up is in README.md."""

from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from signoff import Client
from signoff.pydantic_ai import Signoff, waiting, wake


def refund(order: str, amount: float) -> str:
    """Refund an order."""
    raise NotImplementedError("the executor makes the refund")


def scripted(messages, info):
    if len(messages) == 1:
        return ModelResponse([ToolCallPart("refund", {"order": "1182", "amount": 840}, "call_0")])
    return ModelResponse([TextPart(f"The model was told: {messages[-1].parts[0].content}")])


agent = Agent(
    FunctionModel(scripted),
    tools=[refund],
    capabilities=[Signoff(prefix="example.")],
    output_type=[str, DeferredToolRequests],
)

result = agent.run_sync("Refund order 1182 in full.")
print("Waiting for a person: see `signoff pending --as me`", flush=True)
with Client() as gate:
    while suspended := waiting(result.output):
        gate.ready(next(iter(suspended)))
        result = agent.run_sync(message_history=result.all_messages(), deferred_tool_results=wake(*suspended.values()))
print(result.output)
