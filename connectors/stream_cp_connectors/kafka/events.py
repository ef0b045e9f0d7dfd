"""Events in transit: Arrow tables of the engine's fields, and of where each event came from."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_cp.engine import Rejection
from stream_cp.fields import PREDICTION_FIELDS
from stream_cp.tables.batch import CODE, REASON
from stream_cp.tables.joining import column
from stream_cp.tables.reader import Columns, Refused
from stream_cp_connectors.codec.records import MAX_ORIGINAL_BYTES, encode_rejected

RECEIVED = "received"  # a record's time, where its event has no timestamp

# A leading space keeps these apart from the names of users' features.
TOPIC, PARTITION, OFFSET, TEXT = " topic", " partition", " offset", " text"
CUT = " cut"  # true if the text was cut short on its way
COPY = " copy"  # true for the extra copies of a label that was sent to every shard


def fields_of(events: pa.Table) -> Columns:
    """The columns that the engine takes."""
    names = [name for name in events.column_names if not name.startswith(" ")]
    return {name: events[name].combine_chunks() for name in names}


def refusals_of(events: pa.Table) -> Refused:
    """The events that could not be read, which have a `CODE` and a `REASON`."""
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
        record = encode_rejected(where, rejection, text)
        kept = min(len(text or b""), MAX_ORIGINAL_BYTES)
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
    columns = (column(events, each).cast(pa.float64()) for each in fields)
    return pc.coalesce(*columns).to_numpy(False)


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
