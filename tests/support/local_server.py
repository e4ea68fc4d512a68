"""An aiohttp application on loopback, in a thread, that can be stopped and started on the same port."""

import asyncio
import threading

from aiohttp import web

from support.processes import a_port


class LocalServer:
    def __init__(self):
        self.port, self._loop = a_port(), asyncio.new_event_loop()
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def application(self):
        raise NotImplementedError

    def start(self):
        async def listen():
            self._runner = web.AppRunner(self.application(), access_log=None, shutdown_timeout=0.1)
            await self._runner.setup()
            await web.TCPSite(self._runner, "127.0.0.1", self.port).start()

        asyncio.run_coroutine_threadsafe(listen(), self._loop).result()
        return self

    def stop(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()
