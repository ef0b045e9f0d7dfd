"""Reads a shard back from Kafka."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from threading import Event

from stream_cp_connectors.kafka.clients.interface import Bounds, Cluster, Messages, Place, Reader
from stream_cp_connectors.kafka.errors import KafkaFailure, KafkaRefusal, StateError
from stream_cp_connectors.kafka.format_1 import Since
from stream_cp_connectors.kafka.memory import Target
from stream_cp_connectors.kafka.shard import Shard, committed_sequence
from stream_cp_connectors.kafka.state_log import StateLog
from stream_cp_connectors.kafka.topics import Topology

STATE_RECORDS, OUTPUT_RECORDS = 8, 5000  # at a time; a state record may be a megabyte
POLL_SECONDS = 0.02
UPGRADE_ADVICE = "let the previous release run and stop it with SIGTERM, which leaves no journal"


class Recovery:
    """Reads to the log's true end, past the last stable offset.

    So it waits for a transaction that the last owner left open, which may yet commit. Setting
    `cancelled` ends it with a `KafkaFailure`.
    """

    def __init__(
        self,
        cluster: Cluster,
        reader: Reader,
        topology: Topology,
        partition: int,
        cancelled: Event | None = None,
    ) -> None:
        self.may_forget = topology.kafka.forget_unknown_intervals
        self._cluster, self._reader, self._topology = cluster, reader, topology
        self._partition, self._cancelled = partition, cancelled or Event()
        self._place = topology.place("state", partition)
        self._reading: list[Place] = []

    def run(self, target: Target | None = None) -> Shard:
        """The shard: blank, if it is new."""
        while True:
            bounds = self._bounds(self._place)
            try:
                return self._rebuild(bounds, target)
            except (StateError, KafkaFailure):
                # Unless someone else owns the partition, and pruned it while we read.
                if self._cancelled.is_set() or self._bounds(self._place).start == bounds.start:
                    raise
            finally:
                self._stop_reading()

    def since(self, output: str, milliseconds: int) -> Since:
        """An output's records since a transaction that wrote its journal entry at this time."""
        place = self._topology.place(output, self._partition)
        try:
            if self._cluster.topic(place.topic) is None:
                if self.may_forget:
                    return Since([], math.inf)
                raise KafkaRefusal("it does not exist")
            start, end = self._bounds(place)
            began = milliseconds - self._topology.kafka.session_timeout_ms
            first = self._cluster.offset_at(place, began)
        except KafkaRefusal as refusal:
            raise self._unreadable(place, refusal) from None
        first = end if first is None else first
        return Since(self._records(place, first, end), start if first == start else 0)

    def _records(self, place: Place, first: int, end: int) -> Iterator[bytes | None]:
        try:
            for messages in self._read(place, OUTPUT_RECORDS, first, end):
                yield from messages.values
        except KafkaRefusal as refusal:
            raise self._unreadable(place, refusal) from None

    def _unreadable(self, place: Place, refusal: KafkaRefusal) -> StateError:
        return StateError(
            f"the journal in {self._place.topic}, partition {self._partition}, has format 1 and "
            f"needs the records in {place.topic}, which cannot be read ({refusal}): "
            + UPGRADE_ADVICE
        )

    def _rebuild(self, bounds: Bounds, target: Target | None) -> Shard:
        read = partial(self._read, self._place, STATE_RECORDS)
        log = StateLog(self._place, read)
        for messages in read(bounds.start, bounds.end):
            log.add(messages)
        checkpoints = self._reader.checkpoints(self._topology.inputs(self._partition))
        # A live owner may have committed since: all that the group knows of is in the log by now.
        for messages in read(bounds.end, self._bounds(self._place).end):
            log.add(messages)
        shard = log.rebuild(committed_sequence(checkpoints), self, target)
        if bounds.start and not shard.sequence:
            raise log.error("has been deleted")
        return shard

    def _read(self, place: Place, limit: int, first: int, end: int) -> Iterator[Messages]:
        """The committed messages between two offsets. It ends any earlier read."""
        self._stop_reading()
        if first >= end:
            return
        self._reader.start(place, first)
        self._reading = [place]
        while self._reader.position(place) < end:
            if self._cancelled.is_set():
                raise KafkaFailure("the restore was cancelled")
            if messages := self._reader.poll(limit, POLL_SECONDS).get(place):
                offsets, milliseconds, values = messages
                wanted = bisect_left(offsets, end)
                yield Messages(offsets[:wanted], milliseconds[:wanted], values[:wanted])

    def _stop_reading(self) -> None:
        self._reader.stop(self._reading)
        self._reading = []

    def _bounds(self, place: Place) -> Bounds:
        return self._cluster.bounds([place])[place]
