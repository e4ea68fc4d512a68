"""How long `signoff hook` takes: from its start to its first request, and to allow one command on a real gate."""

import argparse
import json
import socket
import statistics
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import job
from harness import deployed, report, require, timed

from support.deployment import secret_of
from support.processes import signoff

POLICY = {"packs": ["code"], "rules": [{"action": "code.write", "level": "L1", "overrides": ["code.edit-file"]}]}
CALLS = {
    "small": {"tool_name": "Bash", "tool_input": {"command": "git status"}},
    "large": {"tool_name": "Write", "tool_input": {"file_path": "a.txt", "content": job.large("", 1)["args"]["notes"]}},
}


def hook(url, folder, call):
    event = {"hook_event_name": "PreToolUse", "session_id": "s", "tool_use_id": uuid.uuid4().hex, "cwd": str(folder)}
    env = {"SIGNOFF_URL": url, "SIGNOFF_TOKEN": secret_of(job.AGENT), "XDG_STATE_HOME": str(folder)}
    return signoff("hook", "--deadline", "20", env=env, stdin=json.dumps(event | call))


def until_first_request(folder):
    with ThreadPoolExecutor() as pool, socket.create_server(("127.0.0.1", 0)) as server:
        started = time.perf_counter()
        pool.submit(hook, f"http://127.0.0.1:{server.getsockname()[1]}", folder, CALLS["small"])
        with server.accept()[0] as connection:
            connection.recv(65536)
            seconds = time.perf_counter() - started
            connection.sendall(b"HTTP/1.1 401 No\r\nContent-Length: 0\r\n\r\n")
    return seconds


def until_allowed(url, folder, call):
    seconds, done = timed(hook, url, folder, call)
    require('"allow"' in done.stdout, f"the hook did not allow it: {done.stdout[:500]}{done.stderr[:500]}")
    return seconds


def in_ms(seconds):
    return {"p50_ms": round(1000 * statistics.median(seconds)), "max_ms": round(1000 * max(seconds))}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30)
    runs = range(parser.parse_args().runs)
    with deployed(POLICY, {"own": {"kind": "permit", "actions": ["*"]}}) as deployment:
        url, folder = deployment.url, deployment.directory
        report("hook, to its first request", **in_ms([until_first_request(folder) for _ in runs]))
        for size, call in CALLS.items():
            report("hook, to allowing", input=size, **in_ms([until_allowed(url, folder, call) for _ in runs]))


if __name__ == "__main__":
    main()
