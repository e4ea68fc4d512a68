"""A server that speaks the part of Confluent's Schema Registry API that producers and consumers use."""

import base64
import uuid

from aiohttp import web

from support.local_server import LocalServer

USERNAME, PASSWORD = "signoff", "made-up:password"


def _refusal(status, code, message):
    return web.json_response({"error_code": code, "message": message}, status=status)


class LocalRegistry(LocalServer):
    def __init__(self):
        super().__init__()
        self.schemas, self.subjects = [], {}
        self.password, self.knows_guids = PASSWORD, True

    def settings(self, **more):
        return {"url": self.url, "username": USERNAME, "password": PASSWORD} | more

    def application(self):
        @web.middleware
        async def guarded(request, handler):
            expected = base64.b64encode(f"{USERNAME}:{self.password}".encode()).decode()
            if request.headers.get("Authorization") != f"Basic {expected}":
                return _refusal(403, 40301, "Forbidden")
            try:
                return await handler(request)
            except web.HTTPNotFound:
                return _refusal(404, 404, "HTTP 404 Not Found")

        app = web.Application(middlewares=[guarded])
        app.add_routes([web.post("/subjects/{subject}/versions", self._register)])
        app.add_routes([web.get("/schemas/{kind:ids|guids}/{name}", self._get), web.get("/schemas/types", self._types)])
        return app

    def add(self, text, kind="AVRO"):
        for known in self.schemas:
            if (known["schema"], known["schemaType"]) == (text, kind):
                return known
        self.schemas.append(
            {"id": len(self.schemas) + 1, "guid": str(uuid.uuid4()), "schema": text, "schemaType": kind}
        )
        return self.schemas[-1]

    async def _register(self, request):
        body = await request.json()
        known = self.subjects[request.match_info["subject"]] = self.add(body["schema"], body.get("schemaType", "AVRO"))
        return web.json_response({"id": known["id"], "guid": known["guid"]})

    async def _get(self, request):
        if (field := request.match_info["kind"][:-1]) == "guid" and not self.knows_guids:
            raise web.HTTPNotFound
        found = next((each for each in self.schemas if str(each[field]) == request.match_info["name"]), None)
        return web.json_response(found) if found else _refusal(404, 40403, "Schema not found")

    async def _types(self, _):
        return web.json_response(["AVRO", "JSON", "PROTOBUF"])
