"""An operator's order to accept the logs as they are: after damage, or before a signing key is dropped."""

from collections.abc import Iterable

import msgspec

from signoff.schemas.control import Reseal
from signoff.streams.cluster import Cluster
from signoff.streams.config import Topic
from signoff.streams.control import Control


async def order_reseal(cluster: Cluster, control: Control, partitions: Iterable[int], by: str, reason: str) -> None:
    async with cluster.sending() as producer:  # each setting again, under the newest key
        for key, setting in list(control.settings.items()):
            await cluster.send(producer, Topic.CONTROL, 0, key.encode(), msgspec.json.encode(setting))
    ends = dict(cluster.reseal.ends) if cluster.reseal else {}
    for partition in partitions:
        for topic in (Topic.AUDIT, Topic.EXECUTIONS, Topic.BUDGETS):
            tp = cluster.tp(topic, partition)
            ends[f"{topic} {partition}"] = (await cluster.ends([tp]))[tp]
    await control.publish("reseal", Reseal, by, ends=ends, reason=reason)
