"""Making the broker compact a topic now."""

import asyncio

from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from signoff.streams.kafka.topics import settings_for


async def compact_eagerly(cluster, topic, replication=1, **more):
    """From now on each write closes the segment before it, and the cleaner takes that at once."""
    eager = {"segment.ms": "50", "min.cleanable.dirty.ratio": "0", "min.compaction.lag.ms": "0"} | more
    settings = settings_for(topic, cluster.kafka, cluster.max_record_bytes, replication) | eager
    resources = [
        ConfigResource(ConfigResourceType.BROKER, str(broker["node_id"]), {"log.cleaner.backoff.ms": "100"})
        for broker in (await cluster.admin.describe_cluster())["brokers"]
    ]
    for resource in (*resources, ConfigResource(ConfigResourceType.TOPIC, cluster.name(topic), settings)):
        for response in await cluster.admin.alter_configs([resource]):
            assert not any(code for code, *_ in response.resources), response
    await asyncio.sleep(0.2)
