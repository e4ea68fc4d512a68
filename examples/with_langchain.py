"""A LangChain agent that is suspended until a person decides. The set-up is in README.md."""

from uuid import uuid4

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langsmith import tracing_context

from signoff import Client
from signoff.langchain import Signoff, waiting, wake


def refund(order: str, amount: float) -> str:
    """Refund an order."""
    raise NotImplementedError("the executor makes the refund")


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


call = {"name": "refund", "args": {"order": "1182", "amount": 840}, "id": "call_0"}
model = ScriptedModel(messages=iter([AIMessage("", tool_calls=[call]), AIMessage("That is all.")]))
agent = create_agent(model, [refund], middleware=[Signoff(prefix="example.")], checkpointer=InMemorySaver())
config = {"configurable": {"thread_id": uuid4().hex}}

with Client() as gate, tracing_context(enabled=False):
    cursor = gate.cursor()
    result = agent.invoke({"messages": "Refund order 1182 in full."}, config, durability="sync")
    print("Waiting for a person: see `signoff pending --as me`", flush=True)

    # One such loop can wake all the runs of a fleet.
    batches = gate.follow(cursor)
    while suspended := waiting(result):
        outcomes, cursor = next(batches)
        if ready := [suspended[outcome.id] for outcome in outcomes if outcome.id in suspended]:
            result = agent.invoke(wake(*ready), config, durability="sync")

print("The model was told:", result["messages"][-2].content)
