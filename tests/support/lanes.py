"""A lane with no worker around it."""

from signoff.streams.runtime.lane import Lane


def a_lane(cluster):
    return Lane(cluster, "gate", "group", 0, cluster.config.data_dir)
