"""The place of each event in time, by the rules in `schedule`."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_cp.tables.batch import PLACE, ROW, TIME
from stream_cp.tables.joining import combine, joined_column, with_columns
from stream_cp.tables.reader import Columns, forecast_rows, numbers_of
from stream_cp.tables.timing import Timing

SORT_KEYS = (TIME, PLACE, ROW)
PIECE_ROWS = 2**16
BEFORE, AMONG, AFTER = -(2**60), 0, 2**60  # the forecasts of the same time


def sorted_by(tables: Sequence[pa.Table], keys: Sequence[str]) -> pa.Table:
    """The rows of one or more tables, in rising order of the columns `keys`."""
    table = combine(tables).combine_chunks()
    order = pc.sort_indices(table, [(key, "ascending") for key in keys]).to_numpy()
    return table if (order[1:] > order[:-1]).all() else table.take(order)


def pieces_of(table: pa.Table, rows: int = PIECE_ROWS) -> Iterator[pa.Table]:
    """Consecutive slices of that many rows."""
    return (table.slice(start, rows) for start in range(0, len(table), rows))


def sort_in_memory(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The rows of all the tables by `SORT_KEYS`, in pieces."""
    if listed := list(tables):
        yield from pieces_of(sorted_by(listed, SORT_KEYS))


def times_and_ranks(
    columns: Columns, timing: Timing
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Each event's time, or NaN; and whether it comes before the forecasts of that time."""
    forecast, stamps = forecast_rows(columns), numbers_of(columns, "timestamp")
    times = stamps
    if "target_time" in columns:
        times = np.where(np.isnan(stamps), numbers_of(columns, "target_time"), stamps)
    if forecast.all():
        return times, np.zeros(len(times), np.int64)
    unstamped = np.isnan(stamps) | (stamps < numbers_of(columns, "target_time"))
    due = ~forecast & (unstamped | ~np.isnan(numbers_of(columns, "label_time")))
    times = np.where(due, timing.known_at(columns), times)
    return times, np.where(due & ~np.isnan(times), BEFORE, AMONG)


def direction_of(times: NDArray[np.float64]) -> int:
    """-1 for a table that is newest first, and else 1."""
    steps = np.diff(times[~np.isnan(times)])
    return -1 if (steps < 0).sum() > 2 * (steps > 0).sum() else 1


def with_default_ids(columns: Columns, first_position: int) -> Columns:
    """A forecast with no id is named by its place in the table, and not by its place in time."""
    unnamed = forecast_rows(columns) & np.isnan(numbers_of(columns, "target_time"))
    if not unnamed.any() or ("id" in columns and not columns["id"].null_count):
        return columns
    ids = pa.array(columns[ROW].to_numpy() + first_position, mask=~unnamed)
    if "id" in columns:
        ids = pc.coalesce(columns["id"], ids.cast(columns["id"].type))
    return columns | {"id": ids}


class ForwardFill:
    """Gives an event with no time that of the one above it."""

    def __init__(self) -> None:
        self._last = -np.inf

    def filled(self, times: NDArray[np.float64]) -> NDArray[np.float64]:
        """The next batch's times, with no NaN."""
        if np.isnan(times).any():
            known = pc.fill_null_forward(pa.array(times, from_pandas=True))
            times = known.fill_null(self._last).to_numpy()
        self._last = times[-1]
        return times


class OrderCheck:
    """Watches for a forecast that comes after an event from its future.

    A table with labels on rows of their own is a log, whose order is itself evidence of what was
    known when. It is sorted only if it steps back by much of its span.
    """

    def __init__(self) -> None:
        self._earliest, self._latest = np.inf, -np.inf
        self._labels = self._overdue = 0

    def holds(self, columns: Columns, timing: Timing) -> bool:
        """Add a batch. Whether the table may still be played as written."""
        if columns.keys().isdisjoint({"timestamp", "target_time"}):
            return True
        times, _ = times_and_ranks(columns, timing)
        forecast = forecast_rows(columns)
        if forecast.all() and times[0] >= self._latest and (times[1:] >= times[:-1]).all():
            self._earliest, self._latest = min(self._earliest, times[0]), times[-1]
            self._overdue = 0
            return True
        timed = ~np.isnan(times)
        latest = np.fmax.accumulate(np.append(self._latest, times))[1:]
        self._earliest, self._latest = np.fmin.reduce(times, initial=self._earliest), latest[-1]
        labels, lags = timed & ~forecast, latest - times
        self._labels += int(labels.sum())
        if forecast.any():
            self._overdue = 0
            labels[: np.flatnonzero(forecast)[-1]] = False
        self._overdue += int((lags[labels] > 0).sum())
        is_log = self._labels and "target_time" not in columns
        allowed = (self._latest - self._earliest) / 2 if is_log else 0
        return not (lags[forecast & timed] > allowed).any()

    @property
    def labels_were_appended(self) -> bool:
        """Whether most labels stand after the last forecast, though they came before it."""
        return 2 * self._overdue > self._labels


class ForecastIndex:
    """Every forecast's id, to place the labels that have no time of their own."""

    def __init__(self) -> None:
        self._parts: list[pa.Table] = []

    def add(self, columns: Columns, timing: Timing) -> None:
        kept = {name: columns[name] for name in ("id", "key", TIME, PLACE) if name in columns}
        self._parts.append(pa.table(kept | {"due": timing.known_at(columns)}))

    def place(self, labels: list[pa.Table]) -> Iterator[pa.Table]:
        """Each label comes when it is due, and after every forecast with its id."""
        forecasts = combine(self._parts).sort_by([(TIME, "descending"), (PLACE, "descending")])
        keyed = all(any("key" in t.column_names for t in side) for side in (labels, self._parts))
        names = ["id", "key"] if keyed else ["id"]
        found = pc.index_in(_identity(labels, names), _identity([forecasts], names))
        issued, due = (forecasts[name].take(found).to_numpy() for name in (TIME, "due"))
        follows = forecasts[PLACE].take(found).fill_null(AFTER).to_numpy() + 1
        times = np.nan_to_num(np.fmax(issued, due), nan=np.inf, neginf=-np.inf)
        places, start = np.where(due > issued, BEFORE, follows), 0
        for table in labels:
            own = slice(start, start := start + len(table))
            yield with_columns(table, {TIME: times[own], PLACE: places[own]})


def _identity(parts: list[pa.Table], names: list[str]) -> pa.Array:
    texts = [joined_column(parts, name).cast(pa.large_string()).fill_null("") for name in names]
    return pc.binary_join_element_wise(*texts, pa.scalar("\0", pa.large_string()))
