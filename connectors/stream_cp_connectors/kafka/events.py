"""Events in transit: Arrow tables of the engine's fields, and of where each event came from."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_cp.engine import Rejection
from stream_cp.fields import PREDICTION_FIELDS
from stream_cp.tables.joining import column
from stream_cp.tables.reader import Columns, Refused
from stream_cp.values.scalars import read_text
from stream_cp_connectors.codec.events import EventDecoder
from stream_cp_connectors.codec.records import MAX_ORIGINAL_BYTES, encode_rejected
from stream_cp_connectors.kafka.clients.interface import Messages, Place
from stream_cp_connectors.kafka.deletes import DeleteFinder
from stream_cp_connectors.settings import Settings

DEFAULT_KEY = "default"
RECEIVED = "received"

# A leading space keeps these apart from the names of users' features.
TOPIC, PARTITION, OFFSET, TEXT = " topic", " partition", " offset", " text"
CODE, REASON = " code", " reason"  # of an event that could not be read
CUT = " cut"  # true if the text was cut short on its way
COPY = " copy"  # true for the extra copies of a label that was sent to every shard


class MessageDecoder:
    """Turns messages into events, with Kafka's defaults for the id and the timestamp."""

    def __init__(self, settings: Settings) -> None:
        self._json = EventDecoder(settings.fields, settings.input)
        self._deletes = DeleteFinder(settings)
        self._translator = None
        if settings.kafka.schema_registry:
            from stream_cp_connectors.kafka.registry import Translator  # an optional extra

            self._translator = Translator(settings.kafka.schema_registry, settings.fields)

    def decode(self, place: Place, messages: Messages) -> pa.Table:
        """An event for each message, but for a change stream's deletes."""
        values, unreadable = messages.values, Refused()
        if self._translator:
            values, unreadable = self._translator.to_json(values)
        columns, refused = self._json.decode(values)
        offsets = pa.array(messages.offsets, pa.int64())
        _default_ids(columns, place.partition, offsets)
        _note_received(columns, messages.milliseconds)
        origin = {
            TOPIC: pa.repeat(place.topic, len(offsets)),
            PARTITION: pa.repeat(place.partition, len(offsets)),
            OFFSET: offsets,
            TEXT: pa.array(values, pa.large_binary()),
        }
        events = pa.table(columns | origin | _refusal_columns(refused | unreadable, len(offsets)))
        deletes = set(self._deletes.rows(origin[TEXT], are_empty(columns))) - unreadable.keys()
        return events.take(np.delete(np.arange(len(events)), list(deletes))) if deletes else events


def fields_of(events: pa.Table) -> Columns:
    """The columns that the engine takes."""
    names = [name for name in events.column_names if not name.startswith(" ")]
    return {name: events[name].combine_chunks() for name in names}


def refusals_of(events: pa.Table) -> Refused:
    if CODE not in events.column_names:
        return {}
    rows = pc.indices_nonzero(events[CODE].is_valid())
    codes, reasons = (events[name].take(rows).to_pylist() for name in (CODE, REASON))
    return dict(zip(rows.to_pylist(), map(Rejection, codes, reasons), strict=True))


def rejected_records(
    events: pa.Table, rejected: Sequence[tuple[int, Rejection]], most_bytes: float = math.inf
) -> list[bytes]:
    """With as much of each original as fits in `most_bytes`."""
    if not rejected:
        return []
    origins = events.select([TOPIC, PARTITION, OFFSET, TEXT]).take([row for row, _ in rejected])
    origins = origins.rename_columns(["topic", "partition", "offset", "text"])
    records = []
    for where, (row, rejection) in zip(origins.to_pylist(), rejected, strict=True):
        text = where.pop("text")
        if CUT in events.column_names and events[CUT][row].as_py():
            where["truncated"] = True
        record, kept = (
            encode_rejected(where, rejection, text),
            min(len(text or b""), MAX_ORIGINAL_BYTES),
        )
        while len(record) > most_bytes and kept:
            kept //= 2
            record = encode_rejected(where | {"truncated": True}, rejection, text[:kept])
        records.append(record)
    return records


def texts(events: pa.Table, name: str) -> pa.Array:
    return column(events, name).cast(pa.string())


def has_prediction(columns: Columns) -> pa.Array:
    """Which events have any output of a model."""
    outputs = [columns[name].is_valid() for name in columns.keys() & PREDICTION_FIELDS]
    return reduce(pc.or_, outputs, pa.repeat(False, len(next(iter(columns.values())))))


def lone_labels(columns: Columns) -> pa.Array:
    """Which events are a label with no prediction."""
    predicted = has_prediction(columns)
    return pc.and_not(columns.get("label", pa.nulls(len(predicted))).is_valid(), predicted)


def needs_id(columns: Columns) -> pa.Array:
    """Which events may be given an id if they have none.

    One that is made up for a label would name no prediction; and a `target_time` joins without.
    """
    lone = lone_labels(columns)
    return pc.and_not(columns.get("target_time", pa.nulls(len(lone))).is_null(), lone)


def event_times(events: pa.Table) -> NDArray[np.float64]:
    """When each event counts as having come, for merging; NaN if that is not known."""
    times = _first_given(events, "timestamp", RECEIVED)
    if {"target_time", "label_time"}.isdisjoint(events.column_names):
        return times
    # A label that has such times is known to a forecast that is issued at the same moment.
    is_timed = np.isfinite(_first_given(events, "target_time", "label_time"))
    known = np.nextafter(_first_given(events, "label_time", "timestamp", RECEIVED), -np.inf)
    return np.where(is_timed & lone_labels(fields_of(events)).to_numpy(False), known, times)


def _first_given(events: pa.Table, *fields: str) -> NDArray[np.float64]:
    return pc.coalesce(*(column(events, each).cast(pa.float64()) for each in fields)).to_numpy(
        False
    )


def are_empty(columns: Columns) -> pa.Array:
    """Which events have neither a prediction nor a label."""
    predicted = has_prediction(columns)
    return pc.and_not(columns.get("label", pa.nulls(len(predicted))).is_null(), predicted)


def to_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return sink.getvalue().to_pybytes()


def from_bytes(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()


def as_json_value(value: Any) -> Any:
    """Spell out what JSON would lose: a NaN would pass for absent, and bytes turn to base64."""
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, bytes):
        return read_text(value)
    if isinstance(value, dict):
        return {name: as_json_value(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(as_json_value, value))
    return value


def _default_ids(columns: Columns, partition: int, offsets: pa.Array) -> None:
    ids = columns.get("id", pa.nulls(len(offsets)))
    if ids.null_count:
        defaults = pc.binary_join_element_wise(str(partition), offsets.cast(pa.string()), "-")
        defaults = pc.if_else(needs_id(columns), defaults, None)
        columns["id"] = pc.coalesce(ids.cast(pa.string()), defaults)


def _note_received(columns: Columns, milliseconds: list[int]) -> None:
    """A record's time stands in for a timestamp, but does not make two equal rows differ."""
    if "timestamp" not in columns or columns["timestamp"].null_count:
        stamps = np.array(milliseconds, np.int64)
        columns[RECEIVED] = pa.array(stamps / 1000, mask=stamps < 0)


def _refusal_columns(refused: Refused, size: int) -> Columns:
    if not refused:
        return {}
    codes: list[str | None] = [None] * size
    reasons = codes.copy()
    for row, rejection in refused.items():
        codes[row], reasons[row] = rejection.code, rejection.reason
    return {CODE: pa.array(codes, pa.string()), REASON: pa.array(reasons, pa.string())}
