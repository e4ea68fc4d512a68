"""A connection to an MCP server. The SDK must open and close it in one task, so it has its own."""

import asyncio
import logging
import os
import shutil
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path

import httpx2
from mcp import Client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import Tool

from signoff.connectors.base import NotSent
from signoff.connectors.endpoints import check_filled, credentials_in
from signoff.connectors.mcp import McpSettings
from signoff.connectors.opening import Environment, verifying_context
from signoff.schemas.errors import UserError

START_SECONDS = 120  # a server may have to download itself first
MAX_PAGES = 100


class Server:
    def __init__(self, settings: McpSettings, base: Path) -> None:
        environment, self._base = Environment(), base.absolute()
        self._command = [environment.fill(word) for word in settings.command or ()]
        self._env = {name: environment.fill(text) for name, text in settings.env.items()}
        self._log = base / (settings.log_file or os.devnull)  # not our own log: a server may print its credentials
        self._url = environment.fill_url(settings.url or "")
        self._headers = {name: environment.fill(text) for name, text in settings.headers.items()}
        self._tls = verifying_context(base, settings.ca_file)
        if settings.command:
            program = str(self._base / self._command[0]) if "/" in self._command[0] else self._command[0]
            if not shutil.which(program, path=self._env.get("PATH")):
                raise UserError(f"a connector's command, {settings.command[0]}, was not found or cannot be run")
        else:
            check_filled({"url": self._url}, self._headers)
        self.secrets = (*environment.secrets, *credentials_in([self._url], self._headers))
        for name in ("httpx2", "httpcore2", "mcp.client", "client"):  # they log URLs and what the server says
            logging.getLogger(name).setLevel(logging.CRITICAL)

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[Client]:
        async with AsyncExitStack() as stack:
            if self._command:
                program, *args = self._command
                parameters = StdioServerParameters(command=program, args=args, env=self._env, cwd=self._base)
                transport = stdio_client(parameters, stack.enter_context(self._log.open("a")))
            else:
                limits = httpx2.Limits(max_connections=None, keepalive_expiry=1)
                http = httpx2.AsyncClient(
                    headers=self._headers, verify=self._tls, limits=limits, timeout=None, trust_env=False
                )
                await stack.enter_async_context(http)
                transport = streamable_http_client(self._url, http_client=http, keep_open_on_network_error=True)
            # A result that breaks its schema still proves that the tool ran.
            yield await stack.enter_async_context(Client(transport, cache=None, validate_tool_results=False))


class Link:
    def __init__(self, server: Server) -> None:
        self._client: Client | None = None
        self._problem, self._users, self._retired = "it closed the connection", 0, False
        self._opened, self._unused = asyncio.Event(), asyncio.Event()
        self._listing, self._tools = asyncio.Lock(), dict[str, Tool]()
        self.task = asyncio.create_task(self._hold(server))

    @property
    def is_usable(self) -> bool:
        return not (self._retired or self.task.done())

    async def client(self, seconds: float) -> Client:
        try:
            await asyncio.wait_for(self._opened.wait(), seconds)
        except TimeoutError:
            raise NotSent("the MCP server has not answered yet") from None
        if self._client is None:
            raise NotSent(f"the MCP server cannot be reached: {self._problem}")
        return self._client

    async def tools(self, client: Client) -> dict[str, Tool]:
        """A fresh list of the server's tools. Callers that wait together share one request, since it can be long."""
        earlier = self._tools
        async with self._listing:
            if self._tools is earlier:
                self._tools = {tool.name: tool async for tool in tools_of(client)}
            return self._tools

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if self._retired:
                self.retire()

    def retire(self) -> None:
        """It closes once the calls under way have ended: closing now would leave them in doubt."""
        self._retired = True
        if not self._users:
            self._unused.set()

    async def _hold(self, server: Server) -> None:
        try:
            async with asyncio.timeout(START_SECONDS) as starting, server.connected() as self._client:
                starting.reschedule(None)
                self._opened.set()
                await self._unused.wait()
        except Exception as error:
            self._problem = described(error)
        finally:
            self._client = None
            self._opened.set()


async def tools_of(client: Client) -> AsyncIterator[Tool]:
    cursor = None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            yield tool
        if not (cursor := page.next_cursor):
            return


def described(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__
