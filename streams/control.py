"""Following and writing the `control` topic: the partition count, the policy, the halts and the other settings."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import msgspec
from aiokafka.errors import KafkaError, OffsetOutOfRangeError, UnknownTopicOrPartitionError

from signoff.processors.directory import Accounts, Directory
from signoff.processors.gate.operator_log import Operation, is_operation
from signoff.processors.snapshot import Snapshot, is_guarded
from signoff.schemas.accounts import is_account_key
from signoff.schemas.control_records import (
    LAYOUT,
    LEAVING,
    TOPIC_IDS,
    Account,
    AnySetting,
    Layout,
    Leaving,
    NewerSetting,
    decode_setting,
)
from signoff.schemas.errors import UserError
from signoff.schemas.signing import BadSignature, UnknownKey
from signoff.schemas.topics import Topic
from signoff.streams.background import running
from signoff.streams.checkpoints import CONTROL, Checkpoint, Checkpoints
from signoff.streams.clock import now_ms, wait_at_most
from signoff.streams.kafka import kafka_requests, topics
from signoff.streams.kafka.cluster import Cluster, Record, deadline, read_up_to
from signoff.streams.kafka.follower import Follower

log = logging.getLogger(__name__)

S = TypeVar("S", bound=AnySetting)

FRESH_FOR_SECONDS = 3
KAFKA_ANSWERS_WITHIN_SECONDS = 10
_START_WITHIN_SECONDS = 60
_CHECK_TOPICS_EVERY_SECONDS = 5


class Control:
    """`snapshot` is replaced by `follow`. Each setting's version is witnessed on `checkpoints`."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.checkpoints, self.snapshot = cluster, Checkpoints(cluster), Snapshot()
        self.operations: list[Operation] = []  # every one that was seen, for the audit log
        self._operated: set[tuple[str, int]] = set()
        self.listeners: set[Callable[[], None]] = set()
        self.unknown_key: UnknownKey | None = None  # set if the layout is signed with a key that we lack
        self._settings: dict[str, AnySetting] = {}
        self._accounts: dict[str, Account] = {}  # apart, so that a snapshot need not copy or compare them
        self._indexed, self._unindexed = Accounts(), list[Account]()
        self._doubted: set[str] = set()  # keys whose witness may be newer than their setting
        self._swapping: dict[bytes, bool] = {}  # for each value that `swap` has sent, whether it was accepted
        self._now = 0  # never goes back, so that nothing that has expired returns
        self._values: dict[str, bytes] = {}  # as they were written, with whatever optional parts we skipped
        self._overwritten: set[str] = set()  # keys whose last record is not their latest setting
        self._declared: dict[str, tuple[type[AnySetting], dict[str, Any]]] = {}
        self._read_at, self._wanted, self._was_read = 0.0, asyncio.Event(), asyncio.Event()

    @property
    def seconds_behind(self) -> float:
        return time.monotonic() - self._read_at

    @property
    def is_fresh(self) -> bool:
        """Whether a halt would have been seen by now."""
        return self.seconds_behind < FRESH_FOR_SECONDS

    async def refresh(self, seconds: float | None = None) -> Snapshot:
        """A snapshot of all that is stored now. Raises KafkaError if that cannot be read."""
        asked_at = time.monotonic()
        async with _in_time(seconds):
            while self._read_at < asked_at:
                self._wanted.set()
                await self._was_read.wait()
        return self.snapshot

    async def store(self, key: str, setting: AnySetting) -> None:
        """As `publish`, for a setting that has its version. Storing it again changes nothing."""
        await self._send({key: (value := msgspec.json.encode(setting))})
        self._accept(key, setting, value)
        self._take_snapshot()
        with suppress(KafkaError, TimeoutError):  # every role that reads the setting witnesses it too
            await self.checkpoints.write()

    async def publish(self, key: str, kind: type[S], by: str, **fields: Any) -> S:
        """Returns once it is stored, or raises KafkaError. Call `refresh` first, or a higher version may hide it."""
        known = (self._settings.get(key), self.checkpoints.of(CONTROL).get(key))
        now = now_ms()
        version = max(now, *(each.version + 1 if each else 0 for each in known))
        setting: Any = kind(version=version, at=now, by=by, **fields)
        await self.store(key, setting)
        return setting  # type: ignore[no-any-return]

    async def swap(self, *settings: Account | Leaving) -> bool:
        """Compare and set: of two records with one key and version, the first on the topic counts.

        So give each the version after the one that it replaces. False if another writer came first with any of them.
        """
        values = {each.key if isinstance(each, Account) else LEAVING: msgspec.json.encode(each) for each in settings}
        if not self._swapping.keys().isdisjoint(values.values()):  # the same change, in the same millisecond
            return False
        self._swapping |= dict.fromkeys(values.values(), False)
        try:
            await self._send(values)
            await self.refresh()
            return all(self._swapping[value] for value in values.values())
        finally:
            for value in values.values():
                del self._swapping[value]

    async def declare(self, key: str, kind: type[AnySetting], **fields: Any) -> None:
        """Publish a part of this process's configuration, unless it is in force, and again if it is ever lost."""
        self._declared[key], current = (kind, fields), self._settings.get(key)
        if key in self.snapshot.missing or any(getattr(current, name, None) != fields[name] for name in fields):
            await self.publish(key, kind, "signoff", **fields)

    async def sign_again(self) -> None:
        """Write every setting and checkpoint again, under the newest key."""
        await self._send(self._values)
        self.checkpoints.owe_all()
        await self.checkpoints.write()

    async def keep_repairing(self) -> None:
        """Write a setting again that an old or forged record overwrote, before compaction removes the true one."""
        while True:
            await asyncio.sleep(1)
            if self.is_fresh and not self.snapshot.loss:
                for key in self._declared.keys() & self.snapshot.missing.keys():
                    await self.declare(key, self._declared[key][0], **self._declared[key][1])
                if keys := (self._values.keys() & self._overwritten) - self.snapshot.missing.keys():
                    await self._send({key: self._values[key] for key in keys})

    async def follow(self) -> None:
        settings, checkpoints = Follower(self.cluster, Topic.CONTROL), Follower(self.cluster, Topic.CHECKPOINTS)
        while True:
            try:
                async with settings.opened(), checkpoints.opened():
                    await self._catch_up(settings, checkpoints, is_first=True)
                    async with running(settings.keep_reading(self._read_new)):
                        while True:
                            await wait_at_most(self._wanted, 1 - self.seconds_behind)
                            await self._catch_up(settings, checkpoints, is_first=False)
            except (KafkaError, TimeoutError) as error:
                log.warning(
                    "cannot read %s, so no call starts: %s", self.cluster.name(Topic.CONTROL), type(error).__name__
                )
                await asyncio.sleep(0.5)

    async def keep_checking_topics(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_TOPICS_EVERY_SECONDS)
            with suppress(KafkaError, TimeoutError):
                await self.check_topics()

    async def check_topics(self) -> None:
        """Show in the snapshot each pinned topic that was deleted, or deleted and made again."""
        pinned, intact = self.snapshot.topic_ids, set()
        ids = {self.cluster.name(topic): pinned[topic] for topic in Topic if topic in pinned}
        for found in await kafka_requests.metadata(self.cluster.admin, list(ids)):
            with suppress(UnknownTopicOrPartitionError):
                if found.id == ids[found.name]:
                    intact.add(found.name)
        if pinned == self.snapshot.topic_ids:  # or else an operator has recovered meanwhile
            self._show(replace(self.snapshot, lost_topics=tuple(name for name in ids if name not in intact)))

    def _read_new(self, records: list[Record]) -> None:
        self._read(records)
        self._take_snapshot()

    async def _catch_up(self, settings: Follower, checkpoints: Follower, *, is_first: bool) -> None:
        """Witnesses are read first. Each is written after its setting, so a setting that is then missing is lost."""
        asked_at = time.monotonic()
        async with _in_time(_START_WITHIN_SECONDS if is_first else None):
            ends = await self._end_of(checkpoints)
            witnessed = [record async for records in read_up_to(checkpoints.consumer, ends) for record in records]
            ends = await self._end_of(settings)
            if is_first:
                stored = [record async for records in read_up_to(settings.consumer, ends) for record in records]
                self._settings, self._values, self._overwritten = {}, {}, set()
                self._accounts, self._indexed, self._unindexed = {}, Accounts(), []
                self._doubted = set(self.checkpoints.of(CONTROL))
                self._read(stored)
            await settings.wait_for(ends, poll_seconds=0.002)
        if is_first:
            self.checkpoints.owners.clear()
        self._doubted |= self.checkpoints.read(witnessed)
        self._take_snapshot()
        self._read_at, was_read, self._was_read = asked_at, self._was_read, asyncio.Event()
        was_read.set()

    async def _end_of(self, follower: Follower) -> dict[Any, int]:
        position = await follower.consumer.position(tp := follower.partitions[0])
        if (ends := await follower.ends())[tp] < position:
            self.checkpoints.owe_all()
            raise OffsetOutOfRangeError(f"{tp.topic} was cut back")
        return ends

    async def _send(self, values: dict[str, bytes]) -> None:
        async with _in_time(), self.cluster.sending() as producer:
            send = partial(self.cluster.send, producer, Topic.CONTROL, 0)
            await asyncio.gather(*(send(key.encode(), value) for key, value in values.items()))

    def _read(self, records: list[Record]) -> None:
        latest = {record.key: record for record in records}
        for record in records:
            key = (record.key or b"").decode(errors="replace")
            try:
                self.cluster.verify(Topic.CONTROL, record)
                if setting := decode_setting(record.value):
                    self._accept(key, setting, record.value)
            except BadSignature as error:
                if latest[record.key] is record or not isinstance(error, UnknownKey):  # a reseal wrote it again
                    log.warning("refused a record on %s at offset %d: %s", record.topic, record.offset, error)
                if key == LAYOUT and isinstance(error, UnknownKey):
                    self.unknown_key = error
                if key in self._settings or is_guarded(key):
                    self._overwritten.add(key)
            except NewerSetting as error:
                raise UserError(
                    f"{record.topic}, offset {record.offset}: a newer release of signoff wrote `{key[:80]}`, and"
                    f" {error}. It may stop something that this release would let run, so upgrade this process."
                ) from None

    def _accept(self, key: str, setting: AnySetting, value: bytes) -> None:
        held = self._held(key)
        lost_a_swap = isinstance(held, Account | Leaving) and setting.version == held.version and setting != held
        if held and (setting.version < held.version or lost_a_swap):
            self._overwritten.add(key)
            return
        self._overwritten.discard(key)
        if held is None or setting.version > held.version:
            self._values[key] = value
            if isinstance(setting, Account):
                self._accounts[key] = setting
                self._unindexed.append(setting)
            else:
                self._settings[key] = setting
            if value in self._swapping:
                self._swapping[value] = True
            if is_guarded(key):
                self.checkpoints.note(CONTROL, key, Checkpoint(version=setting.version))
            if is_operation(key, setting) and (key, setting.version) not in self._operated:
                self._operated.add((key, setting.version))
                self.operations.append(Operation(key, setting))

    def _held(self, key: str) -> AnySetting | None:
        return self._settings.get(key) or self._accounts.get(key)

    def _take_snapshot(self) -> None:
        settings, earlier = self._settings, self.snapshot
        missing, witnesses = {key: 0 for key in self._overwritten if not self._held(key)}, self.checkpoints.of(CONTROL)
        for key in self._doubted:
            if is_guarded(key) and (not (held := self._held(key)) or held.version < witnesses[key].version):
                missing[key] = witnesses[key].version
        self._doubted.intersection_update(missing)
        if self._unindexed:
            self._indexed, self._unindexed = self._indexed.updated(self._unindexed), []
        self._now = max(self._now, now_ms())
        expired, lost_accounts = self._indexed.expired_by(self._now), frozenset(filter(is_account_key, missing))
        lost = earlier.lost_topics if settings.get(TOPIC_IDS) == earlier.settings.get(TOPIC_IDS) else ()
        self._show(Snapshot(dict(settings), missing, lost, Directory(self._indexed, expired, lost_accounts)))

    def _show(self, snapshot: Snapshot) -> None:
        if snapshot != self.snapshot:
            known = {halt.reason for halt in self.snapshot.halts}
            self.snapshot = snapshot
            for halt in snapshot.halts:
                if not halt.version and halt.reason not in known:
                    log.error("%s is halted: %s", halt.scope, halt.reason)
            for listener in list(self.listeners):
                listener()


def _in_time(seconds: float | None = None) -> AbstractAsyncContextManager[None]:
    return deadline("reading or writing the settings", seconds or KAFKA_ANSWERS_WITHIN_SECONDS)


@asynccontextmanager
async def following_control(cluster: Cluster, *, setting_up: bool = False) -> AsyncIterator[Control]:
    """Unless it is `setting_up`, this refuses a deployment that `topics create` has not finished."""
    counts, control = await topics.require_all(cluster), Control(cluster)
    async with running(control.follow(), control.keep_checking_topics()):
        await control.refresh(_START_WITHIN_SECONDS)
        await control.check_topics()
        snapshot, name = control.snapshot, cluster.name(Topic.CONTROL)
        if LAYOUT not in snapshot.settings and control.unknown_key:
            raise UserError(f"{name}: {control.unknown_key}. Keep every earlier key in that list, newest first.")
        if not (setting_up or snapshot.loss or snapshot.topic_ids):
            raise UserError(f"{name} does not say which topics and partitions there are; run `signoff topics create`")
        layout = snapshot.get(LAYOUT, Layout)
        cluster.partitions = layout.partitions if layout else counts[Topic.AUDIT]
        yield control
