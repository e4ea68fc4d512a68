"""`kind: mcp`: calls the tool that an action's type names, with its `args`."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from signoff.connectors import templates
from signoff.connectors.base import Connector, Settings
from signoff.connectors.endpoints import Headers, Url
from signoff.connectors.opening import needing
from signoff.schemas.route import Route


class McpSettings(Settings):
    command: Annotated[list[str], Field(min_length=1)] | None = None
    env: Annotated[dict[str, str], Field(repr=False)] = {}
    log_file: Path | None = None
    url: Url | None = None
    headers: Annotated[Headers, Field(repr=False)] = {}
    ca_file: Path | None = None
    prefix: str = ""  # of the type, and not of the tool's name
    tool_errors: Literal["in_doubt", "failed"] = "in_doubt"  # a tool can fail halfway

    @model_validator(mode="after")
    def _has_one_server(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command`, for a server on stdio, or `url`")
        if (self.env or self.log_file) if self.url else (self.headers or self.ca_file):
            raise ValueError("`env` and `log_file` go with `command`; `headers` and `ca_file` go with `url`")
        if templates.names_in([self.url, self.headers]) - {"env"}:
            raise ValueError("one connection serves every action, so the only placeholder here is {env.NAME}")
        return self

    def route(self, name: str, action_type: str) -> Route:
        return Route(name, preflights=True)

    def open(self, base: Path) -> Connector:
        with needing("mcp"):
            from signoff.connectors.mcp.connector import Mcp
        return Mcp(self, base)
