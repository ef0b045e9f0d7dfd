"""Gives a new deployment the state in a snapshot file, such as that of `replay --state`."""

import zlib
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import msgspec

from stream_cp.engine import Engine
from stream_cp.errors import ConfigError
from stream_cp_connectors.kafka import frames
from stream_cp_connectors.kafka.clients.interface import Cluster, Writer
from stream_cp_connectors.kafka.events import DEFAULT_KEY, MessageDecoder
from stream_cp_connectors.kafka.outbox import SLICES_A_COMMIT
from stream_cp_connectors.kafka.pairing import sample
from stream_cp_connectors.kafka.repartition import partition_of
from stream_cp_connectors.kafka.shard import Entry
from stream_cp_connectors.kafka.snapshots import Header, SnapshotRecords
from stream_cp_connectors.kafka.topics import REPARTITION_ADVICE, Topology, plan, prepare
from stream_cp_connectors.settings import Settings

Partitioner = Callable[[str, int], int]
PARTITIONERS: dict[str, Partitioner] = {
    "murmur2": partition_of,
    "crc32": lambda key, partitions: zlib.crc32(key.encode()) % partitions,
}
# Each partition first gets this journal entry alone. Until the snapshot that covers it is whole,
# the service sees a gap, and so never takes half an import for no state.
SEQUENCE = 2


def seed(cluster: Cluster, settings: Settings, path: Path, partitioner: str | None) -> int:
    """Write each key's state to its partition of the state topic. Gives the number of keys."""
    kafka = settings.kafka
    topology, existing = plan(cluster, kafka)
    stored = [topology.place("state", at) for at in range(existing.get(kafka.topic("state"), 0))]
    if stored and any(end for _, end in cluster.bounds(stored).values()):
        raise ConfigError(
            f"{kafka.topic('state')} is not empty, and only a new deployment can start from a "
            "file: choose another kafka.output_prefix and kafka.group, or delete that topic"
        )
    home_of = _find_partitioner(cluster, settings, topology, partitioner)
    with path.open("rb") as file:
        engine = Engine.restore(file, settings.engine, topology.shards)
    topology = prepare(cluster, settings)
    gap = frames.pack(frames.Kind.JOURNAL, msgspec.msgpack.encode(Entry([], [])), SEQUENCE)
    with closing(cluster.writer(None, topology.batch_bytes)) as writer:
        for partition in range(topology.shards):
            writer.send(topology.place("state", partition), [gap])
        writer.flush()
        homes = {name.key: home_of(name.key, topology.shards) for name in engine.names.by_slot}
        for partition in range(topology.shards):
            keys = {key for key, home in homes.items() if home == partition}
            share = engine.with_only(keys) if topology.shards > 1 else engine
            _write(writer, topology, partition, share)
    return engine.counters()["keys"]


def _write(writer: Writer, topology: Topology, partition: int, engine: Engine) -> None:
    header, size = Header(topology.kafka.group, [], []), topology.record_bytes("state")
    records = SnapshotRecords(header, engine, SEQUENCE, frames.slice_bytes(size))
    while not records.is_done:
        writer.send(topology.place("state", partition), records.take(SLICES_A_COMMIT))
        writer.flush()


def _find_partitioner(
    cluster: Cluster, settings: Settings, topology: Topology, asked: str | None
) -> Partitioner:
    """A key whose state went to another partition than its events would silently start afresh."""
    if topology.shards == 1 or settings.kafka.repartition:
        return partition_of
    sightings = sample(cluster, topology, MessageDecoder(settings))
    seen = {
        (each.key or DEFAULT_KEY, each.partition)
        for each in sightings
        if not (each.is_label or each.problem)
    }
    fitting = [
        partitioner
        for name, partitioner in PARTITIONERS.items()
        if asked in (None, name)
        and all(partitioner(key, topology.shards) == partition for key, partition in seen)
    ]
    if not fitting:
        raise ConfigError(
            f"the newest predictions are not on the partitions that {asked or 'murmur2 or crc32'} "
            f"gives their keys, so their state cannot be placed: {REPARTITION_ADVICE}"
        )
    if len(fitting) > 1:
        raise ConfigError(
            "the predictions topic does not yet show how its producer partitions keys: pass "
            "--partitioner murmur2 for Java, kafka-python or feed, or crc32 for librdkafka"
        )
    return fitting[0]
