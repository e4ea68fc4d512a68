"""The outside world: two HTTP servers that write down every effect. Bare sockets leave the CPU to the workers."""

import asyncio
import re
import time
from typing import NamedTuple

_KEY = re.compile(rb"\r\nidempotency-key: *([^\r]+)", re.IGNORECASE)
_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_DONE = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"


class Effect(NamedTuple):
    at: float
    target: str
    body: bytes


class Target:
    def __init__(self, name, on_effect):
        self.name, self.honours_keys, self._on_effect = name, name == "honours_keys", on_effect
        self.repeats_absorbed, self._keys = 0, set()

    async def listen(self):
        server = await asyncio.get_running_loop().create_server(lambda: _Connection(self), "127.0.0.1", backlog=4096)
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
        return server

    def called(self, key, body):
        if key in self._keys:
            self.repeats_absorbed += 1
            return
        if self.honours_keys:
            self._keys.add(key)
        self._on_effect(Effect(time.time(), self.name, body))


class _Connection(asyncio.Protocol):
    def __init__(self, target):
        self._target, self._received = target, b""

    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, data):
        self._received += data
        head, complete, body = self._received.partition(b"\r\n\r\n")
        if complete and len(body) >= int(_LENGTH.search(head)[1]):
            self._received = b""
            self._target.called(_KEY.search(head)[1], body)
            self._transport.write(_DONE)
