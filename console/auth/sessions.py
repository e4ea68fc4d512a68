"""A person's session in the browser: a signed cookie, so that every console knows it and none stores it."""

import asyncio
import base64
import hmac
import json
import secrets
from collections.abc import Iterator
from typing import Any

from aiohttp import web

from signoff.config.settings import Config
from signoff.console.auth.principals import Principal, Principals
from signoff.console.errors import Problem
from signoff.schemas.control_records import SignedOut, signed_out_key
from signoff.streams.clock import now_ms
from signoff.streams.control import Control

CSRF_HEADER = "Signoff-CSRF"
TICKET_MINUTES = 15
_MAX_INVITATIONS = 5
_MAX_SECONDS_BEHIND = 30
_MAX_SIGNED_OUT = 100  # past it, all of that person's sessions end


class Sessions:
    def __init__(self, config: Config, control: Control) -> None:
        self._config, self._control, self._principals = config, control, Principals(config)
        self._tickets: dict[str, tuple[str, int]] = {}  # the token that each stands for, and until when
        self._signing_out = asyncio.Lock()
        self._is_https = config.console.public_url.startswith("https:")
        self._cookie = "__Host-signoff" if self._is_https else "signoff"

    def invitations(self) -> Iterator[str]:
        """Lines with links that sign in. Each works once, on this process, and holds no token."""
        for name, person in list(self._config.people.items())[:_MAX_INVITATIONS]:
            ticket = secrets.token_urlsafe(24)
            self._tickets[ticket] = person.token[0], now_ms() + TICKET_MINUTES * 60_000
            link = f"{self._config.console.public_url}/#ticket={ticket}"
            yield f"inbox    {link}  (signs in as {name}; once, within {TICKET_MINUTES} minutes)"

    def redeem(self, ticket: str) -> str:
        token, until = self._tickets.pop(ticket, ("", 0))
        if now_ms() > until:
            raise Problem(401, "this link was used already, or is too old; sign in with your token")
        return token

    def begin(self, token: str, request: web.Request, response: web.StreamResponse) -> None:
        caller = self._principals.by_secret(token.encode())
        if caller is None:
            raise Problem(401, "nobody has this token")
        caller.require_person()
        lifetime = self._config.console.session
        name = base64.urlsafe_b64encode(caller.name.encode()).decode().rstrip("=")
        claim = f"{name}.{now_ms() + lifetime}.{secrets.token_hex(8)}"
        self._set_cookie(f"{claim}.{_mac(self._config.signing_key[0], 'session', claim, token)}", request, response)

    def begin_by_groups(self, name: str, groups: list[str], request: web.Request, response: web.StreamResponse) -> None:
        """For a person whom the provider has vouched for."""
        self._set_cookie(self.seal("groups", [name, groups], self._config.console.session), request, response)

    def seal(self, purpose: str, content: list[Any], lifetime: int) -> str:
        """Readable by anyone, and accepted by any console for this purpose and provider until it expires."""
        text = json.dumps([now_ms() + lifetime, secrets.token_hex(8), content], separators=(",", ":"))
        encoded = base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")
        return f"{encoded}.{self._seal_mac(self._config.signing_key[0], purpose, encoded)}"

    def unseal(self, purpose: str, sealed: str) -> list[Any] | None:
        encoded, _, mac = sealed.partition(".")
        if not any(_same(mac, self._seal_mac(key, purpose, encoded)) for key in self._config.signing_key):
            return None
        until, _, content = json.loads(base64.urlsafe_b64decode(encoded + "=="))
        return list(content) if now_ms() < until else None

    def _seal_mac(self, key: str, purpose: str, encoded: str) -> str:
        oidc = self._config.console.oidc
        return _mac(key, "sealed", purpose, *((oidc.issuer, oidc.client_id) if oidc else ()), encoded)

    def _set_cookie(self, value: str, request: web.Request, response: web.StreamResponse) -> None:
        response.set_cookie(
            self._cookie,
            value,
            max_age=max(1, self._config.console.session // 1000),
            httponly=True,
            samesite="Strict",
            secure=self._is_https or request.secure,
        )

    async def end(self, request: web.Request, response: web.StreamResponse) -> None:
        """On `control`, so that it holds on every console, and after a restart."""
        cookie = request.cookies.get(self._cookie, "")
        if caller := self._holder(cookie):
            async with self._signing_out:
                earlier = (await self._control.refresh()).signed_out(caller.name)
                sessions = {mark: until for mark, until in earlier.sessions.items() if until > now_ms()}
                sessions[_mac(cookie, "signed out")], begun_before = _expiry_of(cookie), earlier.begun_before
                if len(sessions) > _MAX_SIGNED_OUT:
                    sessions, begun_before = {}, now_ms()
                key = signed_out_key(caller.name)
                await self._control.publish(key, SignedOut, caller.name, sessions=sessions, begun_before=begun_before)
        response.del_cookie(self._cookie, secure=self._is_https)

    def caller_of(self, request: web.Request) -> Principal:
        """By the bearer's secret, or else by the cookie."""
        if "Authorization" in request.headers or self._cookie not in request.cookies:
            return self._principals.of(request)
        cookie = request.cookies[self._cookie]
        caller = self._holder(cookie)
        if caller and self._control.seconds_behind > _MAX_SECONDS_BEHIND:
            raise Problem(503, "Kafka does not answer, so the console cannot tell whether this session has ended")
        if caller is None or self._has_signed_out(caller.name, cookie):
            raise Problem(401, "the session has ended; sign in again")
        if request.method != "GET" and not _same(request.headers.get(CSRF_HEADER, ""), self.csrf_token(request)):
            raise Problem(403, f"the {CSRF_HEADER} header is missing or wrong; reload the page")
        return caller

    def csrf_token(self, request: web.Request) -> str:
        return _mac(request.cookies.get(self._cookie, ""), "csrf")

    def _has_signed_out(self, person: str, cookie: str) -> bool:
        ended = self._control.snapshot.signed_out(person)
        begun_at = _expiry_of(cookie) - self._config.console.session if ended.begun_before else 0
        return _mac(cookie, "signed out") in ended.sessions or begun_at < ended.begun_before

    def _holder(self, cookie: str) -> Principal | None:
        """The MAC covers the token, so a session ends when its token leaves the configuration."""
        if (oidc := self._config.console.oidc) and (sealed := self.unseal("groups", cookie)):
            name, groups = sealed
            roles = oidc.roles_of(groups)  # by today's configuration
            return Principal(name, is_agent=False, roles=roles) if roles else None
        try:
            encoded, until, nonce, mac = cookie.split(".")
            person = self._config.people[base64.urlsafe_b64decode(encoded + "==").decode()]
            alive = now_ms() < int(until)
        except (ValueError, KeyError):
            return None
        for token in person.token if alive else ():
            macs = (_mac(key, "session", f"{encoded}.{until}.{nonce}", token) for key in self._config.signing_key)
            if any(_same(mac, each) for each in macs):
                return self._principals.by_secret(token.encode())
        return None


def _expiry_of(cookie: str) -> int:
    """Of a cookie that is known to be ours."""
    parts = cookie.split(".")
    return int(parts[1] if len(parts) == 4 else json.loads(base64.urlsafe_b64decode(parts[0] + "=="))[0])


def _mac(key: str, *words: str) -> str:
    return hmac.digest(key.encode(errors="replace"), "\n".join(words).encode(errors="replace"), "sha256").hex()


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
