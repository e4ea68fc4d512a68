"""A lane with no worker around it."""

from pathlib import Path
from tempfile import TemporaryDirectory

from signoff.streams.runtime.lane import Lane

_DISKS = TemporaryDirectory(prefix="signoff-lanes-")


def a_lane(cluster):
    return Lane(cluster, "gate", "group", 0, Path(_DISKS.name) / cluster.kafka.prefix)
