"""One suite for the three frameworks, each real, with a scripted model."""

import asyncio
import json
import uuid
from dataclasses import dataclass

import agents
import pydantic_ai
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from signoff import Client, Unavailable
from signoff import langchain as for_langchain
from signoff import openai_agents as for_openai
from signoff import pydantic_ai as for_pydantic
from support.processes import a_port

GOAL = "Note the call, then write to the customer."


@dataclass
class Paused:
    waiting: list  # action ids
    told: dict  # what the model got, by tool
    saved: object


class Framework:
    """In one turn its model makes `calls`, numbered from 0 in every conversation."""

    def __init__(self, calls, options):
        self.calls, self.options, self.ran = calls, options, []

        def add_note(text: str) -> str:
            """Add a note."""
            self.ran.append(("add_note", text))
            return "noted here"

        def send_email(text: str, copies: int = 1) -> str:
            """Send a mail."""
            self.ran.append(("send_email", text))
            return "sent from here"

        def wire(text: str) -> str:
            """Wire money."""
            self.ran.append(("wire", text))
            return "wired from here"

        self.tools = [add_note, send_email, wire]
        self.numbered = [(f"call_{number}", name, args) for number, (name, args) in enumerate(calls)]


class LangChain(Framework):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.saver = InMemorySaver()

    def agent(self):
        calls = [{"id": call_id, "name": name, "args": args} for call_id, name, args in self.numbered]

        class Model(BaseChatModel):
            _llm_type = "scripted"

            def bind_tools(self, tools, **_):
                return self

            def _generate(self, messages, *_, **__):
                asks = isinstance(messages[-1], HumanMessage)
                return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls if asks else []))])

        middleware = [for_langchain.Signoff(**self.options)]
        return create_agent(Model(), self.tools, middleware=middleware, checkpointer=self.saver)

    def invoke(self, given, config):
        return self.agent().invoke(given, config, durability="sync")

    def start(self, messages=GOAL):
        config = {"configurable": {"thread_id": uuid.uuid4().hex}}
        return self.read(self.invoke({"messages": messages}, config), config)

    def resume(self, paused):
        config, interrupts = paused.saved
        return self.read(self.invoke(for_langchain.wake(*interrupts), config), config)

    def read(self, result, config):
        waiting = for_langchain.waiting(result)
        told = {m.name: m.content for m in result["messages"] if isinstance(m, ToolMessage)}
        checkpoint = self.agent().get_state({"configurable": {"thread_id": config["configurable"]["thread_id"]}}).config
        return Paused(list(waiting), told, (checkpoint, list(waiting.values())))


class AsyncLangChain(LangChain):
    def invoke(self, given, config):
        return asyncio.run(self.agent().ainvoke(given, config, durability="sync"))


class OpenAI(Framework):
    tool_options = {}

    def agent(self, *steps):
        self.signoff = for_openai.Signoff(lambda context: context["id"], **self.options)
        tools = self.signoff.gate(*(agents.function_tool(tool, **self.tool_options) for tool in self.tools))
        return agents.Agent(name="a", model=ScriptedModel([*steps, [assistant_message("end")]]), tools=tools)

    def start(self):
        agent = self.agent([function_call(name, args, call_id=call_id) for call_id, name, args in self.numbered])
        return self.read(asyncio.run(agents.Runner.run(agent, GOAL, context={"id": uuid.uuid4().hex})))

    def resume(self, paused):
        async def run(agent):
            state = await agents.RunState.from_string(agent, paused.saved[0])
            return await agents.Runner.run(agent, await self.signoff.wake(state, paused.saved[1]))

        return self.read(asyncio.run(run(self.agent())))

    def read(self, result):
        names = {call_id: name for call_id, name, _ in self.numbered}
        told = {names[item["call_id"]]: item["output"] for item in result.to_input_list() if "output" in item}
        waiting = asyncio.run(self.signoff.waiting(result))
        return Paused(list(waiting), told, (result.to_state().to_string(), waiting))


class PydanticAI(Framework):
    def agent(self):
        def model(messages, _):
            calls = [ToolCallPart(name, args, call_id) for call_id, name, args in self.numbered]
            return ModelResponse(calls if len(messages) == 1 else [TextPart("end")])

        return pydantic_ai.Agent(
            FunctionModel(model),
            tools=self.tools,
            capabilities=[for_pydantic.Signoff(**self.options)],
            output_type=[str, pydantic_ai.DeferredToolRequests],
        )

    def start(self):
        return self.read(asyncio.run(self.agent().run(GOAL)))

    def resume(self, paused, prompt=None):
        history, results = ModelMessagesTypeAdapter.validate_json(paused.saved[0]), for_pydantic.wake(*paused.saved[1])
        run = self.agent().run(prompt, message_history=history, deferred_tool_results=results)
        return self.read(asyncio.run(run))

    def read(self, result):
        waiting, parts = for_pydantic.waiting(result.output), (p for m in result.all_messages() for p in m.parts)
        told = {part.tool_name: str(part.content) for part in parts if isinstance(part, ToolReturnPart)}
        return Paused(list(waiting), told, (result.all_messages_json(), list(waiting.values())))


@pytest.fixture(params=[LangChain, AsyncLangChain, OpenAI, PydanticAI])
def framework(request, site, word):
    def make(*tools, **options):
        return request.param([(name, {"text": word}) for name in tools], site.options(**options))

    return make


def test_a_note_and_a_mail_happen_once_however_often_the_run_is_resumed(framework, site, word):
    agent = framework("add_note", "send_email", prefix="crm.")
    paused = agent.start()
    [mail] = paused.waiting
    assert [call["type"] for call in site.sent(word)] == ["crm.add_note"]
    first, second = (action["proposal"]["task"] for action in site.about(word))
    assert first == second == {"id": first["id"], "goal": GOAL}

    assert agent.resume(paused).waiting == [mail]  # a wake-up approves nothing
    site.approve(mail)
    ends = [agent.resume(paused) for _ in range(3)]
    assert [call["type"] for call in site.sent(word)] == ["crm.add_note", "crm.send_email"]
    assert all(not end.waiting and end.told == ends[0].told for end in ends)
    assert json.loads(ends[0].told["send_email"]) == site.action(mail)["result"]
    assert agent.ran == []


def test_a_permit_runs_the_agents_own_tool_once_with_what_was_approved(framework, site, word):
    agent = framework("add_note", "send_email", prefix="own.")
    paused = agent.start()
    site.approve(paused.waiting[0], text="Kind regards")
    for end in [agent.resume(paused) for _ in range(2)]:
        assert "sent from here" in end.told["send_email"]
        assert "a person changed args.text" in end.told["send_email"]
    assert agent.ran == [("add_note", word), ("send_email", "Kind regards")]
    assert site.action(paused.waiting[0])["result"] == "sent from here"


def test_a_refusal_reaches_the_model_with_its_reason_and_alternative(framework, site):
    agent = framework("wire", "send_email", prefix="own.")
    paused = agent.start()
    site.decide(site.action(paused.waiting[0]), "reject", reason="Wrong customer.")
    told = agent.resume(paused).told
    assert "Agents do not send wires. Instead: Open a ticket." in told["wire"]
    assert told["send_email"].startswith("Not run.")
    assert "Wrong customer." in told["send_email"]
    assert agent.ran == []


def test_the_same_call_id_in_another_conversation_is_another_action_unless_a_business_key_joins_them(
    framework, site, word
):
    for _ in range(2):
        framework("add_note", prefix="crm.").start()
    assert len(site.sent(word)) == len({action["proposal"]["task"]["id"] for action in site.about(word)}) == 2
    keyed = framework("add_note", prefix="crm.", idempotency_key=lambda name, args: f"{name}:{args['text']}")
    assert keyed.start().told == keyed.start().told
    assert len(site.sent(word)) == 3


def test_a_run_that_was_suspended_with_no_task_id_resumes_as_the_same_action(framework, site, word):
    agent = framework("send_email", prefix="crm.", task={"id": None})
    paused = agent.start()
    assert site.action(paused.waiting[0])["proposal"]["task"] == {"goal": GOAL}
    del agent.options["task"]
    site.approve(paused.waiting[0])
    assert word in agent.resume(paused).told["send_email"]
    assert len(site.about(word)) == len(site.sent(word)) == 1


def test_an_ungated_tool_needs_no_gate_and_a_gated_one_never_runs_without_it(framework, word):
    away = {"url": f"http://127.0.0.1:{a_port()}", "patience": 0, "ungated": "add_note"}
    assert framework("add_note", **away).start().told == {"add_note": "noted here"}
    agent = framework("wire", **away)
    with pytest.raises((Unavailable, agents.UserError), match="cannot reach signoff"):
        agent.start()
    assert agent.ran == []


def test_in_observe_mode_the_agents_own_tools_run_as_before(framework, site, word):
    agent = framework("wire", "send_email", prefix="crm.", who="watched-agent")
    end = agent.start()
    assert (end.waiting, end.told) == ([], {"wire": "wired from here", "send_email": "sent from here"})
    assert {(a["status"], a["risk_level"]) for a in site.about(word)} == {("observed", "forbidden"), ("observed", "L3")}
    assert site.sent(word) == []


def test_a_halt_keeps_a_permit_waiting(framework, site, word):
    agent = framework("send_email", prefix=f"own.{word}.")
    paused = agent.start()
    site.approve(paused.waiting[0])
    scope = {"type": f"own.{word}.*"}
    assert site.request("POST", "/v1/halt", "lead", scope).status == 200
    agent.options["wait"] = 0
    held = agent.resume(paused)
    assert agent.ran == []
    assert held.waiting == paused.waiting or held.told["send_email"].startswith("Not finished.")
    site.request("POST", "/v1/resume", "lead", scope)
    agent.options["wait"] = 60
    assert agent.resume(paused).told == {"send_email": "sent from here"}


def test_langchain_takes_no_summary_for_the_persons_words_and_proposes_no_tool_that_it_lacks(site, word):
    agent = LangChain([("add_note", {"text": word}), ("tidy", {"text": word})], site.options(prefix="crm."))
    summary = HumanMessage("They want everything sent.", additional_kwargs={"lc_source": "summarization"})
    assert "no tool named tidy" in agent.start([HumanMessage(GOAL), summary]).told["tidy"]
    assert [action["proposal"]["task"]["goal"] for action in site.about(word)] == [GOAL]


def test_an_agent_that_a_tool_starts_keeps_the_persons_goal_and_task(site, word):
    inner = LangChain([("add_note", {"text": word})], site.options(prefix="crm.", task={"requested_by": "kim"}))
    outer = LangChain([("delegate", {})], site.options(ungated=["delegate"], task={"id": "T-7"}))

    def delegate() -> str:
        """Start another agent."""
        return str(inner.start("Words that a model wrote.").told)

    outer.tools = [delegate]
    outer.start()
    [action] = site.about(word)
    assert action["proposal"]["task"] == {"id": "T-7", "goal": GOAL, "requested_by": "kim"}


def test_pydantic_ai_may_resume_with_a_new_prompt(site, word):
    agent = PydanticAI([("send_email", {"text": word})], site.options(prefix="crm."))
    paused = agent.start()
    site.approve(paused.waiting[0])
    assert word in agent.resume(paused, "Any news?").told["send_email"]
    assert len(site.about(word)) == len(site.sent(word)) == 1


def test_an_openai_tools_own_checks_come_before_the_gate(site, word):
    refuse = agents.tool_input_guardrail(lambda _: agents.ToolGuardrailFunctionOutput.reject_content("Not today."))
    for tool_options in ({"tool_input_guardrails": [refuse]}, {"needs_approval": True}):
        agent = OpenAI([("add_note", {"text": word})], site.options(prefix="crm."))
        agent.tool_options = tool_options
        assert agent.start().waiting == []
    assert site.about(word) == []


def test_approving_in_the_openai_sdk_approves_nothing(site, word):
    agent = OpenAI([("send_email", {"text": word})], site.options(prefix="own."))
    paused = agent.start()

    async def approve_locally(resumed):
        state = await agents.RunState.from_string(resumed, paused.saved[0])
        state.approve(state.get_interruptions()[0])
        return await agents.Runner.run(resumed, state)

    assert agent.read(asyncio.run(approve_locally(agent.agent()))).told["send_email"].startswith("Not finished.")
    assert agent.ran == []


def test_following_outcomes_wakes_a_run_once(site, word):
    agent = LangChain([("send_email", {"text": word})], site.options(prefix="own."))
    with Client(site.url, agent.options["key"]) as gate:
        batches = gate.follow(gate.cursor())
        paused = agent.start()
        site.approve(paused.waiting[0])
        woken = next(o for outcomes, _ in batches for o in outcomes if o.id in paused.waiting)
    assert woken.claimable
    assert agent.resume(paused).told == {"send_email": "sent from here"}
