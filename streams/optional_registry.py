"""Using the schema registry if one is configured. Its client is an optional package, so it is imported only then."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from signoff.config.settings import Config
from signoff.schemas.control_records import REGISTERED, Registered
from signoff.schemas.serde.confluent import Frames
from signoff.streams.control import Control

if TYPE_CHECKING:
    from signoff.streams.schema_registry import Registry


@asynccontextmanager
async def opened_registry(config: Config) -> AsyncIterator["Registry | None"]:
    if config.kafka.registry is None:
        yield None
        return
    from signoff.streams.schema_registry import open_registry

    async with open_registry(config, config.kafka.registry) as registry:
        yield registry


def frame_as_registered(config: Config, control: Control) -> None:
    """From now on, what this process writes names its schema as the gate has noted on `control`."""

    def follow() -> None:
        stored = control.snapshot.get(REGISTERED, Registered)
        if settings and stored and stored.url == settings.url:
            settings.frames = Frames(stored.names, in_header=stored.framing == "header")

    if settings := config.kafka.registry:
        control.listeners.add(follow)
        follow()
