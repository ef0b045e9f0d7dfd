"""One partition's state: an engine, the input offsets it has reached, and the record of both.

Every change is a *step*. The steps of one transaction form a numbered journal entry, which commits
with the outputs that they gave. The engine is deterministic, so a snapshot and the entries after it
rebuild the state exactly. `published.py` says what holds when a later release does that.
"""

import re
from typing import Any

import msgspec
import pyarrow as pa

from stream_cp.config import Config, parse_config
from stream_cp.drift.alarm import Alarm
from stream_cp.engine import Engine, Results, reconcile
from stream_cp.errors import SnapshotError
from stream_cp_connectors.kafka import frames
from stream_cp_connectors.kafka.clients.interface import Checkpoint, Messages, Place
from stream_cp_connectors.kafka.events import fields_of, from_bytes, refusals_of, to_bytes
from stream_cp_connectors.kafka.frames import Kind
from stream_cp_connectors.kafka.pool_incidents import PoolIncident, Report, merge
from stream_cp_connectors.kafka.published import Incident, Published, Replay, incident_of
from stream_cp_connectors.kafka.snapshots import Header, Offsets, SnapshotRecords, Stream, set_aside

NOTE = "stream-cp:"  # a committed offset's metadata is this and the journal's sequence number
MIN_JOURNAL_BYTES = 8 * 2**20  # below this, a snapshot saves too little to be worth taking
ENTRY_BYTES = 8192  # replaying any entry takes as long as this many bytes of events


class Configure(msgspec.Struct, tag="configure"):
    group: str
    config: dict[str, Any]
    partitions: int


class Process(msgspec.Struct, tag="process"):
    events: bytes
    published: Published | None = None  # format 1 lacks it


class Warm(msgspec.Struct, tag="warm"):
    streams: list[Stream]
    events: bytes


class Reset(msgspec.Struct, tag="reset"):
    key: str
    model_version: str | None = None


class Announce(msgspec.Struct, tag="announce"):
    """Alarms that a replay raised were sent."""

    incidents: list[Incident]


class Merge(msgspec.Struct, tag="merge"):
    report: Report


Step = Configure | Process | Warm | Reset | Announce | Merge


class Entry(msgspec.Struct):
    steps: list[Step]
    offsets: Offsets
    topic_ids: dict[str, str] = {}


class Shard:
    """Starts blank: `configure`, `load` or `replay` gives it an engine."""

    engine: Engine

    def __init__(self, partition: int) -> None:
        self.partition = partition
        self.group = ""
        self.sequence = 0
        self.offsets: dict[Place, int] = {}
        self.topic_ids: dict[str, str] = {}  # of the topics that the offsets are in
        self.warmed: set[Stream] = set()
        self.pool_incidents: dict[str, PoolIncident] = {}
        self.replayed = Replay()
        self.journal_bytes = 0  # since the last snapshot
        self.snapshot_bytes = 0
        self.is_saved = True  # False while the state topic alone would not give this state back
        self.is_provisional = False  # it is only to be saved, and then restored under a new config
        self._unsealed = Entry([], [])

    def runs_under(self, config: Config, partitions: int) -> bool:
        wanted = config, partitions
        return bool(self.group) and (self.engine.config, self.engine.partitions) == wanted

    def configure(self, group: str, config: Config, partitions: int) -> bool:
        """Start under these settings, or carry the state over to them. False if nothing changed."""
        if self.runs_under(config, partitions):
            return False
        self.do(Configure(group, msgspec.to_builtins(config), partitions))
        return True

    def do(self, step: Step) -> None:
        self.apply(step)
        self._unsealed.steps.append(step)

    def apply_commands(self, place: Place, messages: Messages) -> list[Reset | Report]:
        """Carry out messages of the commands topic. Gives the resets, and what to publish."""
        done: list[Reset | Report] = []
        for frame in frames.unpack_all(place, messages):
            if frame.kind == Kind.COMMAND:
                reset = msgspec.msgpack.decode(frame.payload(), type=Reset)
                self.do(reset)
                done.append(reset)
                continue
            report = msgspec.msgpack.decode(frame.payload(), type=Report)
            self._unsealed.steps.append(Merge(report))
            if record := merge(self.pool_incidents, report):
                done.append(Report(self.partition, report.output, record))
        return done

    def process(self, events: pa.Table) -> Results:
        columns = fields_of(events)
        results = self.engine.process(columns, refusals_of(events))
        self._unsealed.steps.append(Process(to_bytes(pa.table(columns)), Published.of(results)))
        return results

    def take_unsent_alarms(self) -> list[Alarm]:
        """Those that only the replay raised. They must be committed with the next `seal`."""
        if alarms := self.replayed.unsent_alarms:
            self.do(Announce(list(map(incident_of, alarms))))
        return alarms

    def advance(self, place: Place, offset: int) -> None:
        if self.offsets.get(place) != offset:
            self.offsets[place] = offset
            self._unsealed.offsets.append((place, offset))

    def was_recreated(self, topic: str, topic_id: str) -> bool:
        """Whether its offsets are those of an earlier topic of this name."""
        return bool(topic_id) and self.topic_ids.get(topic, topic_id) != topic_id

    def follow(self, topic: str, topic_id: str) -> None:
        """Note which topic the offsets are in. Older brokers give topics no id."""
        if topic_id and self.topic_ids.get(topic) != topic_id:
            self.topic_ids[topic] = self._unsealed.topic_ids[topic] = topic_id

    def seal(self, slice_bytes: int = frames.SLICE_BYTES) -> list[bytes]:
        """The journal records of all that was done since the last call. They must be committed."""
        entry, self._unsealed = self._unsealed, Entry([], [])
        if not (entry.steps or entry.offsets or entry.topic_ids):
            return []
        payload = msgspec.msgpack.encode(entry)
        self._count(len(payload))
        return list(frames.pack_slices(Kind.JOURNAL, payload, self.sequence, slice_bytes))

    def checkpoints(self, places: list[Place]) -> dict[Place, Checkpoint]:
        return {each: Checkpoint(self.offsets[each], f"{NOTE}{self.sequence}") for each in places}

    @property
    def wants_snapshot(self) -> bool:
        """Once the journal outweighs a snapshot. So snapshots at most double what is written."""
        return self.journal_bytes > max(self.snapshot_bytes, MIN_JOURNAL_BYTES) or not self.is_saved

    def snapshot(self, slice_bytes: int = frames.SLICE_BYTES) -> SnapshotRecords:
        """The records of the state as it is now, which must be sealed."""
        offsets, warmed = list(self.offsets.items()), list(self.warmed)
        header = Header(self.group, offsets, warmed, self.topic_ids, self.pool_incidents)
        self.journal_bytes = 0
        return SnapshotRecords(header, self.engine, self.sequence, slice_bytes)

    def load(self, header: Header, engine: Engine, sequence: int) -> None:
        self.engine, self.sequence, self.group = engine, sequence, header.group
        self.offsets, self.topic_ids = dict(header.offsets), header.topic_ids
        self.warmed, self.pool_incidents = set(header.warmed), header.pool_incidents

    def replay(self, entry: Entry, size: int) -> None:
        """Do again what a journal entry of `size` bytes did."""
        for step in entry.steps:
            self.apply(step)
        self.offsets.update(entry.offsets)
        self.topic_ids.update(entry.topic_ids)
        self._count(size)

    def _count(self, size: int) -> None:
        self.sequence += 1
        self.journal_bytes += size + ENTRY_BYTES

    def apply(self, step: Step) -> None:
        match step:
            case Configure(group, config, partitions) if self.group:
                saved = set_aside(self.engine)
                del self.engine  # so that the old state and the new are never both held
                self.engine = Engine.restore(saved, parse_config(config), partitions)
            case Configure(group, config, partitions):
                self.group, self.engine = group, Engine(parse_config(config), partitions)
            case Process(events, Published() as published):
                self.replayed.process(self.engine, fields_of(from_bytes(events)), published)
            case Process():
                raise SnapshotError("a journal entry does not say what was published")
            case Warm(streams, events):
                self.warmed.update(streams)
                if events:
                    self.engine.warm(fields_of(from_bytes(events)))
            case Reset(key, model_version):
                self.engine.reset(key, model_version)
            case Merge(report):
                merge(self.pool_incidents, report)
            case Announce(incidents):
                new = [each for each in incidents if not self.replayed.is_known(*each)]
                self.replayed.note_sent(self.engine, new)
                reconcile.correct_counters(self.engine, {"alarms": 0}, {"alarms": len(new)})


def committed_sequence(checkpoints: dict[Place, Checkpoint]) -> int:
    """How many journal entries the group's offsets say there have been."""
    notes = (re.match(rf"{NOTE}(\d+)\b", checkpoint.note) for checkpoint in checkpoints.values())
    return max((int(note[1]) for note in notes if note), default=0)
