"""Opens format 1 of the state topic, whose journal has the events but not what they published.

That is read back from the output topics. A record is matched to its event by their names, id and
timestamp. If the record of any prediction is missing, the journal is refused, since its labels
could only be judged against intervals that nobody got.
"""

import math
import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple, Protocol

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_cp.config import Config
from stream_cp.engine import Engine, Name, Served, reconcile
from stream_cp.engine.inputs.names import DEFAULT_KEY
from stream_cp.engine.inputs.served import NOT_SERVED
from stream_cp.errors import SnapshotError
from stream_cp.scores.codes import class_code
from stream_cp.tables.joining import column
from stream_cp_connectors.kafka import logs
from stream_cp_connectors.kafka.events import fields_of, has_prediction, texts
from stream_cp_connectors.kafka.published import Incident, Published
from stream_cp_connectors.kafka.snapshots import Header, as_file

EVENTS_AN_INCIDENT = 300  # format 1's detector opened no more than one in this many
# The snapshot is one MessagePack map, whose last value is the engine's own snapshot.
_ENGINE_FIELD = re.compile(rb"\xa6engine(?:\xc5..|\xc6....)(?=STREAMCP)", re.DOTALL)

Pieces = list[tuple[float | None, float | None]]


class Since(NamedTuple):
    """An output's records since a journal began, and perhaps some earlier ones."""

    records: Iterable[bytes | None]
    deleted: float  # how many offsets are gone just before them; 0 if an older record is left


class Outputs(Protocol):
    """A shard's partitions of the output topics."""

    may_forget: bool  # `kafka.forget_unknown_intervals`

    def since(self, output: str, milliseconds: int) -> Since: ...


def open_snapshot(slices: Iterator[bytes]) -> tuple[Header, BinaryIO]:
    """The header, and the engine's snapshot as a file."""
    head = b""
    for piece in slices:
        head += piece
        if found := _ENGINE_FIELD.search(head):
            header = msgspec.msgpack.decode(head[: found.start()] + b"\xa6engine\xc0", type=Header)
            return header, as_file(head[found.end() :], slices)
    raise SnapshotError("the snapshot holds no engine")


class _Band(msgspec.Struct, kw_only=True):
    lower: float | None = None
    upper: float | None = None
    empty: bool = False


class _Record(_Band, kw_only=True):
    """A prediction's record, or an alarm's."""

    id: str
    key: str
    model_version: str | None = None
    group: str | None = None
    horizon: str | None = None
    timestamp: float | None = None
    incident: int = 0
    levels: list[_Band] = []
    classes: list[str] | None = msgspec.field(default=None, name="set")
    set_by_level: dict[str, list[str]] = {}
    intervals: Pieces | None = None
    intervals_by_level: dict[str, Pieces] = {}

    def pieces_by_level(self) -> list[Pieces]:
        if self.classes is not None:
            sets = self.classes, *self.set_by_level.values()
            return [[(code, code) for code in map(class_code, names)] for names in sets]
        if self.intervals is not None:
            return [self.intervals, *self.intervals_by_level.values()]
        return [[] if band.empty else [(band.lower, band.upper)] for band in (self, *self.levels)]


def _read(records: Iterable[bytes | None]) -> Iterator[_Record]:
    """Anything else on the topic is another program's. If it stands for ours, that is noticed."""
    decode = msgspec.json.Decoder(_Record).decode
    for record in records:
        try:
            yield decode(record or b"")
        except ValueError:
            continue


class SentRecords:
    """Gives each batch of a journal, in order, what it published.

    Args:
        engine: The engine, as it was before the journal's first batch.
        batches: All the journal's batches.
        began: The time of its first record, in milliseconds.
        outputs: Where its records went.
    """

    def __init__(
        self, engine: Engine, batches: Iterable[pa.Table], began: int, outputs: Outputs
    ) -> None:
        self._may_forget, self._levels = outputs.may_forget, len(engine.config.coverages)
        self._fields = _identifying_fields(engine.config)
        self._events = self._matched = 0
        self._last_labels: dict[tuple[str | None, str], int] = {}
        self._forgotten = 0
        wanted = np.concatenate([self._survey(batch) for batch in batches])
        self._position = 0
        self._counts, self._ends, found = self._index(outputs.since("predictions", began).records)
        self._starts = np.append(0, self._counts.sum(axis=1).cumsum())
        self._matches = _match(wanted, found)

        alarms = outputs.since("alarms", began)
        self._alarms: dict[tuple[str, float | None], list[Incident]] = defaultdict(list)
        for alarm in _read(alarms.records):
            name = Name(alarm.key, alarm.model_version, alarm.group, alarm.horizon)
            self._alarms[alarm.id, alarm.timestamp].append((name, alarm.incident))
        # Each earlier alarm took at least one offset. Any further ones may have been the journal's.
        unaccounted = alarms.deleted - engine.counters()["alarms"]
        self._unknown_incidents = int(min(unaccounted, 1 + self._events // EVENTS_AN_INCIDENT))

    def published(self, events: pa.Table) -> Published:
        """For the next batch."""
        rows = _predicting(events)
        matches = self._matches[self._matched : self._matched + len(rows)]
        known, records = rows[matches >= 0], matches[matches >= 0]
        counts = np.full((len(events), self._levels), NOT_SERVED, np.int32)
        counts[known] = self._counts[records]
        sizes = counts[known].sum(axis=1)
        firsts = np.repeat(self._starts[records] - (sizes.cumsum() - sizes), sizes)
        sent = Served(counts, self._ends[firsts + np.arange(len(firsts))])
        forgotten = self._never_labelled(events, rows[matches < 0]) if self._may_forget else []
        self._matched, self._position = self._matched + len(rows), self._position + len(events)
        self._forgotten += len(forgotten)
        incidents = self._take_alarms(events)
        return Published.pack(sent, forgotten, {"alarms": len(incidents)}, incidents)

    def finish(self, engine: Engine, unknown: int, partition: int) -> None:
        """After the last batch. `unknown` predictions were issued with no record to go by."""
        if unknown and not self._may_forget:
            raise SnapshotError(
                f"its journal has format 1, and the records of {unknown:,} of its predictions are "
                "no longer in the predictions output, so their labels could not be judged. Let "
                "the previous release run and stop it with SIGTERM, which leaves no journal; or "
                "set kafka.forget_unknown_intervals = true"
            )
        if unknown or self._forgotten:
            message = "dropped predictions whose records are gone, or judged them by new intervals"
            logs.warning(message, partition=partition, forgotten=self._forgotten, judged=unknown)
        if self._unknown_incidents > 0:
            reconcile.skip_incidents(engine, self._unknown_incidents)
            message = "some alarm records are gone: skipped the incident numbers they may have had"
            logs.warning(message, partition=partition, skipped=self._unknown_incidents)

    def _survey(self, events: pa.Table) -> NDArray[np.int64]:
        """The identity of each prediction in a batch."""
        if self._may_forget:
            rows = np.flatnonzero(column(events, "label").is_valid())
            subjects = zip(*_values(events.take(rows), ("key", "id")), strict=True)
            self._last_labels.update(zip(subjects, (self._events + rows).tolist(), strict=True))
        self._events += len(events)
        keys, *others = _values(events.take(_predicting(events)), self._fields)
        identities = zip((key or DEFAULT_KEY for key in keys), *others, strict=True)
        return np.fromiter(map(hash, identities), np.int64)

    def _index(self, records: Iterable[bytes | None]) -> tuple[NDArray[Any], ...]:
        """The records' counts of pieces by level, their ends, and their identities."""
        counts, ends, identities = array("i"), array("d"), array("q")
        for record in _read(records):
            if len(levels := record.pieces_by_level()) != self._levels:
                continue
            identities.append(hash(tuple(getattr(record, field) for field in self._fields)))
            for pieces in levels:
                counts.append(len(pieces))
                for lower, upper in pieces:
                    ends.append(-math.inf if lower is None else lower)
                    ends.append(math.inf if upper is None else upper)
        shaped = np.asarray(counts).reshape(-1, self._levels), np.asarray(ends).reshape(-1, 2)
        return *shaped, np.asarray(identities)

    def _never_labelled(self, events: pa.Table, rows: NDArray[np.intp]) -> list[int]:
        last = self._last_labels.get
        return [
            row
            for row, key, id in zip(
                rows.tolist(), *_values(events.take(rows), ("key", "id")), strict=True
            )
            if max(last((key or DEFAULT_KEY, id), -1), last((None, id), -1)) < self._position + row
        ]

    def _take_alarms(self, events: pa.Table) -> list[Incident]:
        ids = pa.array([id for id, _ in self._alarms], pa.string())
        suspects = events.filter(pc.is_in(texts(events, "id"), ids))
        causes = zip(*_values(suspects, ("id", "timestamp")), strict=True)
        return [incident for cause in causes for incident in self._alarms.pop(cause, [])]


def _identifying_fields(config: Config) -> tuple[str, ...]:
    """Under `guarantee.bins`, a record's group is not its event's."""
    group = () if config.guarantee.bins else ("group",)
    return "key", "id", "model_version", "horizon", "timestamp", *group


def _predicting(events: pa.Table) -> NDArray[np.intp]:
    return np.flatnonzero(has_prediction(fields_of(events)))


def _values(events: pa.Table, fields: Iterable[str]) -> list[list[Any]]:
    return [(column if each == "timestamp" else texts)(events, each).to_pylist() for each in fields]


def _match(events: NDArray[np.int64], records: NDArray[np.int64]) -> NDArray[np.intp]:
    """For each event, the index of its record, or -1.

    An event may have been sent again, and then been issued again or rejected. So an identity's
    events take its latest records in order, and any that are left over share the last.
    """
    by_identity, order = np.argsort(records, kind="stable"), np.argsort(events, kind="stable")
    events, records = events[order], records[by_identity]
    first, end = np.searchsorted(records, events), np.searchsorted(records, events, "right")
    first_event, end_event = (np.searchsorted(events, events, side) for side in ("left", "right"))
    earliest = np.maximum(first, end - (end_event - first_event))
    chosen = np.minimum(earliest + np.arange(len(events)) - first_event, end - 1)
    matches = np.full(len(events), -1)
    matches[order[first < end]] = by_identity[chosen[first < end]]
    return matches
