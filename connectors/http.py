"""`kind: http`: one request for each action, which is never retried or redirected behind the executor's back."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import aiohttp
import msgspec
from multidict import CIMultiDict, CIMultiDictProxy
from pydantic import AfterValidator, Field
from yarl import URL

from signoff.connectors import diffs, templates
from signoff.connectors.base import (
    MAX_RESULT_BYTES,
    Action,
    Changed,
    Checked,
    Connector,
    Done,
    NotSent,
    Refused,
    Settings,
    Unanswered,
    Unfit,
)
from signoff.schemas.documents import Duration
from signoff.schemas.errors import UserError
from signoff.schemas.route import Route
from signoff.schemas.strict_json import Json

MAX_RECORD_BYTES = 4 * 1024 * 1024
_PLAIN_HEADERS = {"accept", "content-type", "user-agent"}

Url = Annotated[str, AfterValidator(templates.check_url)]


class HttpSettings(Settings):
    url: Url
    method: Literal["POST", "PUT", "PATCH", "DELETE", "GET"] = "POST"
    headers: Annotated[dict[str, str], AfterValidator(templates.check_names)] = {}
    body: Annotated[Any, AfterValidator(templates.check_names)] = None
    encoding: Literal["json", "form"] = "json"
    read_url: Url | None = None
    preflight_url: Url | None = None
    lookup_url: Url | None = None
    undo: Literal["reverse_diff"] | None = None
    idempotent: bool = False
    key_ttl: Duration = Field("24h")  # type: ignore[assignment]

    @property
    def honours_key_ms(self) -> int:
        return self.key_ttl if self.idempotent else 0

    def route(self, name: str, action_type: str) -> Route:
        return Route(name, bool(self.read_url or self.preflight_url), "diffs" if self.undo else "nothing")

    def open(self, base: Path) -> Connector:
        return Http(self)


@dataclass
class _Response:
    status: int
    headers: CIMultiDictProxy[str]
    body: bytes

    @property
    def value(self) -> Any:
        try:
            return msgspec.json.decode(self.body) if self.body else None
        except (ValueError, RecursionError):
            return self.body.decode(errors="replace")

    @property
    def retry_after(self) -> float:
        text = self.headers.get("Retry-After", "0")
        with suppress(ValueError):
            return int(text) if text.isdigit() else parsedate_to_datetime(text).timestamp() - time.time()
        return 0

    def __str__(self) -> str:
        return f"HTTP {self.status} {self.body[:2000].decode(errors='replace')}".strip()


class Http(Connector):
    def __init__(self, settings: HttpSettings) -> None:
        environment = templates.Environment()
        filled = environment.fill(settings.model_dump(include={*_URLS, "headers", "body"}))
        self._settings = settings = settings.model_copy(update=filled)
        for name in _URLS:
            try:
                templates.check_url(filled[name] or settings.url)
            except ValueError as error:
                raise UserError(f"a connector's {name}, once filled from the environment: {error}") from None
        self.secrets = (*environment.secrets, *_credentials_in(settings))
        self._session = aiohttp.ClientSession(
            # Idle connections go before a server drops them: one dropped under a request leaves it in doubt.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=1),
            timeout=aiohttp.ClientTimeout(connect=settings.timeout / 2000),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        self._session._retry_connection = False  # or it sends a PUT or DELETE again when the connection drops

    async def check(self, action: Action) -> Checked:
        settings, values = self._settings, templates.values_of(action)
        self._prepare(settings.url, action, values)  # finds what the templates lack
        observed = guard = None
        if settings.read_url and action.content.get("diff"):
            record, guard = await self._read(settings.read_url, values)
            observed = diffs.observe(action, record)
        if settings.preflight_url:
            url, headers, body = self._prepare(settings.preflight_url, action, values)
            headers.pop("Idempotency-Key")  # a target that keeps replies by key would give this one for the call
            response = _answered(await self._send("POST", url, headers, body))
            if response.status >= 400:
                raise Changed(f"the target would refuse it: {response}")
        return Checked(observed or {}, diffs.reverse(action, observed) if settings.undo else None, guard)

    async def call(self, action: Action, guard: str | None, repeat: bool) -> Done:
        url, headers, body = self._prepare(self._settings.url, action, templates.values_of(action))
        if guard:
            headers["If-Match"] = guard
        response = _answered(await self._send(self._settings.method, url, headers, body))
        if response.status < 300:
            return Done(response.value)
        if repeat:  # the first call may be running still, or be the very reason for this refusal
            raise Unanswered(f"the target answered a repeat with {response}", response.retry_after)
        if response.status == 412:
            raise Changed("the record changed just before the write (HTTP 412)")
        raise Refused(f"the target refused it: {response}", response.value)

    async def look_up(self, action: Action) -> Done | None:
        if not self._settings.lookup_url:
            return None
        response = await self._get(self._settings.lookup_url, templates.values_of(action), MAX_RESULT_BYTES)
        return Done(response.value) if response.status == 200 else None

    async def close(self) -> None:
        await self._session.close()

    async def _read(self, template: str, values: Json) -> tuple[Json, str | None]:
        response = _answered(await self._get(template, values, MAX_RECORD_BYTES))
        if response.status in (404, 410):
            raise Changed("the record does not exist; check target.id")
        if response.status >= 400:
            raise Unfit(f"the record cannot be read: {response}")
        if not isinstance(record := response.value, dict):
            raise Unfit(f"read_url did not answer with a JSON object of at most {MAX_RECORD_BYTES} bytes")
        etag = response.headers.get("ETag", "W/")
        return record, None if etag.startswith("W/") else etag  # a weak one never matches

    async def _get(self, template: str, values: Json, limit: int) -> _Response:
        return await self._send("GET", templates.fill_url(template, values), self._headers(values), None, limit)

    def _headers(self, values: Json) -> CIMultiDict[str]:
        return CIMultiDict({name: templates.fill_header(text, values) for name, text in self._settings.headers.items()})

    def _prepare(self, template: str, action: Action, values: Json) -> tuple[str, CIMultiDict[str], bytes]:
        if self._settings.body is None:
            fields = {name: values.get(name) for name in ("id", "agent", "type", "args", "diff", "requested_by")}
            body = fields | {"target": action.content.get("target")}
        else:
            body = templates.fill_body(self._settings.body, values)
        as_form, headers = self._settings.encoding == "form", self._headers(values)
        headers.setdefault("Idempotency-Key", action.key)
        headers.setdefault("Content-Type", "application/x-www-form-urlencoded" if as_form else "application/json")
        encoded = urlencode(list(_form_fields("", body))).encode() if as_form else msgspec.json.encode(body)
        return templates.fill_url(template, values), headers, encoded

    async def _send(
        self, method: str, url: str, headers: CIMultiDict[str], body: bytes | None, limit: int = MAX_RESULT_BYTES
    ) -> _Response:
        try:
            async with self._session.request(
                method, URL(url, encoded=True), headers=headers, data=body, allow_redirects=False
            ) as response:
                data = b""
                while len(data) <= limit and (chunk := await response.content.read(limit + 1 - len(data))):
                    data += chunk
                return _Response(response.status, response.headers, data)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            raise NotSent("the target cannot be reached") from None
        except aiohttp.ClientError as error:  # its text may hold the URL, and so a credential
            raise Unanswered(f"the connection broke before the target answered ({type(error).__name__})") from None


_URLS = ("url", "read_url", "preflight_url", "lookup_url")


def _answered(response: _Response) -> _Response:
    """A success or a definite refusal."""
    if response.status == 429:
        raise NotSent("the target is limiting our rate (HTTP 429)", response.retry_after)
    if response.status // 100 not in (2, 4) or response.status == 408:
        raise Unanswered(f"the target answered {response}", response.retry_after)
    return response


def _form_fields(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if "[" in str(key) or "]" in str(key):
                raise Unfit(f"the field name {key} cannot be sent in a form")
            yield from _form_fields(f"{name}[{key}]" if name else str(key), item)
    elif value is not None:
        yield name, value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _credentials_in(settings: HttpSettings) -> Iterator[str]:
    """Whatever in the settings could be one, since `${NAME}` leaves no trace of where it was."""
    for name, text in settings.headers.items():
        if name.lower() not in _PLAIN_HEADERS:
            yield from text.split()[-1:]
    for name in _URLS:
        parts = urlsplit(getattr(settings, name) or "")
        yield from (value for _, value in parse_qsl(parts.query) if len(value) >= 12)
        if parts.password:
            yield unquote(parts.password)
            yield aiohttp.encode_basic_auth(unquote(parts.username or ""), unquote(parts.password)).split()[-1]
