"""Before a replica changes anything that cannot be undone, it makes sure that it may.

Partitions cannot be taken off a topic again, and the previous release cannot read a partition
that this one has written to. So before either, all the stored state must be ours, and must open.
"""

import time
from contextlib import closing

from stream_cp.errors import ConfigError
from stream_cp_connectors.kafka import frames, logs
from stream_cp_connectors.kafka.clients.interface import REQUEST_SECONDS, Cluster
from stream_cp_connectors.kafka.errors import KafkaFailure
from stream_cp_connectors.kafka.inspection import stored_shards
from stream_cp_connectors.kafka.memory import Target
from stream_cp_connectors.kafka.ownership import fit
from stream_cp_connectors.kafka.topics import Topology, plan
from stream_cp_connectors.settings import Settings


def preflight(cluster: Cluster, settings: Settings) -> None:
    topology, existing = plan(cluster, settings.kafka)
    check_group(cluster, topology)
    if not (partitions := existing.get(settings.kafka.topic("state"), 0)):
        return
    changes = any(existing.get(name, 0) < count for name, count in topology.counts.items())
    if changes or _has_older_format(cluster, topology, partitions):
        logs.info("checking the stored state before changing anything")
        target = Target(settings.engine, topology.shards)
        for shard in stored_shards(cluster, settings.kafka, target):
            fit(shard, settings, topology)
            del shard  # or two would be held at once


def check_group(cluster: Cluster, topology: Topology) -> None:
    """Replicas with different inputs would each take every partition of the state for their own."""
    kafka = topology.kafka
    ours = {*kafka.user_topics, kafka.topic("repartitioned")}
    deadline = time.monotonic() + kafka.session_timeout_ms / 1000  # a dead member lingers so long
    while others := cluster.group_topics() - ours:
        if time.monotonic() > deadline:
            raise ConfigError(
                f"the group {kafka.group} is in use by a deployment that reads {min(others)}: stop "
                "that one first, or choose another kafka.group and kafka.output_prefix"
            )
        time.sleep(0.5)


def _has_older_format(cluster: Cluster, topology: Topology, partitions: int) -> bool:
    """Going by each partition's first record."""
    places = [topology.place("state", partition) for partition in range(partitions)]
    bounds = {place: at for place, at in cluster.bounds(places).items() if at.start < at.end}
    deadline = time.monotonic() + REQUEST_SECONDS
    with closing(cluster.reader(frugal=True)) as reader:
        for place, (start, _) in bounds.items():
            reader.start(place, start)
        while bounds and time.monotonic() < deadline:
            try:
                polled = reader.poll(len(bounds), 0.02)
            except KafkaFailure:  # such as a prune by a running replica: look in full
                return True
            for place in list(bounds):
                if place in polled:
                    if next(frames.unpack_all(place, polled[place])).version < frames.VERSION:
                        return True
                elif reader.position(place) < bounds[place].end:
                    continue
                reader.stop([place])
                del bounds[place]
    return False
