"""Reads a DataFrame's rows as events, and sends each to its key's partition."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyspark import TaskContext
from pyspark.sql import Column, DataFrame, functions, types

from stream_cp.engine import Rejection
from stream_cp.errors import InputError
from stream_cp.tables.batch import CODE, PLACE, ROW, TIME
from stream_cp.tables.column_map import ColumnMap
from stream_cp.tables.header import SAMPLE_ROWS, Header
from stream_cp.tables.joining import column, with_columns
from stream_cp.tables.layouts import Request, recognise
from stream_cp.tables.layouts.hubverse import HubForecasts
from stream_cp.tables.order import AFTER, AMONG, times_and_ranks
from stream_cp.tables.reader import ColumnReader, Refused, forecast_rows
from stream_cp.tables.settings import TableSettings
from stream_cp.tables.timing import Timing
from stream_cp_connectors.kafka.events import refusals_of
from stream_cp_connectors.kafka.repartition import PARTITIONERS, shares
from stream_cp_connectors.spark import parcels, records
from stream_cp_connectors.spark.parcels import Kind, Parcel

ORDER = " order "  # and a number: the columns of `order_by`
_CHUNK_ROWS, _CHUNK_BYTES = 2**18, 2**24
_ROWS_A_TASK = 2**33
_NO_TIME = Rejection("missing_field", "the event has no time, so its place in the order is unknown")
_NO_ORDER = Rejection("missing_field", "the event has no value in a column of order_by")


class Source:
    """One DataFrame, whose layout is told once, on the driver, from its first rows.

    Args:
        name: What messages call it.
        frame: Its rows.
        request: What is wanted of it.
        settings: The `[input]` settings.
        order_by: What gives the order of its events, if their times do not.
    """

    def __init__(
        self,
        name: str,
        frame: DataFrame,
        request: Request,
        settings: TableSettings,
        order_by: Sequence[Column | str] = (),
    ) -> None:
        self.name, leaves = name, dict(_leaves(frame.schema))
        names = list(leaves)
        sample = frame.select(*leaves.values()).limit(SAMPLE_ROWS).toArrow()
        if not (len(sample) or request.forecasts):
            raise InputError(f"{name} has no rows")
        values = {each: sample[place].combine_chunks() for place, each in enumerate(names)}
        header = Header(name, names, values.__getitem__, settings.notation)
        self.layout = layout = recognise(header, request)
        self._columns = ColumnMap(name, names, layout.fields)
        self._columns.check(request.required)
        self._used = {place: names[place] for place in self._columns.places()}
        self._notation, self._are_labels = settings.notation, request.forecasts is not None
        self.timing = Timing(request.forecasts or layout, request.config, settings)
        self.order = [f"{ORDER}{place}" for place in range(len(order_by))]
        self._check_order()
        used = (leaves[each].alias(str(place)) for place, each in self._used.items())
        self._frame = frame.select(*used, *order_by).toDF(*map(str, self._used), *self.order)
        self._try_layout()

    def routed(self, partitions: int, partitioner: str) -> DataFrame:
        """Parcels of its events, and of the rows that could not be read."""
        route = functools.partial(self._route, partitions, partitioner)
        return self._frame.mapInArrow(lambda rows: parcels.to_spark(route(rows)), parcels.SCHEMA)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_frame": None}  # executors get all else

    def _check_order(self) -> None:
        name = self.name
        times = {"timestamp", "target_time", *["label_time"] * self._are_labels}
        if self.order and self.layout.reshapes:
            raise InputError(f"{name} is played in the order of its times: leave out order_by")
        if self.order or not times.isdisjoint(self.layout.found):
            return
        if self._are_labels:
            raise InputError(
                f"{name} has no times: name when each became known with label_fields="
                '{"label_time": "NAME"}, or join them to the forecasts and set join.label_delay'
            )
        raise InputError(
            f"{name} has no times, and a DataFrame's rows have no order: name the time with "
            'fields={"timestamp": "NAME"}, or a column that gives the order with order_by="NAME"'
        )

    def _try_layout(self) -> None:
        """Tell a layout's faults here. A hub's labels also need to know of all its tasks."""
        rows = self._frame.limit(SAMPLE_ROWS)
        if isinstance(self.layout, HubForecasts):
            tasks = {*self.layout.tasks, self.layout.header.find("output_type")}
            places = [str(place) for place, name in self._used.items() if name in tasks]
            rows = self._frame.dropDuplicates(places)
        if self.layout.reshapes and len(table := rows.toArrow()):
            self.layout.spread(self._read(table, 0)[0])

    def _route(
        self, partitions: int, partitioner: str, batches: Iterable[pa.RecordBatch]
    ) -> Iterator[Parcel]:
        home_of = functools.lru_cache(2**17)(PARTITIONERS[partitioner])
        task = context.partitionId() if (context := TaskContext.get()) else 0
        first_row = task * _ROWS_A_TASK
        for rows in _chunks(batches):
            events, rejected = self._events(rows, first_row)
            first_row += len(rows)
            for table in filter(len, rejected):
                yield Parcel.of(task % partitions, Kind.REJECTED, table, int(self._are_labels))
            for partition, share in shares(events, partitions, home_of) if len(events) else ():
                yield Parcel.of(partition, Kind.EVENTS, share)

    def _read(self, rows: pa.Table, first_row: int) -> tuple[pa.Table, Refused]:
        reader = ColumnReader(self._notation, {})
        columns = self._columns.read(lambda place: column(rows, str(place)), len(rows), reader)
        for name in self.order:
            columns[name] = column(rows, name)
            absent = pc.indices_nonzero(columns[name].is_null(nan_is_null=True))
            reader.refused = dict.fromkeys(absent.to_pylist(), _NO_ORDER) | reader.refused
        table = pa.table(columns | {ROW: np.arange(first_row, first_row + len(rows))})
        return _without(table, reader.refused), reader.refused

    def _events(self, rows: pa.Table, first_row: int) -> tuple[pa.Table, list[pa.Table]]:
        """The events with their places in time, and the records of those that are refused."""
        events, unread = self._read(rows, first_row)
        originals = rows.select(range(len(self._used))).rename_columns([*self._used.values()])
        rejected = [records.rejected(originals, unread.items())]
        events = self.layout.spread(events) if len(events) else events
        if self._are_labels:
            events = events.filter(pc.or_(*(column(events, n).is_valid() for n in ("label", CODE))))
        if not len(events):
            return events, rejected
        events = self._placed(events)
        untimed = [] if self.order else np.flatnonzero(np.isnan(events[TIME].to_numpy())).tolist()
        refused = dict.fromkeys(untimed, _NO_TIME) | refusals_of(events)
        return _without(events, refused), [*rejected, records.rejected(events, refused.items())]

    def _placed(self, events: pa.Table) -> pa.Table:
        """A label that has only a timestamp comes after the forecasts of that time."""
        columns = {name: column(events, name) for name in events.column_names}
        if not self._are_labels:
            columns = self.timing.completed(columns)
        times, ranks = times_and_ranks(columns, self.timing)
        stamped: NDArray[np.bool_] = (ranks == AMONG) & ~forecast_rows(columns)
        if self._are_labels and "target_time" not in columns:
            times = np.where(stamped, times + self.timing.delay, times)
        places = np.sign(np.where(stamped, AFTER, ranks)).astype(np.int8)
        return with_columns(pa.table(columns), {TIME: times, PLACE: places})


def _leaves(schema: types.StructType, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Column]]:
    """Nested fields count as columns with dotted names, as in a Parquet file."""
    for field in schema:
        steps, kind = (*path, field.name), field.dataType
        if isinstance(kind, types.StructType):
            yield from _leaves(kind, steps)
            continue
        values = functions.col(".".join(f"`{step.replace('`', '``')}`" for step in steps))
        if isinstance(kind, types.DecimalType) and kind.scale:  # else read one at a time
            values = values.cast("double")
        yield ".".join(steps), values


def _chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Spark's batches are too small to be split among many partitions."""
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        held.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes
        if rows >= _CHUNK_ROWS or size >= _CHUNK_BYTES:
            yield pa.Table.from_batches(held)
            held, rows, size = [], 0, 0
    if rows:
        yield pa.Table.from_batches(held)


def _without(table: pa.Table, refused: Refused) -> pa.Table:
    return table.take(np.delete(np.arange(len(table)), list(refused))) if refused else table
