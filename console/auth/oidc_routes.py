"""Signing in at the company's provider. The attempt is kept in a signed cookie, so any console can finish it."""

import logging
import re
import secrets
from collections.abc import Awaitable, Callable

from aiohttp import web

from signoff.config.oidc import OidcConfig
from signoff.config.settings import Config
from signoff.console.api.routing import Call, Endpoint, reply
from signoff.console.auth.access import ANYONE
from signoff.schemas.errors import UserError

log = logging.getLogger(__name__)

CALLBACK = "/oidc/callback"
_ATTEMPT_MINUTES = 10
_PLACE = re.compile(r"#/[\w/?=&%.*:+-]{0,500}", re.ASCII)  # only a place in the inbox, never another site
_HEADERS = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer", "X-Content-Type-Options": "nosniff"}


def oidc_endpoints(config: Config) -> list[Endpoint]:
    async def offered(_: Call) -> web.Response:
        return reply({"offered": config.console.oidc is not None})

    flow = _flow(config, config.console.oidc) if config.console.oidc else []
    return [Endpoint("GET", "/oidc", ANYONE, offered), *flow]


def _flow(config: Config, settings: OidcConfig) -> list[Endpoint]:
    from signoff.console.auth.oidc_client import Provider

    provider, is_https = Provider(settings, config.base), config.console.public_url.startswith("https:")
    cookie = "__Host-signoff-attempt" if is_https else "signoff-attempt"

    async def start(call: Call) -> web.Response:
        state, nonce, verifier = (secrets.token_urlsafe(32) for _ in range(3))
        place = place if _PLACE.fullmatch(place := call.request.query.get("to", "")) else ""
        response = _go_to(await provider.sign_in_url(config.console.public_url + CALLBACK, state, nonce, verifier))
        attempt = call.console.sessions.seal("attempt", [state, nonce, verifier, place], _ATTEMPT_MINUTES * 60_000)
        # Lax, because it must come back with a redirect from the provider's site.
        response.set_cookie(
            cookie, attempt, max_age=_ATTEMPT_MINUTES * 60, httponly=True, samesite="Lax", secure=is_https
        )
        return response

    async def finish(call: Call) -> web.Response:
        attempt = call.console.sessions.unseal("attempt", call.request.cookies.get(cookie, ""))
        if not attempt or attempt[0] != call.request.query.get("state"):
            raise UserError(f"it was not started in this browser within the last {_ATTEMPT_MINUTES} minutes")
        if not (code := call.request.query.get("code")):
            raise UserError(f"the provider refused ({call.request.query.get('error', 'no code')[:100]!a})")
        _, nonce, verifier, place = attempt
        claims = await provider.claims(config.console.public_url + CALLBACK, code, nonce, verifier)
        name, groups = settings.person_in(claims)
        response = _go_to(f"/{place}")
        call.console.sessions.begin_by_groups(name, groups, call.request, response)
        response.del_cookie(cookie, secure=is_https)
        return response

    def page(step: Callable[[Call], Awaitable[web.Response]]) -> Callable[..., Awaitable[web.Response]]:
        async def handle(call: Call) -> web.Response:
            try:
                return await step(call)
            except UserError as error:
                log.warning("a sign-in failed: %r", str(error))
                text = f"You are not signed in: {error}.\n\nStart again at {config.console.public_url}\n"
                return web.Response(status=403, text=text, headers=_HEADERS)

        return handle

    return [Endpoint("GET", "/oidc/start", ANYONE, page(start)), Endpoint("GET", CALLBACK, ANYONE, page(finish))]


def _go_to(url: str) -> web.Response:
    return web.Response(status=303, headers=_HEADERS | {"Location": url})
