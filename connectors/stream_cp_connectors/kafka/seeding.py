"""Gives a new deployment the state in a file: a snapshot, or what a backfill left."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import msgspec

from stream_cp.engine import Engine
from stream_cp.engine.inputs.names import DEFAULT_KEY
from stream_cp.errors import ConfigError
from stream_cp_connectors.kafka import frames
from stream_cp_connectors.kafka.backfill import Backfill, is_backfill
from stream_cp_connectors.kafka.clients.interface import Cluster, Writer
from stream_cp_connectors.kafka.copartitioning import sample
from stream_cp_connectors.kafka.decoder import MessageDecoder
from stream_cp_connectors.kafka.outbox import SLICES_A_COMMIT
from stream_cp_connectors.kafka.pool_incidents import HOME, PoolIncident
from stream_cp_connectors.kafka.repartition import PARTITIONERS, Partitioner, partition_of
from stream_cp_connectors.kafka.shard import Entry
from stream_cp_connectors.kafka.snapshots import Header, SnapshotRecords
from stream_cp_connectors.kafka.topics import REPARTITION_ADVICE, Topology, plan, prepare
from stream_cp_connectors.settings import Settings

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
    incidents: dict[str, PoolIncident] = {}
    if not is_backfill(path):
        home_of = _find_partitioner(cluster, settings, topology, partitioner)
        with path.open("rb") as file:
            whole = Engine.restore(file, settings.engine, topology.shards)
        engines = _split(whole, home_of, topology.shards)
    elif (backfill := Backfill(path)).manifest.partitions == 1 < topology.shards:
        home_of = _find_partitioner(cluster, settings, topology, partitioner)
        whole = backfill.engine(0, settings.engine, topology.shards)
        engines = _split(whole, home_of, topology.shards)
    else:
        _check_backfill(cluster, settings, topology, backfill, partitioner)
        engines = backfill.engines(settings.engine)
        incidents = backfill.manifest.pool_incidents
    topology = prepare(cluster, settings)
    gap = frames.pack(frames.Kind.JOURNAL, msgspec.msgpack.encode(Entry([], [])), SEQUENCE)
    with closing(cluster.writer(None, topology.batch_bytes)) as writer:
        for partition in range(topology.shards):
            writer.send(topology.place("state", partition), [gap])
        writer.flush()
        keys = 0
        for partition, engine in enumerate(engines):
            header = Header(kafka.group, [], [], {}, incidents if partition == HOME else {})
            _write(writer, topology, partition, header, engine)
            keys += engine.counters()["keys"]
    return keys


def _split(engine: Engine, home_of: Partitioner, shards: int) -> Iterator[Engine]:
    homes = {name.key: home_of(name.key, shards) for name in engine.names.by_slot}
    for partition in range(shards):
        keys = {key for key, home in homes.items() if home == partition}
        yield engine.with_only(keys) if shards > 1 else engine


def _check_backfill(
    cluster: Cluster, settings: Settings, topology: Topology, backfill: Backfill, asked: str | None
) -> None:
    """Its engines cannot be merged, so the service must divide the keys just as it did."""
    partitions, used = backfill.manifest.partitions, backfill.manifest.partitioner
    if partitions != topology.shards:
        raise ConfigError(
            f"the backfill ran with {partitions} partitions, and the service has "
            f"{topology.shards}: run it again with partitions={topology.shards}"
        )
    fitting = _fitting_partitioners(cluster, settings, topology, asked)
    if partitions > 1 and PARTITIONERS[used] not in fitting:
        raise ConfigError(
            f"the backfill placed keys by {used}, and the service's events are placed otherwise: "
            "run it again with the other partitioner"
        )


def _write(
    writer: Writer, topology: Topology, partition: int, header: Header, engine: Engine
) -> None:
    size = topology.record_bytes("state")
    records = SnapshotRecords(header, engine, SEQUENCE, frames.slice_bytes(size))
    while not records.is_done:
        writer.send(topology.place("state", partition), records.take(SLICES_A_COMMIT))
        writer.flush()


def _find_partitioner(
    cluster: Cluster, settings: Settings, topology: Topology, asked: str | None
) -> Partitioner:
    fitting = _fitting_partitioners(cluster, settings, topology, asked)
    if len(fitting) > 1:
        raise ConfigError(
            "the predictions topic does not yet show how its producer partitions keys: pass "
            "--partitioner murmur2 for Java, kafka-python or feed, or crc32 for librdkafka"
        )
    return fitting[0]


def _fitting_partitioners(
    cluster: Cluster, settings: Settings, topology: Topology, asked: str | None
) -> list[Partitioner]:
    """A key whose state went to another partition than its events would silently start afresh."""
    if topology.shards == 1 or settings.kafka.repartition:
        return [partition_of]
    sampled = sample(cluster, topology, MessageDecoder(settings))
    seen = {
        (each.key or DEFAULT_KEY, each.partition)
        for each in sampled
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
    return fitting
