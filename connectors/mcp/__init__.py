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
    """Starts a server on stdio. Give this or `url`."""
    env: Annotated[dict[str, str], Field(repr=False)] = {}
    """The command's variables, besides `PATH`, `HOME` and the like."""
    log_file: Path | None = None
    """Keeps the command's standard error, which is otherwise dropped."""
    url: Url | None = None
    """Of a server on Streamable HTTP."""
    headers: Annotated[Headers, Field(repr=False)] = {}
    """Sent to `url`."""
    ca_file: Path | None = None
    """A PEM file of authorities to trust in place of the system's."""
    prefix: str = ""
    """What an action's type has before the tool's name."""
    tool_errors: Literal["in_doubt", "failed"] = "in_doubt"
    """The status when a tool reports an error. Choose `failed` only if an error means that nothing happened."""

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
