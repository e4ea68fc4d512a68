"""A gate, an executor or both in one process, with its own disk, and a supervisor that starts it again."""

import asyncio
import json
import shutil
import signal
import sys

from chaos.faults import COMBINED, EXECUTOR, GATE
from support import ROOT
from support.processes import Process, a_port


class Worker:
    def __init__(self, deployment, role, number, without):
        self.name, self._without = f"{role}-{number}", without
        self._roles = (GATE, EXECUTOR) if role == COMBINED else (role,)
        self._directory, self._starts = deployment.directory / self.name, 0
        self._directory.mkdir()
        own = {"data_dir": "disk", "policy": str(deployment.config.policy)}
        (self._directory / "signoff.yaml").write_text(json.dumps(deployment.settings | own))
        self.crashes, self._supervised, self._process = 0, False, None

    def start(self):
        self._starts, self._port, self._supervised = self._starts + 1, a_port(), True
        self._process = Process(
            *("run", *self._roles, "--metrics-listen", f"127.0.0.1:{self._port}"),
            log=self._directory / f"{self._starts:03}.log",
            command=(sys.executable, "-m", "chaos.mutants", self._without or "nothing"),
            env={"PYTHONPATH": str(ROOT / "tests")},
        )

    async def supervise(self):
        while True:
            await asyncio.sleep(0.5)
            if self._supervised and self._process.popen.poll() is not None:
                print(f"{self.name} ended by itself, with status {self._process.popen.returncode}", file=sys.stderr)
                self.crashes += 1
                self.start()

    async def is_ready(self):
        try:
            async with asyncio.timeout(2):
                reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
                writer.write(b"GET /readyz HTTP/1.0\r\n\r\n")
                answer = await reader.readline()
                writer.close()
        except OSError:
            return False
        return b" 200 " in answer

    def hangs_finished(self):
        return sum(log.read_text().count("hanging on") for log in self._directory.glob("*.log"))

    def end(self):
        if self._process:
            self._process.kill()

    def kill(self):
        self.end()
        self.start()

    def empty_disk(self):
        self.end()
        shutil.rmtree(self._directory / "disk", ignore_errors=True)
        self.start()

    def freeze(self):
        self._process.popen.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.popen.send_signal(signal.SIGCONT)

    async def stop(self):
        self._supervised = False
        await asyncio.to_thread(self._process.stop)

    async def restart(self):
        await self.stop()
        self.start()
