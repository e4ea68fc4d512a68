"""How a producer becomes the only one that can commit for its partitions. The order of the steps is the proof.

Each producer has a transactional id of its own, and names it on `checkpoints` before it writes. Of any two, the later
one there reads the earlier and has the broker fence it. That holds whatever becomes of the consumer groups.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable
from contextlib import suppress

import msgspec
from aiokafka.errors import KafkaError, LeaderNotAvailableError
from msgspec.structs import replace

from signoff.schemas.topics import Topic
from signoff.streams import patches
from signoff.streams.checkpoints import Owner
from signoff.streams.control import Control
from signoff.streams.kafka import acl_check
from signoff.streams.kafka.acls import NEEDS, written_by
from signoff.streams.kafka.hanging_transactions import HangingTransactions, inputs_of, leaderless, patiently
from signoff.streams.runtime.transactions import Transactions

Place = tuple[str, int]  # a role and a partition

_LOOK_AGAIN_SECONDS = 2


class Takeover:
    def __init__(self, control: Control, transactions: Transactions, places: Collection[Place]) -> None:
        self._control, self._cluster, self._transactions, self._places = control, control.cluster, transactions, places
        self.leaderless: set[int] = set()  # after an error: our partitions that caused it
        self._unsettled: dict[HangingTransactions, list[Owner]] = {}

    async def run(self, confirm: Callable[[], Awaitable[None]]) -> dict[Place, list[str]]:
        """Returns the earlier ids of each place. `confirm` raises if the groups have given a place to another.

        The producer must have started. If it started after it was named, that would undo a successor's fence.
        """
        await self._check_leaders()
        await patiently(self._cluster, confirm)
        await self._fence_released_lanes()
        await self.register()
        earlier = await self.read_earlier()
        await patiently(self._cluster, confirm)  # so that a stale worker does not fence its successor
        await self.fence(earlier)
        return {place: [each.transactional_id for each in earlier if each.place == place] for place in self._places}

    async def register(self) -> None:
        own, epoch = self._transactions.id, patches.epoch_of(self._transactions.producer)
        await self._write(named=[Owner(role, partition, own, epoch) for role, partition in self._places])

    async def read_earlier(self) -> list[Owner]:
        """Oldest first."""
        await self._control.refresh()
        owners = self._control.checkpoints.owners.values()
        return [
            each for each in owners if each.place in self._places and each.transactional_id != self._transactions.id
        ]

    async def fence(self, earlier: list[Owner]) -> None:
        """Only the oldest id that is not fenced can have written last, since an owner first fences those before it."""
        by_id: dict[str, list[Owner]] = {}
        oldest = {owner.place: owner for owner in reversed(earlier) if not owner.is_fenced}
        for owner in earlier:
            by_id.setdefault(owner.transactional_id, []).append(owner)
        topics = await self._topics_to_look_at() if earlier else ()
        for name, owners in by_id.items():
            lanes = [(lane, o.partition) for o in owners if oldest.get(o.place) is o for lane in NEEDS[o.role].lanes]
            inputs = inputs_of(self._cluster, lanes)
            self._unsettled[HangingTransactions(self._cluster, name, topics, inputs, owners[0].epoch)] = owners
        await _all(hangs.fence() for hangs in self._unsettled)
        await self._remove_settled()
        await self._write(named=[replace(o, is_fenced=True) for owners in self._unsettled.values() for o in owners])

    async def settle(self) -> None:
        """An earlier owner stays named while a partition has no leader, since its transaction may hang there."""
        for hangs in self._unsettled:
            hangs.inputs = {}  # their offsets are ours now
        while self._unsettled:
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)
            with suppress(KafkaError):
                await _all(hangs.fence() for hangs in self._unsettled)
                await self._remove_settled()

    async def _remove_settled(self) -> None:
        settled = [hangs for hangs in self._unsettled if not hangs.leaderless]
        await self._write(removed=[owner for hangs in settled for owner in self._unsettled[hangs]])
        for hangs in settled:
            del self._unsettled[hangs]

    async def _check_leaders(self) -> None:
        cluster = self._cluster
        await cluster.client.force_metadata_update()
        used = {cluster.tp(topic, partition) for role, partition in self._places for topic in NEEDS[role].reads}
        if missing := sorted(leaderless(cluster, Topic) & used):
            self.leaderless = {tp.partition for tp in missing}
            raise LeaderNotAvailableError(f"{missing[0].topic}, partition {missing[0].partition}")

    async def _fence_released_lanes(self) -> None:
        """Release 0.1.0 had an id for each lane, and named none. So a place that has a name is past this step."""
        cluster, named = self._cluster, {owner.place for owner in self._control.checkpoints.owners.values()}
        released = [
            HangingTransactions(
                cluster,
                f"{cluster.kafka.prefix}.{lane}-{partition}",
                written_by([role]),
                inputs_of(cluster, [(lane, partition)]),
            )
            for role, partition in set(self._places) - named
            for lane in NEEDS[role].lanes
        ]
        await _all(hangs.fence() for hangs in released)

    async def _topics_to_look_at(self) -> set[Topic]:
        """An earlier owner may have run other roles too, whose topics this Kafka user may not be allowed to read."""
        own = written_by(role for role, _ in self._places)
        return own | await acl_check.readable(self._cluster, written_by(role for role in NEEDS if NEEDS[role].lanes))

    async def _write(self, *, named: Iterable[Owner] = (), removed: Iterable[Owner] = ()) -> None:
        if records := {o.key: msgspec.json.encode(o) for o in named} | dict.fromkeys(o.key for o in removed):
            async with self._cluster.sending() as producer:
                await _all(self._cluster.send(producer, Topic.CHECKPOINTS, 0, *each) for each in records.items())


async def _all(work: Iterable[Awaitable[None]]) -> None:
    """Unlike `gather`, it leaves nothing running after an error."""
    for result in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
