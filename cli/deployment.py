"""From a configuration file to a connected cluster."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Collection, Coroutine
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

import uvloop
from aiokafka.errors import KafkaError

from signoff.cli.files import read_text
from signoff.cli.logs import set_up_logging
from signoff.config.settings import Config, parse_config
from signoff.schemas.errors import UserError
from signoff.schemas.signing import new_key
from signoff.streams.kafka.cluster import Cluster, connect
from signoff.streams.kafka.embedded_broker import running_port

KEY_FILE, BROKER_FOLDER = "signing-key", "kafka"

T = TypeVar("T")


def load_config(path: Path, users: Collection[str] = ("operator",)) -> Config:
    """Only the `${NAME}`s of these users must be set. By default it is for a command that connects to Kafka."""
    if not path.exists():
        raise UserError(f"{path} does not exist; `signoff init` writes one, and --config names another")
    return parse_config(read_text(path), path, users)


def make_data_dir(config: Config) -> None:
    config.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    (config.data_dir / ".gitignore").write_text("*\n")


def write_private(path: Path, text: str) -> None:
    with open(path, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)


def ensure_signing_key(config: Config, *, make: bool = False) -> None:
    """Without one in the configuration, the key is the one that `signoff dev` keeps in data_dir."""
    if not config.signing_key:
        path = config.data_dir / KEY_FILE
        if make and not path.exists():
            write_private(path, new_key())
        if not path.exists():
            raise UserError(
                "the configuration has no signing_key; `signoff keys new` prints one for every role to share"
            )
        config.signing_key = [path.read_text().strip()]


def ensure_bootstrap(config: Config) -> None:
    """Without one in the configuration, it is the broker that `signoff dev` is running."""
    if not config.kafka.bootstrap:
        if not (port := running_port(config.data_dir / BROKER_FOLDER)):
            raise UserError(
                "the configuration has no kafka.bootstrap; set it, or start `signoff dev` for the embedded broker"
            )
        config.kafka.bootstrap = [f"127.0.0.1:{port}"]


@asynccontextmanager
async def connected(config: Config) -> AsyncIterator[Cluster]:
    ensure_bootstrap(config)
    ensure_signing_key(config)
    async with connect(config) as cluster:
        yield cluster


def run(work: Coroutine[Any, Any, T], *, until_stopped: bool = False) -> T | None:
    """A first SIGINT or SIGTERM cancels the work, so that it can finish its calls; a second ends the process."""
    try:
        set_up_logging()
    except UserError:
        work.close()
        raise

    async def main() -> T:
        loop, task = asyncio.get_running_loop(), asyncio.ensure_future(work)

        def stop() -> None:
            task.cancel()
            for number in (signal.SIGINT, signal.SIGTERM):
                loop.add_signal_handler(number, os._exit, 128 + number)

        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, stop)
        return await task

    try:
        return uvloop.run(main())
    except asyncio.CancelledError:
        if until_stopped:
            return None
        raise SystemExit(130) from None
    except KafkaError as error:
        raise UserError(f"Kafka refused or did not answer: {error}") from None
