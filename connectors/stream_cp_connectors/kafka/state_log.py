"""Rebuilds a shard from the records of its partition of the state topic.

A first pass finds the last whole snapshot, and where the journal after it begins. The snapshot and
then the journal are read again as they are needed, so neither is ever held whole.
"""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from threading import Lock
from typing import NamedTuple

import msgspec
import pyarrow as pa

from stream_cp.engine import Engine
from stream_cp.engine.storage.loading import Snapshot
from stream_cp.errors import ConfigError, SnapshotError
from stream_cp_connectors.kafka import format_1, frames, snapshots
from stream_cp_connectors.kafka.clients.interface import Messages, Place
from stream_cp_connectors.kafka.errors import StateError
from stream_cp_connectors.kafka.events import from_bytes
from stream_cp_connectors.kafka.frames import Frame, Kind
from stream_cp_connectors.kafka.memory import Target
from stream_cp_connectors.kafka.shard import Entry, Process, Shard

KEPT_BYTES = 4 * 2**20  # a log as small as this is read only once
LARGE_BYTES = 64 * 2**20  # a state past this changes its config only as it streams in

_ONE_AT_A_TIME = Lock()  # each large load takes extra memory, and threads do not speed them up


class Span(NamedTuple):
    """Where the slices of one payload lie."""

    first: int
    end: int
    sequence: int
    parts: int
    size: int
    version: int
    milliseconds: int

    def joined(self, frame: Frame) -> "Span":
        size = self.size + frame.size
        return self._replace(end=frame.offset + 1, parts=self.parts + 1, size=size)


class StateLog:
    """`read(first, end)` gives the messages between two offsets once more."""

    def __init__(self, place: Place, read: Callable[[int, int], Iterator[Messages]]) -> None:
        self._place, self._read = place, read
        self._snapshot: Span | None = None
        self._journal: list[Span] = []
        self._unfinished: dict[int, Span] = {}  # a snapshot spans several journal entries
        self._kept: list[Frame] = []
        self._size = 0

    def add(self, messages: Messages) -> None:
        for frame in frames.unpack_all(self._place, messages):
            self._add(frame)
            self._size += len(frame.compressed)
            self._kept.append(frame)
        if self._size > KEPT_BYTES:
            self._kept.clear()

    def rebuild(
        self, sequence: int, outputs: format_1.Outputs, target: Target | None = None
    ) -> Shard:
        """The shard, which is known to have had at least `sequence` journal entries.

        A large snapshot with no journal is loaded under `target` at once, which takes no copy.
        """
        reached = self._snapshot.sequence if self._snapshot else 0
        for span in self._journal:
            if span.sequence != reached + 1:
                raise self.error(f"lacks journal entry {reached + 1}")
            reached += 1
        if reached < sequence:
            raise self.error(f"lacks journal entry {reached + 1}, which the group committed")
        shard = Shard(self._place.partition)
        try:
            if self._snapshot:
                is_large = self._snapshot.size > LARGE_BYTES
                is_direct = is_large and not self._journal
                with _ONE_AT_A_TIME if is_large else nullcontext():
                    self._load(shard, self._snapshot, target if is_direct else None)
            self._replay_format_1(shard, outputs)
            for entry, size in self._entries([each for each in self._journal if each.version > 1]):
                shard.replay(entry, size)
        except (SnapshotError, ConfigError, msgspec.DecodeError) as error:
            if isinstance(error, ConfigError) and not self._journal:
                raise  # the fault is the target's
            raise self.error(f"cannot be read: {error}") from None
        return shard

    def error(self, problem: str) -> StateError:
        topic, partition = self._place
        return StateError(f"the state in {topic}, partition {partition}, {problem}")

    def _add(self, frame: Frame) -> None:
        span = self._unfinished.pop(frame.kind, None)
        if frame.part == 0:  # what went before was cut short by a crash
            span = Span(frame.offset, 0, frame.sequence, 0, 0, frame.version, frame.milliseconds)
        elif span is None or (frame.part, frame.sequence) != (span.parts, span.sequence):
            return  # `rebuild` finds the gap, if this was needed
        span = span.joined(frame)
        if not frame.is_last:
            self._unfinished[frame.kind] = span
        elif frame.kind == Kind.SNAPSHOT:
            self._snapshot = span
            self._journal = [each for each in self._journal if each.sequence > span.sequence]
        else:
            self._journal.append(span)

    def _load(self, shard: Shard, span: Span, target: Target | None) -> None:
        slices = (frame.payload() for frame in self._frames(Kind.SNAPSHOT, [span]))
        header, file = (snapshots if span.version > 1 else format_1).open_snapshot(slices)
        snapshot = Snapshot.open(file)
        stored = snapshot.config, snapshot.partitions
        wanted = (target.engine_config(snapshot.config), target.partitions) if target else stored
        shard.load(header, Engine.load(snapshot, *wanted), span.sequence)
        shard.snapshot_bytes = span.size
        shard.is_saved = span.version > 1 and wanted == stored

    def _replay_format_1(self, shard: Shard, outputs: format_1.Outputs) -> None:
        spans = [each for each in self._journal if each.version == 1]
        # One reader cannot be in two places, so the journal is left while the outputs are read.
        for entry, size in self._entries(spans):
            shard.is_saved = False
            if any(isinstance(step, Process) for step in entry.steps):
                break
            shard.replay(entry, size)
        else:
            return
        spans = [each for each in spans if each.sequence > shard.sequence]
        for step in entry.steps[: 0 if shard.group else 1]:
            shard.apply(step)  # the first `Configure`, which does no harm when it is done again
        sent = format_1.SentRecords(
            shard.engine, self._batches(spans), spans[0].milliseconds, outputs
        )
        for entry, size in self._entries(spans):
            for step in entry.steps:
                if isinstance(step, Process):
                    step.published = sent.published(from_bytes(step.events))
            shard.replay(entry, size)
        sent.finish(shard.engine, shard.replayed.never_sent, shard.partition)

    def _batches(self, spans: list[Span]) -> Iterator[pa.Table]:
        for entry, _ in self._entries(spans):
            yield from (from_bytes(s.events) for s in entry.steps if isinstance(s, Process))

    def _entries(self, spans: list[Span]) -> Iterator[tuple[Entry, int]]:
        """Each with its size."""
        payload = bytearray()
        for frame in self._frames(Kind.JOURNAL, spans):
            payload += frame.payload()
            if frame.is_last:
                yield msgspec.msgpack.decode(payload, type=Entry), len(payload)
                payload = bytearray()

    def _frames(self, kind: Kind, spans: list[Span]) -> Iterator[Frame]:
        if not spans:
            return
        found = iter(self._kept)
        if not self._kept:
            batches = self._read(spans[0].first, spans[-1].end)
            found = (frame for each in batches for frame in frames.unpack_all(self._place, each))
        for span in spans:
            ours = (each for each in found if each.kind == kind and each.offset >= span.first)
            for part in range(span.parts):
                frame = next(ours, None)
                if frame is None or (frame.sequence, frame.part) != (span.sequence, part):
                    raise self.error("was deleted while it was being read")
                yield frame
