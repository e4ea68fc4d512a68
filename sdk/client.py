"""`Client` and its twin `AsyncClient`: the HTTP API from Python."""

import os
import time
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any, Self, TypeVar

from signoff import protocol
from signoff.errors import SignoffError
from signoff.outcome import Outcome
from signoff.protocol import Exchange, Request, Response, action_path, encode

if TYPE_CHECKING:
    import aiohttp

DEFAULT_URL = "http://127.0.0.1:8080"

T = TypeVar("T")


class _Endpoint:
    def __init__(self, url: str | None, key: str | None, patience: float) -> None:
        self.url = (url or os.environ.get("SIGNOFF_URL") or DEFAULT_URL).rstrip("/")
        key = (key or os.environ.get("SIGNOFF_TOKEN") or "").strip()
        if not self.url.startswith(("http://", "https://")):
            raise SignoffError(f"the gate's URL must start with http:// or https://, as in {DEFAULT_URL}")
        if not key or not key.isprintable():
            raise SignoffError("no usable key: pass key=..., or set SIGNOFF_TOKEN")
        self._headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        self._patience = patience

    def _no_answer(self, error: Exception) -> Response:
        return Response(0, f"cannot reach signoff at {self.url} ({type(error).__name__}); is it running?".encode())

    def _propose(
        self, action_type: str, wait: float, request_id: str | None, fields: dict[str, Any]
    ) -> Exchange[Outcome]:
        proposal = encode({"type": action_type, **fields})
        return Outcome.from_json((yield from protocol.propose(proposal, wait, self._patience, request_id)))

    def _wait(self, action_id: str, timeout: float | None) -> Exchange[Outcome]:
        return Outcome.from_json((yield from protocol.wait(action_id, timeout, self._patience)))

    def _get(self, action_id: str) -> Exchange[dict[str, Any]]:
        return protocol.call("GET", action_path(action_id), patience=self._patience)

    def _post(self, action_id: str, verb: str, **body: Any) -> Exchange[Outcome]:
        answer = yield from protocol.call("POST", action_path(action_id, verb), encode(body), patience=self._patience)
        return Outcome.from_json(answer)

    def _claim(self, action_id: str, digest: str | None) -> Exchange[dict[str, Any]]:
        return protocol.call("POST", action_path(action_id, "claim"), encode({"digest": digest}))


class Client(_Endpoint):
    """Safe to share between threads. After an outage or a 429, a call tries again for `patience` seconds."""

    def __init__(self, url: str | None = None, key: str | None = None, *, patience: float = 30) -> None:
        import urllib3

        super().__init__(url, key, patience)
        self._pools = urllib3.PoolManager(maxsize=32, retries=False)
        self._errors = urllib3.exceptions.HTTPError
        try:
            self._place = urllib3.util.parse_url(self.url)  # once, and not for each request
        except self._errors:
            raise SignoffError(f"the gate's URL cannot be read; it should look like {DEFAULT_URL}") from None

    def propose(
        self, action_type: str, /, *, wait: float = 20, request_id: str | None = None, **fields: Any
    ) -> Outcome:
        """Returns once it is settled or waits for a person, or after `wait` seconds. `fields` are the proposal's.

        To repeat a call that raised `Unavailable`, pass that error's `request_id`.
        """
        return self.run(self._propose(action_type, wait, request_id, fields))

    def wait(self, action_id: str, timeout: float | None = None) -> Outcome:
        """Returns once it is settled. After `timeout` seconds it returns as it stands, and the action lives on."""
        return self.run(self._wait(action_id, timeout))

    def ready(self, action_id: str, timeout: float | None = None) -> Outcome:
        """As `wait`, but it also returns for an approved permit: whenever the next move is the agent's."""
        return self.run(protocol.ready(action_id, timeout, self._patience))

    def cursor(self) -> str:
        """A cursor at the present moment, for `follow`. Take it before proposing, so that no outcome can slip past."""
        return self.run(protocol.outcomes(None, self._patience))[1]

    def follow(self, cursor: str) -> Iterator[tuple[list[Outcome], str]]:
        """For ever: this agent's actions as they become ready, in batches, each with the cursor that comes after it."""
        while True:
            outcomes, cursor = self.run(protocol.outcomes(cursor, 10 * self._patience))
            yield outcomes, cursor

    def get(self, action_id: str) -> dict[str, Any]:
        """The whole envelope."""
        return self.run(self._get(action_id))

    def cancel(self, action_id: str) -> Outcome:
        return self.run(self._post(action_id, "cancel"))

    def claim(self, action_id: str, digest: str | None = None) -> dict[str, Any]:
        """Take a permit. Run the envelope's `proposal` only if this returns."""
        return self.run(self._claim(action_id, digest))

    def report(self, action_id: str, status: str, result: Any = None, reason: str = "") -> Outcome:
        """Say how a claimed permit ended: `executed` or `failed`."""
        return self.run(self._post(action_id, "result", status=status, result=result, reason=reason))

    def run(self, exchange: Exchange[T]) -> T:
        try:
            step = next(exchange)
            while True:
                if isinstance(step, Request):
                    step = exchange.send(self._send(step))
                else:
                    time.sleep(step)
                    step = next(exchange)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]

    def _send(self, request: Request) -> Response:
        place = self._place
        try:
            response = self._pools.connection_from_host(place.host, place.port, place.scheme).urlopen(
                request.method,
                (place.path or "") + request.path,
                request.body,
                self._headers | request.headers,
                redirect=False,
                assert_same_host=False,
                timeout=request.timeout,
            )
        except self._errors as error:
            return self._no_answer(error)
        return Response(response.status, response.data, response.headers.get("Retry-After", ""))

    def close(self) -> None:
        self._pools.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Endpoint):
    """The same calls as `Client`, awaited."""

    def __init__(self, url: str | None = None, key: str | None = None, *, patience: float = 30) -> None:
        super().__init__(url, key, patience)
        self._session: aiohttp.ClientSession | None = None

    async def propose(
        self, action_type: str, /, *, wait: float = 20, request_id: str | None = None, **fields: Any
    ) -> Outcome:
        return await self.run(self._propose(action_type, wait, request_id, fields))

    async def wait(self, action_id: str, timeout: float | None = None) -> Outcome:
        return await self.run(self._wait(action_id, timeout))

    async def ready(self, action_id: str, timeout: float | None = None) -> Outcome:
        return await self.run(protocol.ready(action_id, timeout, self._patience))

    async def cursor(self) -> str:
        return (await self.run(protocol.outcomes(None, self._patience)))[1]

    async def follow(self, cursor: str) -> AsyncIterator[tuple[list[Outcome], str]]:
        while True:
            outcomes, cursor = await self.run(protocol.outcomes(cursor, 10 * self._patience))
            yield outcomes, cursor

    async def get(self, action_id: str) -> dict[str, Any]:
        return await self.run(self._get(action_id))

    async def cancel(self, action_id: str) -> Outcome:
        return await self.run(self._post(action_id, "cancel"))

    async def claim(self, action_id: str, digest: str | None = None) -> dict[str, Any]:
        return await self.run(self._claim(action_id, digest))

    async def report(self, action_id: str, status: str, result: Any = None, reason: str = "") -> Outcome:
        return await self.run(self._post(action_id, "result", status=status, result=result, reason=reason))

    async def run(self, exchange: Exchange[T]) -> T:
        import asyncio

        try:
            step = next(exchange)
            while True:
                if isinstance(step, Request):
                    step = exchange.send(await self._send(step))
                else:
                    await asyncio.sleep(step)
                    step = next(exchange)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]

    async def _send(self, request: Request) -> Response:
        import aiohttp

        if self._session is None:  # no bound on connections, or long waits would hold up proposals
            self._session = aiohttp.ClientSession(headers=self._headers, connector=aiohttp.TCPConnector(limit=0))
        timeout = aiohttp.ClientTimeout(total=request.timeout)
        try:
            async with self._session.request(
                request.method,
                self.url + request.path,
                data=request.body,
                headers=request.headers,
                timeout=timeout,
                allow_redirects=False,
            ) as response:
                return Response(response.status, await response.read(), response.headers.get("Retry-After", ""))
        except (aiohttp.ClientError, TimeoutError) as error:
            return self._no_answer(error)

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
