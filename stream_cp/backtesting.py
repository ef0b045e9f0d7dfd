"""`backtest`: intervals for a whole table of past forecasts."""

import warnings
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, TypeVar

import msgspec
import numpy as np
import pyarrow as pa

from stream_cp.config import parse_config
from stream_cp.engine import Engine, Rejection, expect_times
from stream_cp.errors import ConfigError, InputError
from stream_cp.fields import event_fields
from stream_cp.tables.batch import Batch, origin_table
from stream_cp.tables.column_map import ColumnMap
from stream_cp.tables.delay_check import DelayCheck
from stream_cp.tables.header import SAMPLE_ROWS, Header
from stream_cp.tables.joining import combine
from stream_cp.tables.labels_check import LabelsCheck
from stream_cp.tables.layouts import Request, recognise
from stream_cp.tables.reader import ColumnReader
from stream_cp.tables.result_columns import by_row, free_name, result_columns
from stream_cp.tables.schedule import Labels, Schedule
from stream_cp.tables.settings import TableSettings, map_fields, map_label_fields

Frame = TypeVar("Frame")
_LABELS = "the table of labels"


def backtest(
    forecasts: Frame,
    labels: Any = None,
    *,
    fields: Mapping[str, str] | None = None,
    label_fields: Mapping[str, str] | None = None,
    input: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Frame:
    """The intervals that would have been issued for past forecasts, from the labels known by then.

    The table is read as `stream-cp replay` reads a file: in time order, and with the tables of
    Nixtla, Prophet and forecast hubs recognised.

    Args:
        forecasts: A pandas or polars data frame, or an Arrow table.
        labels: A second table, if the labels are not in the first.
        fields: Your name for each field, such as `{"label": "actual"}`.
        label_fields: The same for `labels`, where its names differ.
        input: `time_format`, `decimal` and `horizon_step`, as in the config's `[input]`.
        **settings: Those of `Monitor`.

    Returns:
        The same rows in the same order and type of table, with `lower` and `upper` added, or `set`
        for classes. They are null in a row that got no interval; a warning counts the rejected.

    Raises:
        InputError: If a field is missing, most rows are rejected, `labels` is mostly unreadable or
            matches nothing, or the table shows that its labels came late but not how late.

    >>> table = pa.table({"prediction": [0] * 6, "label": [1, 2, 3, 4, 5, 6]})
    >>> backtest(table, coverage=0.8, calibrator={"method": "window"})["upper"].to_pylist()
    [inf, inf, inf, inf, 4.0, 5.0]
    """
    config = parse_config(settings)
    try:
        notation = msgspec.convert(input or {}, TableSettings)
    except msgspec.ValidationError as error:
        raise ConfigError(f"input: {error}") from None
    required = ("prediction", "label") if labels is None else ("prediction",)
    request = Request(config, map_fields(event_fields(config), fields or {}), required)
    apart = None
    if labels is not None:
        own_fields = map_label_fields(label_fields or {}, fields or {})
        apart = Labels(partial(_read, _LABELS, labels, notation), own_fields)
    schedule = Schedule(partial(_read, "the table", forecasts, notation), apart, request, notation)
    expect_times()
    found = _play(schedule, Engine(config), LabelsCheck(_LABELS) if apart else None)
    return _with_columns(forecasts, by_row(found, found.schema, 0, len(forecasts)))  # type: ignore[arg-type]


def _play(schedule: Schedule, engine: Engine, labels: LabelsCheck | None) -> pa.Table:
    check, events, rejected, example = DelayCheck(engine.config), 0, 0, ""
    found: list[pa.Table] = []
    for batch in schedule.all_batches():
        results = engine.process(batch.columns, batch.refused)
        found += result_columns(batch, results, schedule.layout)
        if labels:
            labels.record(batch, results)
        if schedule.assumes_at_once:
            check.record(batch, results)
        if results.rejected and not example:
            example = _describe(batch, *results.rejected[0])
        events, rejected = events + batch.size, rejected + len(results.rejected)
    complaint = f"{rejected:,} of {events:,} events were rejected, first {example}"
    if 2 * rejected > events or not found:
        raise InputError(complaint if rejected else "the table has no predictions")
    if labels and (fault := labels.fault(engine.counters())):
        raise InputError(fault)
    if rejected:
        warnings.warn(complaint, stacklevel=3)
    if not engine.counters()["labels"] + engine.counters()["held_labels"]:
        warnings.warn("no forecast got a label, so all intervals are unbounded", stacklevel=3)
    if assumption := check.assumption():
        warnings.warn(str(assumption), stacklevel=3)
    return combine(found)


def _describe(batch: Batch, row: int, rejection: Rejection) -> str:
    (origin,) = batch.origins(np.array([row])).to_pylist()
    return f"row {origin['line']} of {origin['file']}: {rejection.reason}"


def _read(name: str, frame: Any, settings: TableSettings, request: Request) -> Iterator[Batch]:
    columns = _columns_of(frame)
    if not len(frame):
        raise InputError(f"{name} has no rows")
    names, values = [each for each, _ in columns], dict(columns)
    header = Header(name, names, lambda each: values[each][:SAMPLE_ROWS], settings.notation)
    layout = recognise(header, request)
    column_map = ColumnMap(name, names, layout.fields)
    column_map.check(request.required)
    reader = ColumnReader(settings.notation, {})
    events = column_map.read(lambda place: columns[place][1], len(frame), reader)

    def origins(rows: Any) -> pa.Table:
        return origin_table(name, rows, [b""] * len(rows))

    yield Batch(events, reader.refused, origins, 1.0, layout, first_line=0)


def _columns_of(frame: Any) -> list[tuple[str, Any]]:
    """Each column with its name. A pandas index counts too, if it has a name or holds times."""
    if isinstance(frame, pa.Table | pa.RecordBatch):
        return list(zip(frame.column_names, frame.columns, strict=True))
    if hasattr(frame, "get_columns"):  # polars
        return [(column.name, column) for column in frame.get_columns()]
    if not hasattr(frame, "iloc") or frame.ndim != 2:
        raise TypeError(f"expected a pandas, polars or Arrow table, not a {type(frame).__name__}")
    levels = map(frame.index.get_level_values, range(frame.index.nlevels))
    index = [
        (str(level.name or ""), level.to_series().reset_index(drop=True))
        for level in levels
        if (level.name or level.dtype.kind == "M") and level.name not in frame.columns
    ]
    return index + [(str(name), column.reset_index(drop=True)) for name, column in frame.items()]


def _with_columns(frame: Any, columns: Mapping[str, pa.Array]) -> Any:
    taken = [name for name, _ in _columns_of(frame)]
    added = {free_name(name, taken): values for name, values in columns.items()}
    if isinstance(frame, pa.Table | pa.RecordBatch):
        for name, values in added.items():
            frame = frame.append_column(name, values)
        return frame
    if hasattr(frame, "get_columns"):
        return frame.hstack(type(frame)(pa.table(added)))
    return frame.assign(**{name: values.to_pandas().to_numpy() for name, values in added.items()})
