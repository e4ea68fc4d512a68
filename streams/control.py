"""The `control` topic: the pinned partition count, the published policy, the halts and the reviewer's service."""

import asyncio
import logging
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import msgspec
from aiokafka import AIOKafkaConsumer
from aiokafka.errors import KafkaError, KafkaTimeoutError

from signoff.processors.policy import Policy, load_policy
from signoff.schemas.control import AnySetting, Halt, Layout, PolicyText, Registered, Reseal, ReviewerService, Scope
from signoff.schemas.errors import UserError
from signoff.schemas.signing import BadSignature, UnknownKey
from signoff.streams import topics
from signoff.streams.clock import now_ms
from signoff.streams.cluster import Cluster, Record, read_up_to
from signoff.streams.config import Topic
from signoff.streams.tasks import running

log = logging.getLogger(__name__)

S = TypeVar("S", Layout, PolicyText, Halt, Reseal, ReviewerService, Registered)

FRESH_FOR_SECONDS = 3
KAFKA_ANSWERS_WITHIN_SECONDS = 10
LAYOUT, POLICY, REVIEWER = "layout", "policy", "reviewer"
_HALT_KEY = re.compile(r"halt (all |(agent|type|connector) \S{1,200})")
_DECODER: msgspec.json.Decoder[AnySetting] = msgspec.json.Decoder(AnySetting)


def halt_key(scope: Scope) -> str:
    return f"halt {scope.kind} {scope.name}"


def archive_key(policy_version: str) -> str:
    return f"policy {policy_version}"


class Control:
    """The latest of each setting, kept current by `follow`."""

    def __init__(self, cluster: Cluster, consumer: AIOKafkaConsumer) -> None:
        self.settings: dict[str, AnySetting] = {}
        self.policy: Policy | None = None  # the published one
        self.halts: list[Halt] = []
        self.operations: list[tuple[str, AnySetting]] = []  # every change that was seen, for the audit log
        self.listeners: set[Callable[[], None]] = set()
        self._cluster, self._consumer, self._tp = cluster, consumer, cluster.tp(Topic.CONTROL, 0)
        self._read_at = 0.0
        self._unread: dict[str, BadSignature] = {}  # settings whose true record may have been erased

    @property
    def is_fresh(self) -> bool:
        """Whether a halt would have been seen by now."""
        return time.monotonic() - self._read_at < FRESH_FOR_SECONDS

    @property
    def reviewer(self) -> ReviewerService:
        if isinstance(setting := self.settings.get(REVIEWER), ReviewerService):
            return setting
        reason = "a record that signoff did not sign overwrote its setting" if REVIEWER in self._unread else ""
        return ReviewerService(version=0, at=0, by="signoff", in_service=not reason, reason=reason)

    async def refresh(self) -> None:
        """Wait until `follow` has read what is stored now. A version that is based on less could be ignored."""
        async with _in_time():
            end = (await self._cluster.ends([self._tp]))[self._tp]
            while await self._consumer.position(self._tp) < end:
                await asyncio.sleep(0.005)

    async def publish(self, key: str, kind: type[S], by: str, **fields: Any) -> S:
        """Returns once it is stored, or raises KafkaError."""
        earlier, now = self.settings.get(key), now_ms()
        setting = kind(version=max(now, earlier.version + 1 if earlier else 0), at=now, by=by, **fields)
        async with _in_time(), self._cluster.sending() as producer:
            await self._cluster.send(producer, Topic.CONTROL, 0, key.encode(), msgspec.json.encode(setting))
        self._accept(key, setting)
        return setting

    async def publish_policy(self, text: str, name: str, by: str, *, activate: bool = True) -> Policy:
        policy = load_policy(text, name)
        fields = {"policy_version": policy.version, "name": name, "text": text}
        if archive_key(policy.version) not in self.settings:
            await self.publish(archive_key(policy.version), PolicyText, by, **fields)
        if activate:
            await self.publish(POLICY, PolicyText, by, **fields)
        return policy

    async def catch_up(self) -> None:
        asked_at = time.monotonic()
        async for records in read_up_to(self._consumer, await self._cluster.ends([self._tp])):
            self._read(records)
        self._read_at = asked_at

    async def follow(self) -> None:
        while True:
            try:
                self._read((await self._consumer.getmany(timeout_ms=1000)).get(self._tp, []))
                await self.catch_up()
            except (KafkaError, TimeoutError) as error:
                log.warning("cannot read %s, so no call starts: %s", self._tp.topic, type(error).__name__)
                await asyncio.sleep(1)

    def check(self, *, pinning: bool) -> None:
        if isinstance(unknown := self._unread.get(LAYOUT), UnknownKey):
            raise UserError(f"{self._tp.topic}: {unknown}. Keep every earlier key in that list, newest first.")
        if LAYOUT not in self.settings and not pinning:
            raise UserError(f"{self._tp.topic} does not say how many partitions there are; run `signoff topics create`")

    def _read(self, records: list[Record]) -> None:
        latest = {record.key: record for record in records}
        for record in records:
            key = (record.key or b"").decode(errors="replace")
            try:
                self._cluster.verify(Topic.CONTROL, record)
            except BadSignature as error:
                if latest[record.key] is record or not isinstance(error, UnknownKey):  # a reseal wrote it again
                    log.warning("refused a record on %s at offset %d: %s", record.topic, record.offset, error)
                if key not in self.settings and (key in (LAYOUT, POLICY, REVIEWER) or _HALT_KEY.fullmatch(key)):
                    self._unread[key] = error
                    self._changed()
            else:
                self._accept(key, _DECODER.decode(record.value))

    def _accept(self, key: str, setting: AnySetting) -> None:
        if key in self.settings and setting.version <= self.settings[key].version:
            return
        self.settings[key] = setting
        self._unread.pop(key, None)
        if key == POLICY or not isinstance(setting, Layout | PolicyText):
            self.operations.append((key, setting))
        if isinstance(setting, Layout):
            self._cluster.partitions = setting.partitions
        elif isinstance(setting, Reseal):
            self._cluster.reseal = setting
        elif key == POLICY and isinstance(setting, PolicyText):
            try:
                self.policy = load_policy(setting.text, setting.name)
            except UserError as error:
                log.error("the published policy does not load in this release, so it is not used: %s", error)
        self._changed()

    def _changed(self) -> None:
        self.halts = [setting for setting in self.settings.values() if isinstance(setting, Halt)]
        self.halts += [self._doubt(key) for key in self._unread if key not in (LAYOUT, REVIEWER)]
        for listener in self.listeners:
            listener()

    def _doubt(self, key: str) -> Halt:
        """An unsigned record may have erased a halt or a policy: hold what it covered until it is set again."""
        kind, name = [*key.split(" ", 2), "", ""][1:3]
        scope = Scope(kind, name) if kind in ("agent", "type", "connector") else Scope()  # type: ignore[arg-type]
        reason = f"a record that signoff did not sign overwrote `{key[:80]}`; set it again"
        return Halt(version=0, at=0, by="signoff", scope=scope, active=True, reason=reason)


@asynccontextmanager
async def _in_time() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(KAFKA_ANSWERS_WITHIN_SECONDS):  # aiokafka would retry for ever
            yield
    except TimeoutError:
        raise KafkaTimeoutError from None


@asynccontextmanager
async def following_control(cluster: Cluster, *, pinning: bool = False) -> AsyncIterator[Control]:
    """With `pinning`, a deployment that has no partition count yet gets that of its audit topic."""
    counts = await topics.require_all(cluster)
    async with cluster.reader(await cluster.beginnings([cluster.tp(Topic.CONTROL, 0)])) as consumer:
        control = Control(cluster, consumer)
        await control.catch_up()
        control.check(pinning=pinning)
        if LAYOUT not in control.settings:
            await control.publish(LAYOUT, Layout, "signoff", partitions=counts[Topic.AUDIT])
        async with running(control.follow()):
            yield control
