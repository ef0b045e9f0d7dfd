"""One partition's task: sorts its events, and plays them through an engine of its own."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_cp.config import Config
from stream_cp.engine import Engine, Results
from stream_cp.errors import InputError
from stream_cp.tables.batch import PLACE, ROW, TIME, Batch, as_batch
from stream_cp.tables.delay_check import DelayCheck
from stream_cp.tables.joining import column, with_columns
from stream_cp.tables.labels_check import LabelsCheck
from stream_cp.tables.reader import Columns, forecast_rows
from stream_cp_connectors.files.sorting import DiskSort
from stream_cp_connectors.kafka.events import COPY, from_bytes, to_bytes
from stream_cp_connectors.spark import alarms, compiling, parcels, records
from stream_cp_connectors.spark.parcels import Kind, Parcel
from stream_cp_connectors.spark.sources import Source

_TIES = ("id", "key", "model_version", "group", "target_time", "horizon")


class Job(NamedTuple):
    """What every partition's task is told."""

    name: str  # of this run alone, so that Spark never takes another's cached results for it
    forecasts: Source
    labels: Source | None
    config: Config
    partitions: int
    keeps_state: bool

    @property
    def labels_name(self) -> str:
        """What messages call the DataFrame that has the labels."""
        return (self.labels or self.forecasts).name

    def play(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """The function for `mapInArrow`, from a partition's events to all its results."""
        arrivals = parcels.from_spark(batches)
        if first := next(arrivals, None):
            task = _Task(self, first.partition)
            yield from parcels.to_spark(task.run(chain([first], arrivals)))


class Summary(msgspec.Struct):
    """What the driver needs to know of one partition."""

    partition: int
    labels: LabelsCheck
    counters: dict[str, int] = {}
    events: int = 0
    rejected: int = 0
    first_rejection: str = ""
    has_late_outcomes: bool = False
    schemas: dict[Kind, list[bytes]] = {}  # each as an empty table
    reports: list[alarms.TimedReport] = []
    assumption: str = ""
    error: str = ""

    def schemas_of(self, *kinds: Kind) -> list[pa.Schema]:
        """Those of the tables in its parcels."""
        return [from_bytes(each).schema for kind in kinds for each in self.schemas.get(kind, ())]


class _Task:
    def __init__(self, job: Job, partition: int) -> None:
        self._job, self._partition = job, partition
        self._summary = Summary(partition, LabelsCheck(job.labels_name))
        self._starts: list[int] = []  # the first position of each parcel of intervals
        self._schemas: list[tuple[Kind, pa.Schema]] = []
        self._last_time = -np.inf

    def run(self, arrivals: Iterable[Parcel]) -> Iterator[Parcel]:
        sources = filter(None, (self._job.forecasts, self._job.labels))
        ties = [] if self._job.forecasts.order else _ties(sources)
        keys = self._job.forecasts.order or [TIME, PLACE, *_tie_columns(pa.table({}), ties)]
        with closing(DiskSort([*keys, ROW])) as events:
            for parcel in arrivals:
                table = parcel.table()
                if parcel.kind == Kind.EVENTS:
                    events.add(with_columns(table, _tie_columns(table, ties)))
                else:
                    self._summary.events += len(table)
                    if parcel.number:
                        example = f"one because {table['reason'][0]}"
                        self._summary.labels.record_refused(len(table), example)
                    yield self._rejected(table)
            try:
                yield from self._play(self._job.forecasts.layout.gather(events.tables()))
            except InputError as error:  # Spark would try again, and then bury the message
                self._summary.error = str(error)
        yield Parcel(self._partition, Kind.SUMMARY, 0, msgspec.msgpack.encode(self._summary))

    def _play(self, tables: Iterator[pa.Table]) -> Iterator[Parcel]:
        job, summary = self._job, self._summary
        if (first := next(tables, None)) is None:
            return
        compiling.share_kernels()
        compiling.once_an_executor(job.name, partial(_compile_kernels, job, first))
        engine, delays = Engine(job.config, job.partitions), DelayCheck(job.config)
        engine.threads = 1  # Spark gives the other cores to other tasks
        for table in chain([first], tables):
            batch = as_batch(table, 0)
            own = _of_forecasts(batch.columns) if job.labels else batch.columns
            assumes_at_once = job.forecasts.timing.check(own, untimed_labels=False)
            results = _process(engine, batch)
            if assumes_at_once:
                delays.record(batch, results)
            yield from self._records(results, table[TIME].to_numpy())
            copies = column(table, COPY).cast(pa.bool_()).fill_null(False).to_numpy(False)
            summary.events += batch.size - int(copies.sum())
            summary.labels.record(batch, results)
            summary.labels.copies += int(copies.sum())
            if rejected := [(row, why) for row, why in results.rejected if not copies[row]]:
                yield self._rejected(records.rejected(table, rejected))
        if job.keeps_state:
            yield from self._state(engine)
        else:
            while engine.counters()["held_labels"] and len((rest := engine.flush(2**16)).settled):
                yield from self._records(rest, np.array([self._last_time]))
        summary.counters = {name: int(count) for name, count in engine.counters().items()}
        summary.assumption = str(delays.assumption() or "")

    def _records(self, results: Results, times: NDArray[np.float64]) -> Iterator[Parcel]:
        """An outcome joins its prediction here if that is of this batch, and else later."""
        times = np.where(np.isnan(times), results.first_position + np.arange(len(times)), times)
        self._summary.reports += alarms.reports_of(self._partition, results, times)
        self._last_time = times[-1]
        issued, (judged, revisions) = records.predictions(results), records.outcomes(results)
        is_late = judged[records.POSITION].to_numpy() < results.first_position
        if is_late.any():
            yield from self._late(judged.filter(is_late))
            judged = judged.filter(~is_late)
        for piece in _pieces(records.settle(issued, judged)) if len(issued) else ():
            self._starts.append(piece[records.POSITION][0].as_py())
            yield self._parcel(Kind.INTERVALS, piece, len(self._starts))
        if len(revisions):
            yield self._parcel(Kind.REVISIONS, revisions)

    def _late(self, judged: pa.Table) -> Iterator[Parcel]:
        self._summary.has_late_outcomes = True
        judged = judged.sort_by(records.POSITION)
        numbers = np.searchsorted(self._starts, judged[records.POSITION].to_numpy(), "right")
        for number, start, count in zip(
            *np.unique(numbers, return_index=True, return_counts=True), strict=True
        ):
            yield self._parcel(Kind.LATE_OUTCOMES, judged.slice(start, count), number)

    def _rejected(self, table: pa.Table) -> Parcel:
        first = table.slice(0, 1).to_pylist()[0]
        self._summary.rejected += len(table)
        self._summary.first_rejection = self._summary.first_rejection or first["reason"]
        return Parcel.of(self._partition, Kind.REJECTED, table)

    def _parcel(self, kind: Kind, table: pa.Table, number: int = 0) -> Parcel:
        if (kind, table.schema) not in self._schemas:
            self._schemas.append((kind, table.schema))
            self._summary.schemas.setdefault(kind, []).append(to_bytes(table.schema.empty_table()))
        return Parcel.of(self._partition, kind, table, number)

    def _state(self, engine: Engine) -> Iterator[Parcel]:
        number = 0
        for piece in engine.begin_snapshot():
            for start in range(0, len(piece), parcels.CACHED_BYTES):
                payload = bytes(piece[start : start + parcels.CACHED_BYTES])
                yield Parcel(self._partition, Kind.STATE, number := number + 1, payload)


def _pieces(table: pa.Table) -> Iterator[pa.Table]:
    rows = len(table) * parcels.CACHED_BYTES // table.nbytes + 1
    return (table.slice(start, rows) for start in range(0, len(table), rows))


def _process(engine: Engine, batch: Batch) -> Results:
    if not _all_labelled(batch.columns):
        engine.keep_times()  # so that each outcome says which prediction it is of
    return engine.process(batch.columns, batch.refused)


def _of_forecasts(columns: Columns) -> Columns:
    """A label's timestamp must not pass for the time at which forecasts were issued."""
    rows = pa.array(forecast_rows(columns))
    filtered = {name: values.filter(rows) for name, values in columns.items()}
    return {name: values for name, values in filtered.items() if values.null_count < len(values)}


def _all_labelled(columns: Columns) -> bool:
    labelled = "label" in columns and not columns["label"].null_count
    return labelled and bool(forecast_rows(columns).all())


def _compile_kernels(job: Job, events: pa.Table) -> None:
    """Compile all that such events need."""
    engine = Engine(job.config, job.partitions)
    _process(engine, as_batch(events.slice(0, 100), 0))
    if job.labels or not _all_labelled(as_batch(events, 0).columns):
        engine.keep_times()
    if job.keeps_state:
        engine.snapshot()


def _ties(sources: Iterable[Source]) -> list[str]:
    """The fields that order the events of one time. A layout that reshapes makes its own names."""
    layouts = [source.layout for source in sources]
    made = ("key", "model_version") if any(layout.reshapes for layout in layouts) else ()
    return [name for name in _TIES if name in made or any(name in each.found for each in layouts)]


def _tie_columns(events: pa.Table, ties: Iterable[str]) -> Columns:
    """Columns with no nulls to sort by. Shorter texts come first, so that 9 precedes 10."""
    columns = {}
    for name in ties:
        values = column(events, name)
        if name == "target_time":
            columns[" tie"] = values.cast(pa.float64()).fill_null(0)
        elif pa.types.is_integer(values.type):
            columns[f" {name} size"] = values.cast(pa.int64(), safe=False).fill_null(0)
            columns[f" {name} text"] = pa.repeat("", len(events))
        else:
            texts = values.cast(pa.string()).fill_null("")
            columns[f" {name} size"] = pc.binary_length(texts).cast(pa.int64())
            columns[f" {name} text"] = texts
    return columns
