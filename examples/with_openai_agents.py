"""An OpenAI Agents SDK run that is saved until a person decides. The set-up is in README.md."""

import asyncio
from uuid import uuid4

from agents import Agent, Runner, RunState, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

from signoff import AsyncClient
from signoff.openai_agents import Signoff

set_tracing_disabled(True)


@function_tool
def refund(order: str, amount: float) -> str:
    """Refund an order."""
    raise NotImplementedError("the executor makes the refund")


call = function_call("refund", {"order": "1182", "amount": 840}, call_id="call_0")
model = ScriptedModel([[call], [assistant_message("That is all.")]])
signoff = Signoff(conversation=lambda context: context["ticket"], prefix="example.")
agent = Agent(name="Support", model=model, tools=signoff.gate(refund))


async def main():
    result = await Runner.run(agent, "Refund order 1182 in full.", context={"ticket": uuid4().hex})
    print("Waiting for a person: see `signoff pending --as me`", flush=True)
    async with AsyncClient() as gate:
        while suspended := await signoff.waiting(result):
            saved = result.to_state().to_string()  # it can rest in a database for as long as that takes
            await gate.ready(next(iter(suspended)))
            state = await RunState.from_string(agent, saved)
            result = await Runner.run(agent, await signoff.wake(state, suspended))
    print("The model was told:", result.to_input_list()[-2]["output"])


asyncio.run(main())
