"""A server on the official SDK: `mail_server.py FOLDER [PORT]`. Each call leaves a line in a file."""

import os
import sys
import time
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp_types import ToolAnnotations

server, folder = MCPServer("mail", instructions="Be brief."), Path(sys.argv[1])


def _record(name, line):
    with (folder / name).open("a") as file:
        file.write(line + "\n")


@server.tool()
def send_email(to: str, body: str) -> str:
    """Sends a mail."""
    _record(to, body)
    return f"sent to {to}"


@server.tool()
def add_note(page: str, slowly: bool = False) -> str:
    """Adds a note."""
    _record(page, "note")
    while slowly and not (folder / f"{page}.go").exists():
        time.sleep(0.02)
    return "noted"


@server.tool()
def wire(to: str) -> str:
    """Wires money."""
    _record(to, "wire")
    return "wired"


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def get_variable(name: str) -> str:
    """Gets a variable."""
    return os.environ.get(name, "unset")


@server.resource("mail://signature")
def signature() -> str:
    return "Yours, Sales"


@server.prompt()
def greet(name: str) -> str:
    return f"Greet {name}."


if len(sys.argv) > 2:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
else:
    server.run()
