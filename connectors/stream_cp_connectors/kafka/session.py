"""The service's loop, for as long as nothing fails.

Each turn polls, processes and commits one transaction. The group is polled only between turns, so
an ordinary rebalance aborts nothing. A commit that hangs is tried again. On any other failure the
session ends, its memory is dropped, and the next one restores from Kafka, as after a crash.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from threading import Event

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from stream_cp.drift.alarm import Alarm
from stream_cp.engine import Results
from stream_cp_connectors.kafka import logs, repartition
from stream_cp_connectors.kafka.calibration.publisher import Publisher
from stream_cp_connectors.kafka.clients.interface import (
    REQUEST_SECONDS,
    Assignment,
    Cluster,
    Member,
    Messages,
    Place,
    Reader,
)
from stream_cp_connectors.kafka.decoder import MessageDecoder
from stream_cp_connectors.kafka.errors import KafkaFailure
from stream_cp_connectors.kafka.events import COPY
from stream_cp_connectors.kafka.history import History
from stream_cp_connectors.kafka.intake import Intake
from stream_cp_connectors.kafka.outbox import Outbox
from stream_cp_connectors.kafka.ownership import Ownership
from stream_cp_connectors.kafka.pool_incidents import Report
from stream_cp_connectors.kafka.shard import Shard
from stream_cp_connectors.kafka.topics import Topology
from stream_cp_connectors.kafka.transactions import Transactions
from stream_cp_connectors.kafka.watchdog import Watchdog
from stream_cp_connectors.prometheus.metrics import Metrics
from stream_cp_connectors.settings import Settings

MIN_BATCH, MAX_BATCH = 100, 20_000
SNAPSHOT_BATCH = 1000  # an open snapshot needs a copy of each slot that a batch changes


@dataclass(frozen=True)
class Context:
    """What outlasts a session."""

    settings: Settings
    decoder: MessageDecoder
    history: History | None
    metrics: Metrics
    stopping: Event


class Session:
    """One set of clients, and the shards that were restored through them."""

    def __init__(
        self,
        context: Context,
        topology: Topology,
        cluster: Cluster,
        member: Member,
        reader: Reader,
        transactions: Transactions,
    ) -> None:
        self._context, self._topology = context, topology
        self._member, self._reader = member, reader
        self._metrics = context.metrics.service
        self._owned = Ownership(context.settings, reader, topology, self._metrics)
        self._intake = Intake(cluster, reader, topology, context.decoder)
        self._outbox = Outbox(cluster, transactions, topology, self._metrics)
        self._watchdog = Watchdog(cluster, topology, context.decoder, self._metrics)
        self._publisher = Publisher(topology) if topology.kafka.followers else None
        self._assignment: Assignment | None = None
        self._batch = 2000
        self._polled_at = self._assigned_at = time.monotonic()

    def run(self) -> None:
        """Work until told to stop, or until the topics change."""
        try:
            self._work()
        finally:
            self._outbox.abandon_snapshots()
            self._owned.release()
            if self._publisher:
                self._publisher.close()

    def _work(self) -> None:
        while not (self._context.stopping.is_set() or self._watchdog.topics_changed()):
            if self._owned.must_reload:
                self._reassign(None)
            self._reassign(self._member.poll())
            if self._assignment:
                self._turn(self._assignment)
                self._assigned_at = time.monotonic()
            else:
                self._check_joining()
            self._metrics.ready = bool(self._assignment) and not self._owned.is_restoring
            self._context.metrics.refresh([each.engine for each in self._owned.shards.values()])
        if self._assignment:
            self._write_final_snapshots(self._assignment)

    def _check_joining(self) -> None:
        """A client can wait for minutes on a coordinator that has died."""
        seconds = max(3 * self._topology.kafka.session_timeout_ms / 1000, REQUEST_SECONDS)
        if time.monotonic() - self._assigned_at > seconds:
            raise KafkaFailure(f"cannot join the group: no answer in {seconds:g} s")

    def _reassign(self, assignment: Assignment | None) -> None:
        """If it is another than the last, give up every shard and claim those that it has."""
        if assignment is self._assignment:
            return
        self._assignment = assignment
        self._intake.close()
        self._outbox.abandon_snapshots()
        self._owned.release()
        if self._publisher:
            self._publisher.forget()
        self._metrics.lag = {}
        if assignment:
            lead, shards = self._topology.lead, self._topology.shards
            partitions = [p for p in range(shards) if Place(lead, p) in assignment.places]
            logs.info("assigned", partitions=partitions)
            for shard in self._owned.claim(partitions):
                self._intake.open(shard)

    def _turn(self, assignment: Assignment) -> None:
        for shard in self._owned.take_restored():
            self._intake.open(shard)
            alarms = shard.take_unsent_alarms()
            self._outbox.add_alarms(shard.partition, alarms)
            _log_alarms(alarms)
        polled = self._poll()
        started = time.monotonic()
        self._apply_commands(polled)
        batches = [(shard, self._process(shard, each)) for shard, each in self._events(polled)]
        self._commit(assignment)
        self._size_batch(time.monotonic() - started)
        for shard, results in batches:
            self._report(shard, results)
        self._metrics.deletes.inc(self._intake.take_deletes())
        self._metrics.lag = self._intake.lag()
        if self._publisher:
            is_busy = 2 * sum(len(each.offsets) for each in polled.values()) >= self._batch_limit
            self._publisher.publish(self._owned.shards.values(), is_busy)
        self._watchdog.check_partitioning(self._owned.shards.values())
        for shard in self._owned.shards.values():
            if shard.wants_snapshot and not self._outbox.snapshots:  # one at a time bounds memory
                self._outbox.begin_snapshot(shard)

    @property
    def _batch_limit(self) -> int:
        return min(self._batch, SNAPSHOT_BATCH) if self._outbox.is_streaming else self._batch

    def _poll(self) -> dict[Place, Messages]:
        """The last turn's work counts towards the interval, so that load adds little latency."""
        interval = self._topology.kafka.commit_interval_ms / 1000
        wait = max(self._polled_at + interval - time.monotonic(), interval / 10)
        polled = self._reader.poll(self._batch_limit, 0.001 if self._outbox.is_streaming else wait)
        self._polled_at = time.monotonic()
        return polled

    def _consume_own(
        self, name: str, polled: dict[Place, Messages]
    ) -> Iterator[tuple[Shard, Place]]:
        """The shards that have messages on one of our topics. They count as consumed."""
        for place, messages in polled.items():
            if place.topic == self._topology.kafka.topic(name):
                shard = self._owned.shards[place.partition]
                shard.advance(place, messages.offsets[-1] + 1)
                yield shard, place

    def _apply_commands(self, polled: dict[Place, Messages]) -> None:
        for shard, place in self._consume_own("commands", polled):
            for done in shard.apply_commands(place, polled[place]):
                if isinstance(done, Report):
                    self._outbox.publish(done)
                else:
                    logs.info("reset", partition=shard.partition, **msgspec.structs.asdict(done))

    def _events(self, polled: dict[Place, Messages]) -> Iterator[tuple[Shard, pa.Table]]:
        shards = self._owned.shards
        for partition, events in self._intake.take(polled, self._batch_limit):
            if not self._topology.kafka.repartition:
                yield shards[partition], events
                continue
            most = self._topology.record_bytes("repartitioned")
            for target, records in repartition.route(events, self._topology.shards, most):
                self._outbox.add("repartitioned", target, records)
        for place, offset in self._intake.offsets().items():
            shards[place.partition % self._topology.shards].advance(place, offset)
        for shard, place in self._consume_own("repartitioned", polled):
            events = repartition.arrivals(place, polled[place])
            if pc.all(events[COPY]).as_py() and not shard.engine.counters()["predictions"]:
                continue  # no key lives here, as when the stream has none
            yield shard, events

    def _process(self, shard: Shard, events: pa.Table) -> Results:
        if self._context.history:
            self._context.history.warm(shard, events)
        results = shard.process(events)
        self._outbox.add_results(shard.partition, events, results)
        return results

    def _commit(self, assignment: Assignment) -> None:
        started = time.monotonic()
        try:
            if self._outbox.commit(self._owned.shards.values(), assignment):
                self._metrics.commit_seconds.observe(time.monotonic() - started)
        except KafkaFailure:
            self._metrics.aborts.inc()
            raise

    def _size_batch(self, seconds: float) -> None:
        """Keep a turn to a tenth of the transaction timeout, however slow the client or machine."""
        share = seconds / (self._topology.kafka.session_timeout_ms / 10_000)
        if share > 1:
            self._batch = max(self._batch // 2, MIN_BATCH)
        elif share < 0.5:
            self._batch = min(self._batch * 2, MAX_BATCH)

    def _report(self, shard: Shard, results: Results) -> None:
        self._context.metrics.record(results)
        _log_alarms(results.alarms)
        self._watchdog.check_rejections(shard, results)
        self._watchdog.check_clock(shard, results)

    def _write_final_snapshots(self, assignment: Assignment) -> None:
        """So the next owner, perhaps a newer release, has no journal to replay."""
        self._outbox.abandon_snapshots()
        for shard in self._owned.shards.values():
            if shard.journal_bytes or not shard.is_saved:
                self._outbox.begin_snapshot(shard)
            while self._outbox.snapshots:
                self._commit(assignment)
        self._outbox.pruner.finish()


def _log_alarms(alarms: list[Alarm]) -> None:
    for alarm in alarms:
        logs.warning(alarm.summary, **msgspec.to_builtins(alarm))
