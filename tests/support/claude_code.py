"""The real Claude Code, with a scripted model on loopback and nothing of this machine's user."""

import json
import subprocess
import uuid

from aiohttp import web

from support.local_server import LocalServer


class ScriptedModel(LocalServer):
    """Anthropic's Messages API. A script is a list of turns, and a turn is a text or a list of `(id, tool, input)`.

    A conversation follows the script whose name is in its first message. A turn that is a function gets the request.
    """

    def __init__(self, scripts):
        super().__init__()
        self.scripts, self.results = {name: iter(turns) for name, turns in scripts.items()}, {}

    def application(self):
        application = web.Application(client_max_size=2**25)
        application.router.add_post("/v1/messages", self._answer)
        return application

    async def _answer(self, request):
        asked = await request.json()
        blocks = [block for each in asked["messages"] if isinstance(each["content"], list) for block in each["content"]]
        self.results |= {block["tool_use_id"]: block for block in blocks if block["type"] == "tool_result"}
        first = json.dumps(asked["messages"][0]) if asked.get("tools") else ""
        turn = next(next((turns for name, turns in self.scripts.items() if name in first), iter(())), "Done.")
        events = _streamed(turn(asked) if callable(turn) else turn, asked["model"])
        text = "".join(f"event: {name}\ndata: {json.dumps({'type': name} | data)}\n\n" for name, data in events)
        return web.Response(text=text, content_type="text/event-stream")


def _streamed(turn, model):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "content": []}
    yield "message_start", {"message": message | {"model": model, "usage": usage}}
    for index, part in enumerate([turn] if isinstance(turn, str) else turn):
        if isinstance(part, str):
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": part}
        else:
            block = {"type": "tool_use", "id": part[0], "name": part[1], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(part[2])}
        yield "content_block_start", {"index": index, "content_block": block}
        yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    yield (
        "message_delta",
        {"delta": {"stop_reason": "end_turn" if isinstance(turn, str) else "tool_use"}, "usage": usage},
    )
    yield "message_stop", {}


def start_claude(claude, model, home, project, *arguments, env=(), **options):
    variables = {
        "PATH": "/usr/bin:/bin",
        "HOME": str(home),
        "TMPDIR": str(home),
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": "made-up",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_ERROR_REPORTING": "1",
        "DISABLE_TELEMETRY": "1",
    }
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([claude, "-p", *arguments], cwd=project, env=variables | dict(env), **pipes | options)
