"""Plays a table of forecasts, and perhaps a table of labels, as one stream in time order.

1. A plain table is played as it is read. If it turns out not to be in time order, `OutOfOrder`
   is raised, and the caller starts again: the second time, the events are sorted.
2. A forecast's time is its `timestamp`, or else its `target_time`. An event with no time keeps its
   place after the one above it.
3. A label comes before the forecasts that were issued at its `label_time`, or at its target time.
   One that has only a timestamp comes after them; one with no time, when its forecast's is due.
4. Other ties keep the table's order, which is reversed if the table is newest first.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_cp.errors import InputError
from stream_cp.tables.batch import CODE, PLACE, ROW, TIME, Batch, as_batch, as_table
from stream_cp.tables.header import missing_column
from stream_cp.tables.joining import column, with_columns
from stream_cp.tables.layouts import Layout, Request
from stream_cp.tables.order import (
    AFTER,
    AMONG,
    BEFORE,
    ForecastIndex,
    ForwardFill,
    OrderCheck,
    direction_of,
    sort_in_memory,
    times_and_ranks,
    with_default_ids,
)
from stream_cp.tables.reader import Columns, forecast_rows
from stream_cp.tables.settings import Field, TableSettings
from stream_cp.tables.timing import Timing

Reader = Callable[[Request], Iterator[Batch]]
Sorter = Callable[[Iterable[pa.Table]], Iterator[pa.Table]]


class OutOfOrder(Exception):
    """The batches so far are void. Ask for them again, and they come sorted."""


class Labels(NamedTuple):
    """A second table, and the user's names for its fields."""

    read: Reader
    fields: Mapping[str, Field]


class Schedule:
    """The events of one or two tables, in the order in which to play them.

    Args:
        read: Reads the table of forecasts from its start.
        labels: The table of labels, if they are apart.
        request: What is wanted of the forecasts.
        settings: The `[input]` settings.
        sort: Sorts tables by `SORT_KEYS`.

    Attributes:
        first_position: The engine's count of events so far, from which default ids go on.
        assumes_at_once: Whether only the order of the rows says when their labels came.
    """

    def __init__(
        self,
        read: Reader,
        labels: Labels | None,
        request: Request,
        settings: TableSettings,
        sort: Sorter = sort_in_memory,
    ) -> None:
        self._read, self._labels, self._settings, self._sort = read, labels, settings, sort
        self._request = request._replace(labels_apart=labels is not None)
        self.first_position = 0
        self._out_of_order = False
        self._layouts: list[Layout] = []
        self.assumes_at_once = False

    @property
    def layout(self) -> Layout:
        """That of the forecasts, once the first batch has been read."""
        return self._layouts[0]

    @property
    def notes(self) -> list[str]:
        """What was assumed or left out, in sentences."""
        notes = [note for layout in self._layouts for note in layout.notes]
        return notes + ["The rows were not in time order, and were sorted."] * self._out_of_order

    def batches(self) -> Iterator[Batch]:
        """The events. May raise `OutOfOrder`, but only on the first call."""
        source = self._read(self._request)
        first = next(source)
        assert first.layout is not None
        self._layouts = [layout := first.layout]
        timing = Timing(layout, self._request.config, self._settings)
        batches = chain([first], source)
        if self._labels or layout.reshapes or self._out_of_order:
            yield from self._sorted(batches, layout, timing)
            return
        order, row = OrderCheck(), 0
        for batch in batches:
            columns = self._timed(batch.columns, timing, untimed_labels=False)
            self._out_of_order = not order.holds(columns, timing)
            if self._out_of_order:
                raise OutOfOrder
            yield batch._replace(columns=columns, rows=pa.array(np.arange(row, row + batch.size)))
            row += batch.size
        self._out_of_order = order.labels_were_appended
        if self._out_of_order:
            raise OutOfOrder

    def all_batches(self) -> list[Batch]:
        """The events, all in memory."""
        try:
            return list(self.batches())
        except OutOfOrder:
            return list(self.batches())

    def _timed(self, columns: Columns, timing: Timing, untimed_labels: bool) -> Columns:
        columns = timing.completed(columns)
        self.assumes_at_once |= timing.check(columns, untimed_labels)
        return columns

    def _sorted(self, batches: Iterator[Batch], layout: Layout, timing: Timing) -> Iterator[Batch]:
        labels = self._open_labels(layout)
        times = {"timestamp", "label_time", "target_time"}
        untimed = len(self._layouts) > 1 and times.isdisjoint(self._layouts[1].found)
        by_id = len(self._layouts) > 1 and (untimed or times.isdisjoint(layout.found))
        forecasts = ForecastIndex() if by_id else None
        total = done = 0

        def events() -> Iterator[pa.Table]:
            nonlocal total
            placed = self._placed_forecasts(batches, layout, timing, forecasts)
            for table in chain(placed, self._placed_labels(labels, timing, forecasts)):
                total += len(table)
                yield table

        def counted(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
            nonlocal done
            for table in tables:
                done += len(table)
                yield table

        for table in layout.gather(counted(self._sort(events()))):
            yield as_batch(table, done / total)
        if not total:
            raise InputError(f"{layout.header.file} has no events. {' '.join(self.notes)}".strip())

    def _open_labels(self, layout: Layout) -> Iterator[Batch]:
        if not self._labels:
            return iter(())
        if layout.found.keys().isdisjoint({"id", "target_time"}):
            raise missing_column(layout.header.file, "id", layout.fields, layout.header.names)
        config, earlier = self._request.config, self._request.earlier
        request = Request(config, self._labels.fields, forecasts=layout, earlier=earlier)
        batches = self._labels.read(request)
        if (first := next(batches, None)) is None:
            return batches
        assert first.layout is not None
        self._layouts.append(first.layout)
        return chain([first], batches)

    def _placed_forecasts(
        self,
        batches: Iterator[Batch],
        layout: Layout,
        timing: Timing,
        index: ForecastIndex | None,
    ) -> Iterator[pa.Table]:
        row, count, direction, fill = 0, 0, 0, ForwardFill()
        for batch in batches:
            rows = with_columns(as_table(batch), {ROW: np.arange(row, row + batch.size)})
            row += batch.size
            if not len(table := layout.spread(rows)):
                continue
            columns = {name: column(table, name) for name in table.column_names}
            columns = self._timed(columns, timing, untimed_labels=index is not None)
            times, ranks = times_and_ranks(columns, timing)
            direction = direction or direction_of(times[forecast_rows(columns)])
            places = ranks + 2 * direction * np.arange(count, count + len(table))
            count += len(table)
            columns |= {TIME: pa.array(fill.filled(times)), PLACE: pa.array(places)}
            if index:
                index.add(columns, timing)
            yield pa.table(with_default_ids(columns, self.first_position))

    def _placed_labels(
        self, batches: Iterator[Batch], timing: Timing, index: ForecastIndex | None
    ) -> Iterator[pa.Table]:
        count, fill, unplaced = 0, ForwardFill(), []
        for batch in batches:
            table = self._layouts[1].spread(as_table(batch))
            table = table.filter(pc.or_(*(column(table, n).is_valid() for n in ("label", CODE))))
            if not len(table):
                continue
            # Negative rows keep the labels' order among themselves, and name no forecast.
            table = with_columns(table, {ROW: np.arange(count, count + len(table)) + BEFORE})
            count += len(table)
            if index:
                unplaced.append(table)
                continue
            columns = {name: column(table, name) for name in table.column_names}
            times, ranks = times_and_ranks(columns, timing)
            if "target_time" not in columns:
                times = np.where(ranks == AMONG, times + timing.delay, times)
            places = np.where(ranks == AMONG, AFTER, ranks)
            yield with_columns(table, {TIME: fill.filled(times), PLACE: places})
        for table in index.place(unplaced) if index and unplaced else ():
            timing.check_placed(table, self._layouts[1])
            yield table
