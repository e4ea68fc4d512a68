"""How long `signoff hook` takes: from its start to its first request, and to allow one command on a real gate."""

import json
import socket
import statistics
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.deployment import Deployment, secret_of
from support.processes import running_broker, signoff

RUNS = 30


def hook(url, folder):
    event = {"hook_event_name": "PreToolUse", "session_id": "s", "tool_use_id": uuid.uuid4().hex, "cwd": str(folder)}
    event |= {"tool_name": "Bash", "tool_input": {"command": "git status"}}
    env = {"SIGNOFF_URL": url, "SIGNOFF_TOKEN": secret_of("sales-agent"), "XDG_STATE_HOME": str(folder)}
    return signoff("hook", env=env, stdin=json.dumps(event))


def until_first_request(folder):
    with ThreadPoolExecutor() as pool, socket.create_server(("127.0.0.1", 0)) as server:
        started = time.perf_counter()
        pool.submit(hook, f"http://127.0.0.1:{server.getsockname()[1]}", folder)
        with server.accept()[0] as connection:
            connection.recv(65536)
            seconds = time.perf_counter() - started
            connection.sendall(b"HTTP/1.1 401 No\r\nContent-Length: 0\r\n\r\n")
    return seconds


def until_allowed(url, folder):
    started = time.perf_counter()
    assert '"allow"' in hook(url, folder).stdout
    return time.perf_counter() - started


with tempfile.TemporaryDirectory() as name, running_broker(Path(name, "broker")) as bootstrap:
    folder, connectors = Path(name), {"own": {"kind": "permit", "actions": ["*"]}}
    site = Deployment(folder / "site", bootstrap, {"packs": ["code"]}, connectors).create_topics()
    try:
        site.start()
        times = {"start": [until_first_request(folder) for _ in range(RUNS)]}
        times["allowed"] = [until_allowed(site.url, folder) for _ in range(RUNS)]
    finally:
        site.kill_all()
summaries = {"median": statistics.median, "max": max}
print(json.dumps({f"{k}_{label}_ms": round(1000 * f(v)) for k, v in times.items() for label, f in summaries.items()}))
