"""Reads the stored state, and asks its owner to change it, whether or not the service runs."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import msgspec
import numpy as np

from stream_cp_connectors.kafka import frames
from stream_cp_connectors.kafka.clients.interface import Cluster, Place, Reader
from stream_cp_connectors.kafka.memory import Target
from stream_cp_connectors.kafka.recovery import Recovery
from stream_cp_connectors.kafka.shard import Reset, Shard
from stream_cp_connectors.kafka.topics import Topology, plan
from stream_cp_connectors.settings.kafka import KafkaSettings

POLL = 10_000, 0.02
RESET_SECONDS = 3


def stored_shards(
    cluster: Cluster, kafka: KafkaSettings, target: Target | None = None
) -> Iterator[Shard]:
    """Each partition's committed state, after any commands that still wait for it."""
    topology, existing = plan(cluster, kafka)
    with closing(cluster.reader(frugal=True)) as reader:
        for partition in range(existing.get(kafka.topic("state"), 0)):
            shard = Recovery(cluster, reader, topology, partition).run(target)
            if shard.sequence:
                if kafka.topic("commands") in existing:
                    _apply_commands(cluster, reader, shard, topology)
                yield shard
            del shard  # or two would be held at once


def streams(
    shard: Shard, key: str | None, *, with_scores: bool = False
) -> Iterator[dict[str, Any]]:
    """A record for each version, group and horizon of one key, or of all keys."""
    slots = shard.engine.keys()
    names, live = slots.pop("names"), slots.pop("live")
    columns = {name: values.tolist() for name, values in slots.items()}
    for slot in np.flatnonzero(live).tolist():
        if key in (None, names[slot].key):
            record = {
                part: text for part, text in names[slot]._asdict().items() if text is not None
            }
            record |= {"partition": shard.partition}
            record |= {name: values[slot] for name, values in columns.items()}
            yield record | ({"window": shard.engine.history(slot).tolist()} if with_scores else {})


def request_reset(
    cluster: Cluster, kafka: KafkaSettings, partitions: list[int], reset: Reset
) -> bool:
    """Whether a running service has carried it out. If not, the next to start does so first."""
    places = [Place(kafka.topic("commands"), partition) for partition in partitions]
    bounds = cluster.bounds(places)
    with closing(cluster.writer()) as writer:
        for place in places:
            writer.send(place, [frames.pack(frames.Kind.COMMAND, msgspec.msgpack.encode(reset))])
        writer.flush()
    deadline = time.monotonic() + RESET_SECONDS
    with closing(cluster.reader()) as reader:
        while time.monotonic() < deadline:
            reached = reader.checkpoints(places)
            if all(each in reached and reached[each].offset > bounds[each].end for each in places):
                return True
            time.sleep(0.1)
    return False


def _apply_commands(cluster: Cluster, reader: Reader, shard: Shard, topology: Topology) -> None:
    commands = topology.place("commands", shard.partition)
    start, end = cluster.bounds([commands])[commands]
    if not shard.was_recreated(commands.topic, topology.ids[commands.topic]):
        start = max(start, min(shard.offsets.get(commands, 0), end))
    reader.start(commands, start)
    while reader.position(commands) < end:
        if messages := reader.poll(*POLL).get(commands):
            shard.apply_commands(commands, messages)
    reader.stop([commands])
