"""What somebody can do who may write to or delete our topics, and has no key."""

import time

from signoff.streams.kafka.topics import create_missing, partition_counts
from support.compaction import compact_eagerly
from support.processes import eventually


def copy_back(gate, topic, record):
    return gate.produce(topic, record.value, record.key, record.partition, record.headers)


def compact_away(gate, topic, key, below):
    """Until compaction has removed this key's records from below that offset."""
    gate.with_cluster(lambda cluster: compact_eagerly(cluster, topic))

    def is_gone():
        gate.produce(topic, b"", b"closes the segment")
        time.sleep(0.2)
        return not any(record.key == key and record.offset < below for record in gate.records(topic))

    eventually(is_gone)


def delete(gate, topic, *, make_again=True):
    gate.with_cluster(lambda cluster: cluster.admin.delete_topics([cluster.name(topic)]))
    eventually(lambda: topic not in gate.with_cluster(partition_counts))
    if make_again:
        gate.with_cluster(create_missing)
