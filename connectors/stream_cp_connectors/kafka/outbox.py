"""Gathers one transaction: output records, journal entries, slices of snapshots and offsets."""

from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import Future
from itertools import compress
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from stream_cp.drift.alarm import Alarm, IncidentEnd
from stream_cp.engine import Rejection, Results
from stream_cp.tables.joining import column
from stream_cp_connectors.codec.records import encode_table
from stream_cp_connectors.kafka import frames
from stream_cp_connectors.kafka.clients.interface import (
    Assignment,
    Checkpoint,
    Cluster,
    Place,
)
from stream_cp_connectors.kafka.clients.timeouts import in_background
from stream_cp_connectors.kafka.events import COPY, rejected_records, texts
from stream_cp_connectors.kafka.pool_incidents import HOME, Report, is_shared
from stream_cp_connectors.kafka.pruning import Pruner
from stream_cp_connectors.kafka.shard import Shard
from stream_cp_connectors.kafka.snapshots import SnapshotRecords
from stream_cp_connectors.kafka.topics import Topology
from stream_cp_connectors.kafka.transactions import Records, Transactions
from stream_cp_connectors.prometheus.service import ServiceMetrics

SLICES_A_COMMIT = 8  # a large snapshot rides along with many transactions, and stalls none
MAX_RECORD_BYTES = 1_000_000  # with its key, within the limit that Kafka has by default


class UnsentSnapshot(NamedTuple):
    journal_bytes: int
    records: SnapshotRecords
    first_slices: list[bytes]  # taken at once, so that a small snapshot holds up no batch
    replaces: Future[dict[Place, int]]  # the records before these offsets, once it is whole


class Outbox:
    """Holds everything until `commit`, so a transaction is open only while it is being written."""

    def __init__(
        self,
        cluster: Cluster,
        transactions: Transactions,
        topology: Topology,
        metrics: ServiceMetrics,
    ) -> None:
        self._cluster, self._transactions, self._topology = cluster, transactions, topology
        self.pruner = Pruner(cluster, metrics)
        self._slice_bytes = frames.slice_bytes(topology.record_bytes("state"))
        self._slices_a_commit = SLICES_A_COMMIT * frames.SLICE_BYTES // self._slice_bytes
        self._records: list[Records] = []
        self.snapshots: dict[Shard, UnsentSnapshot] = {}

    @property
    def is_streaming(self) -> bool:
        """Whether a snapshot is still being read from its engine."""
        return not all(each.records.is_done for each in self.snapshots.values())

    def add(
        self, topic: str, shard: int, values: Sequence[bytes], keys: list[bytes] | None = None
    ) -> None:
        if values:
            self._records.append(Records(self._topology.place(topic, shard), values, keys))

    def add_results(self, shard: int, events: pa.Table, results: Results) -> None:
        tables = {"predictions": results.predictions_table(), "outcomes": results.outcomes_table()}
        for topic, table in tables.items():
            records, most = encode_table(table), self._record_bytes(topic)
            if max(map(len, records), default=0) > most:  # it would block the partition
                fits = np.array([len(record) <= most for record in records])
                reason = f"the event was processed, but its record is over {most:,} bytes"
                why = Rejection("record_too_large", reason)
                self._reject(shard, events, [(row, why) for row in table["row"].to_numpy()[~fits]])
                table, records = table.filter(fits), list(compress(records, fits))
            keys = texts(table, "key").cast(pa.binary()).to_numpy(False).tolist()
            self.add(topic, shard, records, keys)
        if results.alarms or results.ended:
            self.add_alarms(shard, (each for _, _, each in results.alarms_and_ends()))
        copies = column(events, COPY)
        rejected = [(row, why) for row, why in results.rejected if not copies[row].as_py()]
        self._reject(shard, events, rejected)

    def add_alarms(self, shard: int, raised: Iterable[Alarm | IncidentEnd]) -> None:
        """Alarms and ends, in order. Those of a pool go to be merged with other partitions'."""
        for report in (Report.of(shard, each) for each in raised):
            if is_shared(report.record):
                record = frames.pack(frames.Kind.REPORT, msgspec.msgpack.encode(report))
                self.add("commands", HOME, [record])
            else:
                self.publish(report)

    def publish(self, report: Report) -> None:
        partition, output, record = msgspec.structs.astuple(report)
        self.add(output, partition, [msgspec.json.encode(record)], [record["key"].encode()])

    def begin_snapshot(self, shard: Shard) -> None:
        """Call it between transactions."""
        state = self._topology.place("state", shard.partition)
        read = {
            place: shard.offsets[place] for place in self._topology.private_inputs(shard.partition)
        }
        replaces = in_background(lambda: read | {state: self._cluster.bounds([state])[state].end})
        journal_bytes, records = shard.journal_bytes, shard.snapshot(self._slice_bytes)
        first_slices = records.take(self._slices_a_commit)
        self.snapshots[shard] = UnsentSnapshot(journal_bytes, records, first_slices, replaces)

    def abandon_snapshots(self) -> None:
        for shard, snapshot in self.snapshots.items():
            shard.journal_bytes += snapshot.journal_bytes
            snapshot.records.close()
        self.snapshots.clear()

    def commit(self, shards: Collection[Shard], assignment: Assignment) -> bool:
        """False if there was nothing to commit. After a failure the shards must be dropped."""
        checkpoints: dict[Place, Checkpoint] = {}
        for shard in shards:
            records = shard.seal(self._slice_bytes)
            if snapshot := self.snapshots.get(shard):
                snapshot.replaces.result()  # the log's end must be known before more is written
                count = self._slices_a_commit - len(snapshot.first_slices)
                records = snapshot.first_slices + records + snapshot.records.take(count)
                snapshot.first_slices.clear()
            if records:
                self.add("state", shard.partition, records)
                checkpoints |= shard.checkpoints(self._topology.inputs(shard.partition))
        if checkpoints:
            self._transactions.commit(self._records, checkpoints, assignment)
            self._records = []
        for shard in [shard for shard, each in self.snapshots.items() if each.records.is_done]:
            snapshot = self.snapshots.pop(shard)
            shard.snapshot_bytes, shard.is_saved = snapshot.records.size, True
            self.pruner.replaced |= snapshot.replaces.result()
        self.pruner.go_on()
        return bool(checkpoints)

    def _record_bytes(self, topic: str) -> int:
        return min(MAX_RECORD_BYTES, self._topology.record_bytes(topic))

    def _reject(self, shard: int, events: pa.Table, rejected: list[tuple[int, Rejection]]) -> None:
        records = rejected_records(events, rejected, self._record_bytes("rejected"))
        self.add("rejected", shard, records)
