"""The inbox's files, and signing in to it."""

import hashlib
from collections.abc import Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable
from itertools import starmap
from pathlib import PurePosixPath

from aiohttp import web

from signoff.console.api.routing import Call, Input, reply
from signoff.console.auth.oidc_routes import single_sign_on_routes
from signoff.console.auth.principals import Principal
from signoff.console.auth.sessions import CSRF_HEADER
from signoff.console.errors import Problem
from signoff.console.services import Console

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-cache",
}
_NOBODY = Principal("", is_agent=False)


class Credentials(Input):
    token: str = ""
    ticket: str = ""


def site_routes(console: Console) -> list[web.RouteDef]:
    sessions = console.sessions

    async def sign_in(request: web.Request) -> web.Response:
        _require_our_page(request)
        given, response = await Call(console, _NOBODY, request).body(Credentials), web.Response(status=204)
        sessions.begin(sessions.redeem(given.ticket) if given.ticket else given.token.strip(), request, response)
        return response

    async def who(request: web.Request) -> web.Response:
        caller = sessions.caller_of(request)
        caller.require_person()
        answer = reply({"name": caller.name, "roles": caller.roles, "csrf": sessions.csrf_token(request)})
        answer.headers["Cache-Control"] = "no-store"
        return answer

    async def sign_out(request: web.Request) -> web.Response:
        _require_our_page(request)
        await sessions.end(request, response := web.Response(status=204))
        return response

    static = dict(_files_in("/static", files("signoff.console.inbox") / "static"))
    # Or else the browser finds the modules one level of imports at a time.
    first = (path for path in static if path.endswith(".js") and ("/pages/" not in path or path.endswith("/queue.js")))
    preload = ", ".join(f"<{path}>; rel=modulepreload" for path in first)
    session = [web.post("/v1/session", sign_in), web.get("/v1/session", who), web.delete("/v1/session", sign_out)]
    session += single_sign_on_routes(console.config, sessions)
    return [_file("/", static.pop("/static/index.html"), Link=preload), *starmap(_file, static.items()), *session]


def _require_our_page(request: web.Request) -> None:
    """Another site's page cannot send a header of its own without our leave, which we never give."""
    if CSRF_HEADER not in request.headers:
        raise Problem(403, f"send a {CSRF_HEADER} header")


def _files_in(path: str, folder: Traversable) -> Iterator[tuple[str, Traversable]]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _files_in(f"{path}/{entry.name}", entry)
        elif PurePosixPath(entry.name).suffix in _TYPES:
            yield f"{path}/{entry.name}", entry


def _file(path: str, file: Traversable, **more_headers: str) -> web.RouteDef:
    body, kind = file.read_bytes(), _TYPES[PurePosixPath(file.name).suffix]
    headers = _HEADERS | more_headers | {"ETag": f'"{hashlib.sha256(body).hexdigest()[:16]}"'}

    async def serve(request: web.Request) -> web.Response:
        if request.headers.get("If-None-Match") == headers["ETag"]:
            return web.Response(status=304, headers=headers)
        return web.Response(body=body, content_type=kind, charset="utf-8", headers=headers)

    return web.get(path, serve)
