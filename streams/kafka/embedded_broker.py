"""Apache Kafka as a child process: on loopback, with fsync on, and gone when its parent is."""

import asyncio
import base64
import fcntl
import logging
import os
import re
import shutil
import socket
import subprocess
import threading
import uuid
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TextIO

from signoff.schemas.errors import UserError

KAFKA_VERSION = "4.4.0"
_ARTIFACTS = f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}+org.slf4j:slf4j-simple:1.7.36"
_JAVA_OPTIONS = ["-Xmx768m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]
_LOG_OPTIONS = [
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=MM-dd HH:mm:ss.SSS",
]
_START_SECONDS = 90
_IS_ACTIVE = "Becoming the active controller"
_FETCHING = threading.Lock()  # the nodes of a cluster start together, and share one download


class PortTaken(UserError):
    def __init__(self, port: int) -> None:
        super().__init__(f"port {port} is taken, so the broker cannot listen there; free it, or choose another")


def free_port(wanted: int = 0) -> int | None:
    try:
        with socket.create_server(("127.0.0.1", wanted)) as listener:
            return int(listener.getsockname()[1])
    except OSError:
        return None


def _java() -> str:
    java = shutil.which("java", path=f"{os.environ['JAVA_HOME']}/bin" if os.environ.get("JAVA_HOME") else None)
    java = java or shutil.which("java")
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
    version = re.search(r'version "(\d+)', banner)
    if not java or not version or int(version[1]) < 17:
        how = "`apt install default-jre-headless` or `brew install openjdk`"
        raise UserError(
            f"the embedded broker needs Java 17 or later: {how}. Or set kafka.bootstrap to use your own Kafka."
        )
    return java


def _classpath() -> str:
    with _FETCHING:
        return _resolved()


@cache
def _resolved() -> str:
    """Fetches Kafka the first time."""
    import jgo
    from jgo.maven import PythonResolver
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress, SpinnerColumn, TextColumn

    logging.getLogger("jgo").setLevel(logging.ERROR)
    console = Console(stderr=True)
    progress = Progress(SpinnerColumn(), TextColumn("{task.description}"), DownloadColumn(), console=console)

    @contextmanager
    def download(name: str, _size: int) -> Iterator[Callable[[int], None]]:
        if not progress.tasks:
            console.print(f"Fetching Apache Kafka {KAFKA_VERSION} from Maven Central, once (about 110 MB)")
            progress.start()
            progress.add_task("", total=None)
        task = progress.task_ids[0]
        progress.update(task, description=name)
        yield lambda size: progress.advance(task, size)

    try:
        return os.pathsep.join(
            map(str, jgo.build(_ARTIFACTS, resolver=PythonResolver(progress_callback=download)).all_jars)
        )
    except Exception as error:
        raise UserError(f"cannot fetch Apache Kafka from Maven Central: {str(error).splitlines()[0][:200]}") from None
    finally:
        if progress.tasks:
            progress.stop()


def last_port(directory: Path) -> int | None:
    path = directory / "port"
    return int(path.read_text() or 0) or None if path.exists() else None


def running_port(directory: Path) -> int | None:
    """The port of the broker that is running in this folder, if any. An old port may now be another program's."""
    with suppress(FileNotFoundError), (directory / "port").open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return last_port(directory)
    return None


async def _lock(directory: Path, port: int) -> TextIO:
    """Kafka's own lock comes too late: a second broker damages the first one's files before it finds it."""
    directory.mkdir(parents=True, exist_ok=True)
    file = (directory / "port").open("a")
    for _ in range(30):  # one whose parent was just killed needs a moment to go
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            file.truncate(0)
            print(port, file=file, flush=True)
            return file
        await asyncio.sleep(0.1)
    file.close()
    raise UserError(f"a broker is already running in {directory}; stop that `signoff dev` or `signoff broker` first")


async def watch(broker: asyncio.subprocess.Process, directory: Path) -> None:
    await broker.wait()
    raise UserError(f"the embedded broker stopped; see {directory / 'broker.log'}")


def single_node(port: int) -> dict[str, object]:
    controller = free_port()
    return {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.voters": f"1@127.0.0.1:{controller}",
        "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}",
        "controller.listener.names": "CONTROLLER",
        "log.flush.interval.messages": 1,  # with no replica, only the disk survives a power cut
        "log.cleaner.dedupe.buffer.size": 16 * 1024 * 1024,
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        "transaction.state.log.num.partitions": 1,
        "group.initial.rebalance.delay.ms": 0,
        "group.coordinator.append.linger.ms": 0,
        "auto.create.topics.enable": "false",
    }


@asynccontextmanager
async def embedded_broker(
    directory: Path, port: int, settings: Mapping[str, object] | None = None, cluster_id: str | None = None
) -> AsyncIterator[asyncio.subprocess.Process]:
    if not free_port(port):
        raise PortTaken(port)
    java = [_java(), *_JAVA_OPTIONS, *_LOG_OPTIONS, "-cp", await asyncio.to_thread(_classpath)]
    directory = directory.resolve()
    lines = {**single_node(port), "log.dirs": "log", **(settings or {})}
    async with AsyncExitStack() as stack:
        with await _lock(directory, port) as lock:
            node = _Node(java, directory, lock)
            if not (directory / "log" / "meta.properties").exists():
                cluster_id = cluster_id or base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
                tool = ("kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}", "-c")
                async with node.running(lines, *tool) as formatting:
                    if await formatting.wait():
                        raise UserError(f"the embedded broker did not start; see {directory / 'broker.log'}")
            elif not (directory / "log" / ".kafka_cleanshutdown").exists() and _is_only_controller(lines):
                async with node.running(_controller_alone(lines), "kafka.Kafka") as controller:
                    await node.until(controller, _has_fenced_the_broker)
            broker = await stack.enter_async_context(node.running(lines, "kafka.Kafka"))
        await node.until(broker, _has_started)
        yield broker


def _is_only_controller(lines: Mapping[str, object]) -> bool:
    return "controller" in str(lines["process.roles"]) and "," not in str(lines["controller.quorum.voters"])


def _controller_alone(lines: Mapping[str, object]) -> dict[str, object]:
    """After a crash, the controller runs first until it has noticed that the old broker is gone.

    Otherwise the new broker takes up the old one's unfinished commits, loses its partitions a moment later, and skips
    their markers (KAFKA-20734). That leaves those transactions hanging.
    """
    [listener] = (each for each in str(lines["listeners"]).split(",") if each.startswith("CONTROLLER:"))
    return {name: value for name, value in lines.items() if name != "advertised.listeners"} | {
        "process.roles": "controller",
        "listeners": listener,
        "broker.session.timeout.ms": 200,
        "broker.heartbeat.interval.ms": 100,
    }


def _has_started(log: str) -> bool:
    return "Kafka Server started" in log


def _has_fenced_the_broker(log: str) -> bool:
    """The controller logs each change of the broker's registration, those that it reads back at its start too."""
    changes = re.findall(r"Replay\w+ .*Broker\w*Record.*\bfenced=(true|false|-?1)\b", log)
    return _has_started(log) and _IS_ACTIVE in log and changes[-1:] not in (["false"], ["-1"])


class _Node:
    def __init__(self, java: list[str], directory: Path, lock: TextIO) -> None:
        self._java, self._directory, self._lock = java, directory, lock
        self._log_file = directory / "broker.log"

    @asynccontextmanager
    async def running(self, lines: Mapping[str, object], *program: str) -> AsyncIterator[asyncio.subprocess.Process]:
        properties = self._directory / "server.properties"
        properties.write_text("".join(f"{name}={value}\n" for name, value in lines.items()))
        with self._log_file.open("wb") as log:
            process = await asyncio.create_subprocess_exec(
                *self._java,
                *program,
                properties,
                cwd=self._directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # so that Ctrl-C reaches us first and the lanes can finish
                pass_fds=[self._lock.fileno()],  # so that the lock lasts exactly as long as the broker
            )
        # The pipe closes however we die, even by kill -9.
        watchdog = subprocess.Popen(
            ["sh", "-c", f"read _; kill -9 {process.pid}"], stdin=subprocess.PIPE, start_new_session=True
        )
        ended = asyncio.ensure_future(process.wait())
        ended.add_done_callback(lambda _: watchdog.kill())  # before the id can be given to another process
        try:
            yield process
        finally:
            for stop in (process.terminate, process.kill):
                with suppress(ProcessLookupError):
                    stop()
                await asyncio.wait([ended], timeout=10)
            watchdog.communicate()

    async def until(self, process: asyncio.subprocess.Process, is_in_log: Callable[[str], bool]) -> None:
        for _ in range(_START_SECONDS * 10):
            text = await asyncio.to_thread(self._log_file.read_text, errors="replace")
            if is_in_log(text):
                return
            if taken := re.search(r":(\d+): Address already in use", text):
                raise PortTaken(int(taken[1]))
            if process.returncode is not None:
                break
            await asyncio.sleep(0.1)
        raise UserError(f"the embedded broker did not start; see {self._log_file}")
