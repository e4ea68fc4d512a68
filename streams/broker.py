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
from contextlib import asynccontextmanager, contextmanager, suppress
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
    """Of the broker that has this folder now. Once that one has gone, the port may be anybody's."""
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
    lock = await _lock(directory, port)
    properties, log_file = directory / "server.properties", directory / "broker.log"
    lines = {**single_node(port), "log.dirs": "log", **(settings or {})}
    properties.write_text("".join(f"{name}={value}\n" for name, value in lines.items()))

    with lock, log_file.open("wb") as log:

        async def start(*arguments: str | Path) -> asyncio.subprocess.Process:
            # In a session of its own, so that Ctrl-C reaches us first and the lanes can finish.
            return await asyncio.create_subprocess_exec(
                *java,
                *arguments,
                cwd=directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                pass_fds=[lock.fileno()],  # so that the lock lasts exactly as long as the broker
            )

        if not (directory / "log" / "meta.properties").exists():
            cluster_id = cluster_id or base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
            await (
                await start("kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}", "-c", properties)
            ).wait()
        broker = await start("kafka.Kafka", properties)

    # The pipe closes however we die, even by kill -9.
    watchdog = subprocess.Popen(
        ["sh", "-c", f"read _; kill -9 {broker.pid}"], stdin=subprocess.PIPE, start_new_session=True
    )
    ended = asyncio.ensure_future(broker.wait())
    ended.add_done_callback(lambda _: watchdog.kill())  # before the id can be given to another process
    try:
        await _until_started(broker, log_file)
        yield broker
    finally:
        for stop in (broker.terminate, broker.kill):
            with suppress(ProcessLookupError):
                stop()
            await asyncio.wait([ended], timeout=10)
        watchdog.communicate()


async def _until_started(broker: asyncio.subprocess.Process, log_file: Path) -> None:
    for _ in range(_START_SECONDS * 10):
        text = await asyncio.to_thread(log_file.read_text, errors="replace")
        if "Kafka Server started" in text:
            return
        if taken := re.search(r":(\d+): Address already in use", text):
            raise PortTaken(int(taken[1]))
        if broker.returncode is not None:
            break
        await asyncio.sleep(0.1)
    raise UserError(f"the embedded broker did not start; see {log_file}")
