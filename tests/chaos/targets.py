"""The outside world: two HTTP servers that write down every effect. Bare sockets leave the CPU to the workers."""

import asyncio
import re
import time
from typing import NamedTuple

_KEY = re.compile(rb"\r\nidempotency-key: *([^\r]+)", re.IGNORECASE)
_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_DONE = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"


class Effect(NamedTuple):
    at: float
    target: str
    body: bytes


class Target:
    def __init__(self, name, on_effect):
        self.name, self.honours_keys, self._on_effect = name, name == "honours_keys", on_effect
        self.repeats_absorbed, self._keys = 0, set()

    async def listen(self):
        server = await serve(self._called)
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
        return server

    def _called(self, key, body):
        if key in self._keys:
            self.repeats_absorbed += 1
        else:
            if self.honours_keys:
                self._keys.add(key)
            self._on_effect(Effect(time.time(), self.name, body))
        return b"{}"


async def serve(answer, port=0):
    """`answer` takes a call's idempotency key and its body, and returns the JSON to send back."""
    return await asyncio.get_running_loop().create_server(lambda: _Connection(answer), "127.0.0.1", port, backlog=4096)


class _Connection(asyncio.Protocol):
    def __init__(self, answer):
        self._answer, self._received = answer, b""

    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, data):
        self._received += data
        head, complete, body = self._received.partition(b"\r\n\r\n")
        if complete and len(body) >= int(_LENGTH.search(head)[1]):
            self._received = b""
            answer = self._answer(_KEY.search(head)[1], body)
            self._transport.write(_DONE % (len(answer), answer))
