"""The schema registry, through Confluent's client."""

import asyncio
import json
import logging
import uuid
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from signoff.config.kafka import RegistryAccess
from signoff.config.settings import Config
from signoff.schemas.control_records import REGISTERED, Registered
from signoff.schemas.errors import UserError
from signoff.schemas.serde import codec
from signoff.schemas.serde.confluent import BY_GUID, BY_ID, Framing, Writer
from signoff.schemas.topics import Topic
from signoff.streams.control import Control

try:
    from confluent_kafka.schema_registry import AsyncSchemaRegistryClient, Schema
    from confluent_kafka.schema_registry.error import SchemaRegistryError
except ModuleNotFoundError as missing:
    raise UserError(f"kafka.registry needs the package {missing.name}: pip install '.[registry]'") from None

log = logging.getLogger(__name__)

T = TypeVar("T")

_MAX_KNOWN = 1000
_NO_SUCH_SCHEMA = 40403
_WRITTEN: list[tuple[codec.Codec[Any], Topic, str]] = [
    (codec.ENVELOPE, Topic.AUDIT, "value"),
    (codec.ENVELOPE, Topic.PENDING, "value"),
    (codec.CONTEXT, Topic.PENDING, "signoff.Context"),  # a second kind of record needs a subject of its own
    (codec.CLEARANCE, Topic.APPROVED, "value"),
    (codec.OUTCOME, Topic.OUTCOMES, "value"),
    (codec.DEAD_LETTER, Topic.DEAD_LETTER, "value"),
]


class RegistryAway(UserError):
    """It says nothing about any record."""


class Registry:
    def __init__(self, config: Config, settings: RegistryAccess, client: AsyncSchemaRegistryClient) -> None:
        self._config, self._settings, self._client = config, settings, client
        self._known: dict[bytes, Writer] = {}

    def known(self, framing: Framing) -> Writer | None:
        return self._known.get(framing.name)

    async def look_up(self, framing: Framing) -> Writer:
        """Raises RegistryAway, unless the registry gives the schema or a refusal that is about this schema."""
        if writer := self.known(framing):
            return writer
        name = framing.schema
        try:
            asking = self._client.get_schema(name) if isinstance(name, int) else self._client.get_schema_by_guid(name)
            schema = await self._answer(asking)
        except SchemaRegistryError as error:
            if error.error_code != _NO_SUCH_SCHEMA:
                await self.check()  # a wrong address or password refuses everything
            return Writer(problem=f"the registry does not give schema {name} (HTTP {error.http_status_code})")
        if len(self._known) >= _MAX_KNOWN:
            del self._known[next(iter(self._known))]
        writer = self._known[framing.name] = Writer.of(schema.schema_type or "AVRO", schema.schema_str or "")
        return writer

    async def check(self) -> None:
        try:
            await self._answer(self._client.get_schema_types())
        except SchemaRegistryError as error:
            raise self._away(f"answers HTTP {error.http_status_code}") from None

    async def register(self, control: Control) -> None:
        """The names are kept on `control`, so the registry has to be up only the first time that they are needed."""
        url, framing, stored = self._settings.url, self._settings.framing, control.snapshot.get(REGISTERED, Registered)
        earlier = {}
        if stored and (stored.url, stored.framing) == (url, framing):
            earlier = stored.names
        try:
            names = earlier | await self._register()  # an earlier release may still be running
        except UserError as error:
            if any(kind.avro.header.hex() not in earlier for kind, _, _ in _WRITTEN):
                raise
            log.warning("going on with the schemas that were registered before: %s", error)
            return
        if names != earlier:
            await control.publish(REGISTERED, Registered, "signoff", url=url, framing=framing, names=names)

    async def _register(self) -> dict[str, str]:
        kafka, names, in_header = self._config.kafka, dict[str, str](), self._settings.framing == "header"
        for kind, topic, suffix in _WRITTEN:
            subject, schema = f"{kafka.topic_name(topic)}-{suffix}", Schema(json.dumps(kind.avro.for_registry))
            try:
                found = await self._answer(self._client.register_schema_full_response(subject, schema))
            except SchemaRegistryError as error:
                raise UserError(f"the registry refuses the schema of {subject}: {str(error)[:300]}") from None
            if in_header and not found.guid:
                raise UserError("the registry gives no GUIDs, so set kafka.registry.framing to prefix")
            name = BY_GUID + uuid.UUID(found.guid).bytes if in_header else BY_ID + (found.schema_id or 0).to_bytes(4)
            names[kind.avro.header.hex()] = name.hex()
        return names

    async def _answer(self, asking: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout(15):
                return await asking
        except SchemaRegistryError as error:
            if error.http_status_code not in (400, 403, 404, 409, 422):
                raise self._away(f"answers HTTP {error.http_status_code}") from None
            raise
        except Exception as error:  # from whichever HTTP library the client found, or a reply of another shape
            raise self._away(f"gives no answer that can be used ({type(error).__name__})") from None

    def _away(self, how: str) -> RegistryAway:
        return RegistryAway(f"the schema registry at {self._settings.url} {how}; start it, or correct kafka.registry")


@asynccontextmanager
async def open_registry(config: Config, settings: RegistryAccess) -> AsyncIterator[Registry]:
    tls, options = settings.tls, dict[str, object]({"url": settings.url, "timeout": 10, "max.retries": 0})
    tls.context(config.base, "kafka.registry.tls")  # names a mistake in the files
    for name, path in (("ca", tls.ca), ("certificate", tls.certificate), ("key", tls.key)):
        if path:
            options[f"ssl.{name}.location"] = str(config.base / path.expanduser())
    if tls.key_password:
        options["ssl.key.password"] = tls.key_password
    if settings.username:
        options["basic.auth.user.info"] = f"{settings.username}:{settings.password}"
    async with AsyncSchemaRegistryClient(options) as client:
        yield Registry(config, settings, client)
