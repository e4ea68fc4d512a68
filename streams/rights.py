"""What each role may do on Kafka. `topics acls` prints this table, and `doctor` checks it."""

from typing import Literal, NamedTuple

from signoff.streams.config import KafkaConfig
from signoff.streams.config import Topic as T


class _Needs(NamedTuple):
    reads: tuple[T, ...]
    writes: tuple[T, ...]
    lanes: tuple[str, ...] = ()  # a role with lanes has a consumer group, and each lane a transactional id


NEEDS = {
    "gate": _Needs(
        reads=(T.PROPOSED, T.DECISIONS, T.EXECUTIONS, T.AUDIT, T.CHARGES, T.BUDGETS, T.CONTROL),
        writes=(
            *(T.PROPOSED, T.PENDING, T.APPROVED, T.AUDIT, T.OUTCOMES, T.DEAD_LETTER),
            *(T.DECISIONS, T.REPLIES, T.CHARGES, T.BUDGETS, T.CONTROL),
        ),
        lanes=("gate", "limits"),
    ),
    "executor": _Needs(
        reads=(T.APPROVED, T.EXECUTIONS, T.PENDING, T.UNDO_CHECKS, T.CONTROL),
        writes=(T.EXECUTIONS, T.DECISIONS, T.REPLIES, T.DEAD_LETTER),
        lanes=("executor", "preflight"),
    ),
    "reviewer": _Needs(
        reads=(T.PENDING, T.AUDIT, T.REVIEWS, T.CONTROL),
        writes=(T.DECISIONS, T.REVIEWS, T.CONTROL),
        lanes=("reviewer",),
    ),
    "console": _Needs(
        reads=(T.PENDING, T.AUDIT, T.OUTCOMES, T.REPLIES, T.DECISIONS, T.REVIEWS, T.CONTROL),
        writes=(T.PROPOSED, T.DECISIONS, T.UNDO_CHECKS, T.REVIEWS, T.CONTROL),
    ),
    "operator": _Needs(reads=(T.PROPOSED, T.AUDIT, T.DEAD_LETTER, T.CONTROL), writes=(T.PROPOSED, T.CONTROL)),
    "agent": _Needs(reads=(), writes=(T.PROPOSED,)),
}


class Grant(NamedTuple):
    operation: Literal["Read", "Write", "DescribeConfigs", "Describe"]
    resource: Literal["topic", "group", "transactional-id"]
    names: list[str]
    prefixed: bool = False


def grants(role: str, kafka: KafkaConfig) -> list[Grant]:
    needs = NEEDS[role]
    # Whatever runs signoff checks every topic's settings first. Read and Write imply Describe.
    checked = [] if role == "agent" else list(T)
    on_topics = [
        Grant("Read", "topic", [kafka.topic_name(topic) for topic in needs.reads]),
        Grant("Write", "topic", [kafka.topic_name(topic) for topic in needs.writes]),
        Grant("Describe", "topic", [kafka.topic_name(t) for t in checked if t not in needs.reads + needs.writes]),
        Grant("DescribeConfigs", "topic", [kafka.topic_name(topic) for topic in checked]),
    ]
    for_lanes = [
        Grant("Read", "group", [f"{kafka.prefix}.{role}"] if needs.lanes else []),
        Grant("Write", "transactional-id", [f"{kafka.prefix}.{lane}-" for lane in needs.lanes], prefixed=True),
    ]
    return [grant for grant in on_topics + for_lanes if grant.names]
