"""A server on the official SDK: `mcp_server.py FOLDER [PORT]`. Each call of `add_note` leaves a line in a file."""

import os
import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server, folder = MCPServer("notes"), Path(sys.argv[1])


@server.tool()
def add_note(name: str, then: str = "answer") -> str:
    with (folder / name).open("a") as file:
        file.write("called\n")
    if then == "exit":
        os._exit(1)
    if then == "fail":
        raise ToolError("the notebook is full")
    return "blah " * 100_000 if then == "talk" else "noted"


@server.tool()
def get_variable(name: str) -> str:
    return os.environ.get(name, "unset")


if len(sys.argv) > 2:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
else:
    server.run()
