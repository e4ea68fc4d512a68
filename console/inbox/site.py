"""The inbox's files, and signing in to it."""

import hashlib
from collections.abc import Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable
from itertools import starmap
from pathlib import PurePosixPath

from aiohttp import web

from signoff.console.api.routing import Call, Endpoint, Input, reply
from signoff.console.auth.access import ANYONE, PEOPLE
from signoff.console.auth.sessions import CSRF_HEADER
from signoff.console.errors import Problem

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


class Credentials(Input):
    token: str = ""
    ticket: str = ""


async def sign_in(call: Call, body: Credentials) -> web.Response:
    _require_our_page(call.request)
    sessions, response = call.console.sessions, web.Response(status=204)
    sessions.begin(sessions.redeem(body.ticket) if body.ticket else body.token.strip(), call.request, response)
    return response


async def who(call: Call) -> web.Response:
    csrf = call.console.sessions.csrf_token(call.request)
    teams = [team for team in call.console.config.teams if team in call.reach]
    answer = reply({"name": call.principal.name, "roles": call.principal.roles, "teams": teams, "csrf": csrf})
    answer.headers["Cache-Control"] = "no-store"
    return answer


async def sign_out(call: Call) -> web.Response:
    _require_our_page(call.request)
    await call.console.sessions.end(call.request, response := web.Response(status=204))
    return response


def site_endpoints() -> Iterator[Endpoint]:
    static = dict(_files_in("/static", files("signoff.console.inbox") / "static"))
    # Preload the first page's modules, or the browser would fetch them one level of imports at a time.
    first = (path for path in static if path.endswith(".js") and ("/pages/" not in path or path.endswith("/queue.js")))
    preload = ", ".join(f"<{path}>; rel=modulepreload" for path in first)
    yield _file("/", static.pop("/static/index.html"), Link=preload)
    yield from starmap(_file, static.items())
    yield Endpoint("POST", "/v1/session", ANYONE, sign_in)
    yield Endpoint("GET", "/v1/session", PEOPLE, who)
    yield Endpoint("DELETE", "/v1/session", ANYONE, sign_out)


def _require_our_page(request: web.Request) -> None:
    """Refuses a request from another site's page, which cannot send a custom header since we allow no CORS."""
    if CSRF_HEADER not in request.headers:
        raise Problem(403, f"send a {CSRF_HEADER} header")


def _files_in(path: str, folder: Traversable) -> Iterator[tuple[str, Traversable]]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _files_in(f"{path}/{entry.name}", entry)
        elif PurePosixPath(entry.name).suffix in _TYPES:
            yield f"{path}/{entry.name}", entry


def _file(path: str, file: Traversable, **more_headers: str) -> Endpoint:
    body, kind = file.read_bytes(), _TYPES[PurePosixPath(file.name).suffix]
    headers = _HEADERS | more_headers | {"ETag": f'"{hashlib.sha256(body).hexdigest()[:16]}"'}

    async def serve(call: Call) -> web.Response:
        if call.request.headers.get("If-None-Match") == headers["ETag"]:
            return web.Response(status=304, headers=headers)
        return web.Response(body=body, content_type=kind, charset="utf-8", headers=headers)

    return Endpoint("GET", path, ANYONE, serve)
