"""A batch that the broker refuses leaves a gap in its producer's sequence, and aiokafka never closes it."""

import random

from signoff.schemas.topics import Topic
from support.compaction import compact_eagerly


def test_a_proposal_that_its_topic_refuses_stops_no_later_one(deploy):
    gate = deploy("rules: [{id: all, action: '*', level: L1}]", kafka={"partitions": 1})
    gate.start()
    limit = {"cleanup.policy": "delete", "max.message.bytes": "20000"}
    gate.with_cluster(lambda cluster: compact_eagerly(cluster, Topic.PROPOSED, **limit))
    assert gate.propose("note", target="x")["status"] == "executed"
    refused = gate.post({"type": "note", "target": "x", "args": {"text": random.Random(1).randbytes(50_000).hex()}})
    assert (refused.status, "MessageSizeTooLargeError" in refused.json()["detail"]) == (503, True)
    assert gate.propose("note", target="x")["status"] == "executed"
