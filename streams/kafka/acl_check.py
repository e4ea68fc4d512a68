"""Which rights the Kafka user lacks. The broker is asked, so nothing is written and no lane is fenced."""

from collections.abc import Iterable
from typing import Any

from aiokafka.conn import create_conn
from aiokafka.errors import (
    GroupAuthorizationFailedError,
    GroupCoordinatorNotAvailableError,
    TransactionalIdAuthorizationFailed,
)
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import Array, Boolean, Int16, Int32, Schema, String

from signoff.streams.kafka.acls import Grant
from signoff.streams.kafka.cluster import Cluster

_BIT = {"Read": 1 << 3, "Write": 1 << 4, "Describe": 1 << 8, "DescribeConfigs": 1 << 10}
_TEXT, _NODES = String("utf-8"), Array(Int32)
_PARTITION = [("error_code", Int16), *((name, Int32) for name in ("partition", "leader", "epoch"))]
_PARTITION += [(name, _NODES) for name in ("replicas", "in_sync", "offline")]


class _Metadata(Response):  # type: ignore[misc]
    """Version 8 is the first with each topic's authorized operations, and aiokafka stops before it."""

    API_KEY, API_VERSION = 3, 8
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", Array(("node_id", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT))),
        ("cluster_id", _TEXT),
        ("controller_id", Int32),
        (
            "topics",
            Array(
                *(("error_code", Int16), ("name", _TEXT), ("is_internal", Boolean)),
                *(("partitions", Array(*_PARTITION)), ("operations", Int32)),
            ),
        ),
    )


class _MetadataStruct(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 3, 8, _Metadata
    SCHEMA = Schema(
        ("topics", Array(_TEXT)),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_authorized_operations", Boolean),
        ("include_topic_authorized_operations", Boolean),
    )


class _EveryTopic(Request[_MetadataStruct]):  # type: ignore[misc]
    API_KEY = 3

    def build(self, request_struct_class: Any) -> Any:
        return request_struct_class(None, False, False, True)


async def lacking(cluster: Cluster, wanted: Iterable[Grant]) -> list[Grant]:
    on_topics, lacks = await _topic_operations(cluster), []
    for grant in wanted:
        if grant.resource == "topic":
            names = [name for name in grant.names if not on_topics.get(name, 0) & _BIT[grant.operation]]
        else:
            names = [name for name in grant.names if not await _may_see(cluster, grant, name)]
        if names:
            lacks.append(grant._replace(names=names))
    return lacks


async def _topic_operations(cluster: Cluster) -> dict[str, int]:
    broker = (await cluster.admin.describe_cluster())["brokers"][0]
    options = {name: value for name, value in cluster.connection.items() if name != "bootstrap_servers"}
    link = await create_conn(broker["host"], broker["port"], request_timeout_ms=15_000, **options)
    try:
        return {name: operations for _, name, _, _, operations in (await link.send(_EveryTopic())).topics}
    finally:
        link.close()


async def _may_see(cluster: Cluster, grant: Grant, name: str) -> bool:
    """Read and Write imply Describe, which is all that can be tried without joining the group or fencing a lane."""
    try:
        await cluster.admin.find_coordinator(f"{name}0" if grant.prefixed else name, int(grant.resource != "group"))
    except (GroupAuthorizationFailedError, TransactionalIdAuthorizationFailed):
        return False
    except GroupCoordinatorNotAvailableError:  # a new cluster; the right is checked first
        pass
    return True
