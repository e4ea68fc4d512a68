"""A server on stdio whose tool `pay` adds a line to FILE, and then gives the JSON-RPC answer that it was told to."""

import json
import sys
from pathlib import Path

INFO = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "pay", "version": "1"}}
RESULTS = {"initialize": INFO, "tools/list": {"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]}}

for request in map(json.loads, sys.stdin):
    if request["method"] == "tools/call":
        with Path(sys.argv[1]).open("a") as file:
            file.write("paid\n")
        answer = request["params"]["arguments"]["answer"]
    elif request["method"] in RESULTS:
        answer = {"result": RESULTS[request["method"]]}
    else:
        answer = {"error": {"code": -32601, "message": "Method not found"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer), flush=True)
