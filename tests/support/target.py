"""A target outside signoff that counts its calls. An action's `args.behave` says how it should answer."""

import asyncio
import collections
import threading
import time
from dataclasses import dataclass

from aiohttp import web

from support.processes import a_port


@dataclass
class Received:
    method: str
    path: str
    headers: dict
    body: object


class CountingTarget:
    def __init__(self, honours_keys=False):
        self.honours_keys, self.port = honours_keys, a_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.calls = collections.Counter()  # by action id
        self.effects = collections.Counter()
        self.received, self.records, self.revisions = [], {}, collections.Counter()
        self.locked_out = set()  # requesters who may not write
        self.released = threading.Event()  # ends every call that hangs
        self.checks_held, self.checks_released = set(), threading.Event()
        self.forgets_keys = False  # whether it treats every repeat as a first call
        self.conditional = True  # whether it honours If-Match
        self.called_at = collections.defaultdict(list)  # by action id
        self.in_flight = self.most_in_flight = 0
        self._results = {}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def connector(self, **settings):
        return {
            "kind": "http",
            "actions": ["*"],
            "url": f"{self.url}/actions",
            "idempotent": self.honours_keys,
        } | settings

    def record_connector(self, **settings):
        urls = {"read_url": f"{self.url}/records/{{target.id}}", "preflight_url": f"{self.url}/preflight"}
        return self.connector(undo="reverse_diff", **urls | settings)

    def start(self):
        async def listen():
            app = web.Application()
            app.add_routes([web.get("/records/{id}", self._read), web.get("/results/{key}", self._look_up)])
            app.add_routes([web.post("/preflight", self._preflight), web.post("/actions", self._count_in_flight)])
            app.router.add_route("*", "/echo/{rest:.*}", self._echo)
            self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
            await self._runner.setup()
            await web.TCPSite(self._runner, "127.0.0.1", self.port, backlog=2048).start()

        asyncio.run_coroutine_threadsafe(listen(), self._loop).result()
        return self

    def stop(self):
        self.released.set()
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()

    def edit(self, record_id, **fields):
        self.records.setdefault(record_id, {}).update(fields)
        self.revisions[record_id] += 1

    async def _read(self, request):
        if (record_id := request.match_info["id"]) not in self.records:
            raise web.HTTPNotFound
        return web.json_response(self.records[record_id], headers={"ETag": f'"{self.revisions[record_id]}"'})

    async def _look_up(self, request):
        if self.forgets_keys or request.match_info["key"] not in self._results:
            raise web.HTTPNotFound
        return web.json_response(self._results[request.match_info["key"]])

    async def _preflight(self, request):
        action = await request.json()
        while (action["args"] or {}).get("behave") == "hang in check" and not self.checks_released.is_set():
            self.checks_held.add(action["id"])
            await asyncio.sleep(0.02)
        if action["requested_by"] in self.locked_out:
            raise web.HTTPForbidden(text="the requester may not write this record")
        if any(change["to"] == "Nonsense" for change in (action["diff"] or {}).values()):
            raise web.HTTPUnprocessableEntity(text="Nonsense is not an allowed value")
        return web.json_response({})

    async def _echo(self, request):
        self.received.append(Received(request.method, request.raw_path, dict(request.headers), await request.text()))
        if "drop" in request.path:
            request.transport.abort()
        return web.json_response({"seen": dict(request.headers)})

    async def _count_in_flight(self, request):
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            return await self._act(request)
        finally:
            self.in_flight -= 1

    async def _act(self, request):
        action, key = await request.json(), request.headers["Idempotency-Key"]
        args = action["args"] or {}
        behave = args.get("behave")
        self.received.append(Received(request.method, request.raw_path, dict(request.headers), action))
        self.calls[action["id"]] += 1
        self.called_at[action["id"]].append(time.time())
        first = self.calls[action["id"]] == 1
        if self.honours_keys and not self.forgets_keys and key in self._results:
            return web.json_response(self._results[key])
        if behave == "refuse" or (behave == "refuse once" and first):
            return web.json_response({"error": "no such order"}, status=400)
        if behave == "busy once" and first:
            return web.Response(status=429, headers={"Retry-After": "1"})
        if action["diff"] and (record_id := (action["target"] or {}).get("id")) in self.records:
            if self.conditional and request.headers.get("If-Match") not in (None, f'"{self.revisions[record_id]}"'):
                raise web.HTTPPreconditionFailed
            self.edit(record_id, **{name: change["to"] for name, change in action["diff"].items()})

        self.effects[action["id"]] += 1
        self._results[key] = {"effect": key, "ran": args} if behave != "talk" else {"text": "blah " * 100_000}
        await asyncio.sleep(args.get("seconds", 0))
        while behave == "hang" and not self.released.is_set():
            await asyncio.sleep(0.02)
        if behave == "drop":
            request.transport.abort()
        if behave == "redirect":
            raise web.HTTPTemporaryRedirect("/actions")
        return web.json_response(self._results[key], status=500 if behave == "crash" else 200)
