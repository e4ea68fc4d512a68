"""A local server that speaks both model APIs, and says whatever a test tells it to."""

import asyncio
import json
import threading
from dataclasses import dataclass, field

from aiohttp import web


def verdict(decision="approve", risk_level="L2", reason="It is what was asked for.", safe_alternative=None):
    return json.dumps(
        {"risk_level": risk_level, "decision": decision, "reason": reason, "safe_alternative": safe_alternative}
    )


@dataclass
class Asked:
    api: str
    system: str
    user: str
    body: dict
    headers: dict
    at: float

    @property
    def case(self):
        return json.loads(self.user)

    @property
    def args(self):
        return self.case["action"].get("args", {})


@dataclass
class Answer:
    text: str = verdict()
    status: int = 200
    headers: dict = field(default_factory=dict)
    complete: bool = True
    error: dict = field(default_factory=lambda: {"message": "no"})  # with any other status than 200
    body: str | None = None  # in place of the API's usual reply
    held_until: threading.Event | None = None


class ModelServer:
    """`answer` takes an Asked, and returns a text or an Answer."""

    def __init__(self):
        self.asked, self.answer = [], lambda _: verdict()
        self._loop = asyncio.new_event_loop()
        app = web.Application()
        app.add_routes([web.post("/v1/chat/completions", self._openai), web.post("/v1/messages", self._anthropic)])
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)

    def __enter__(self):
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", 0).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result(30)
        self._loop.call_soon_threadsafe(self._loop.stop)

    def settings(self, api="openai", **more):
        return {"api": api, "url": self.url, "model": "test-model", "sample": 0} | more

    async def _openai(self, request):
        body = await request.json()
        system, user = (message["content"] for message in body["messages"])

        def reply(answer):
            message = {"role": "assistant", "content": answer.text}
            choice = {"index": 0, "message": message, "finish_reason": "stop" if answer.complete else "length"}
            return {"choices": [choice], "usage": {"prompt_tokens": 700, "completion_tokens": 40}}

        return await self._respond(Asked("openai", system, user, body, request.headers, self._loop.time()), reply)

    async def _anthropic(self, request):
        body = await request.json()
        [message] = body["messages"]

        def reply(answer):
            return {
                "content": [{"type": "text", "text": answer.text}],
                "stop_reason": "end_turn" if answer.complete else "max_tokens",
                "usage": {"input_tokens": 700, "output_tokens": 40},
            }

        asked = Asked("anthropic", body["system"], message["content"], body, request.headers, self._loop.time())
        return await self._respond(asked, reply)

    async def _respond(self, asked, reply):
        self.asked.append(asked)
        answer = Answer(answer) if isinstance(answer := self.answer(asked), str) else answer
        while answer.held_until and not answer.held_until.is_set():
            await asyncio.sleep(0.02)
        text = answer.body or json.dumps(reply(answer) if answer.status == 200 else {"error": answer.error})
        return web.Response(text=text, status=answer.status, headers=answer.headers, content_type="application/json")
