"""`replay`: plans the job, runs it, and makes DataFrames of what it gave."""

import os
import uuid
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import reduce
from pathlib import Path
from typing import Any, cast

import msgspec
import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import Column, DataFrame
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from stream_cp.config import parse_config
from stream_cp.errors import ConfigError, InputError
from stream_cp.fields import event_fields
from stream_cp.tables.labels_check import LabelsCheck
from stream_cp.tables.layouts import Request
from stream_cp.tables.settings import TableSettings, map_fields, map_label_fields
from stream_cp_connectors.files.draft import Draft
from stream_cp_connectors.kafka.backfill import Manifest, write_backfill
from stream_cp_connectors.kafka.repartition import PARTITIONERS
from stream_cp_connectors.spark import alarms, parcels, records
from stream_cp_connectors.spark.parcels import Kind, Parcel
from stream_cp_connectors.spark.partition import Job, Summary
from stream_cp_connectors.spark.sources import Source

MOST_PARTITIONS = 10_000
_REVISION = pa.schema({"key": pa.string(), "target_time": pa.float64(), "label": pa.float64()})


class Replayed(DataFrame):
    """The type of what `replay` returns: a plain DataFrame, with these attributes as well.

    Attributes:
        alarms: A row for each alarm.
        incidents: A row for each incident that ended.
        rejected: The `code`, `reason` and `original` of each event that was turned away.
        revisions: The outcomes of labels that replaced earlier ones.
        counters: The engines' counters, summed.
        notes: What was assumed about the columns, in sentences.
        release: Frees the executors' disks. A later action on these frames plays all again.
    """

    alarms: DataFrame
    incidents: DataFrame
    rejected: DataFrame
    revisions: DataFrame
    counters: dict[str, int]
    notes: list[str]
    release: Callable[[], object]


def replay(
    frame: DataFrame,
    labels: DataFrame | None = None,
    *,
    partitions: int = 1,
    partitioner: str = "murmur2",
    order_by: Column | str | Sequence[Column | str] = (),
    save_state: str | os.PathLike[str] | None = None,
    fields: Mapping[str, str] | None = None,
    label_fields: Mapping[str, str] | None = None,
    input: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Replayed:
    """Play a DataFrame's events in time order, as the Kafka service would have. It runs at once.

    Args:
        frame: Forecasts, labels or both, read as `stream_cp.backtest` reads a table.
        labels: A second DataFrame, if the labels are not in the first.
        partitions: How many engines run side by side. Keys learn from those of their own
            partition, so results depend on it: give that of the service's input topic.
        partitioner: The producer's: "murmur2" for Java, kafka-python, `feed` and
            `kafka.repartition`, or "crc32" for librdkafka.
        order_by: Columns that give the order in which the events came, in place of their times.
        save_state: A file on the driver for the engines' final states, for `stream-cp state
            import`. Labels that the last forecasts could not yet know then stay held in it.
        fields: Your name for each field, such as `{"label": "actual"}`.
        label_fields: The same for `labels`, where its names differ.
        input: `time_format`, `decimal` and `horizon_step`, as in the config's `[input]`.
        **settings: Those of `Monitor`.

    Returns:
        A row for each prediction, with its interval or set and, if it got a label, its outcome.
        `Replayed` lists its further attributes, such as `alarms`.

    Raises:
        InputError: If a field or the order is missing, most events are rejected, the labels are
            mostly unreadable or match nothing, or they came late and the table does not say when.
    """
    config = parse_config(settings)
    try:
        notation = msgspec.convert(input or {}, TableSettings)
    except msgspec.ValidationError as error:
        raise ConfigError(f"input: {error}") from None
    order = [order_by] if isinstance(order_by, Column | str) else list(order_by)
    _check_routing(partitions, partitioner)
    if order and labels is not None:
        raise ConfigError("two DataFrames are merged by their times: leave out order_by")
    required = ("prediction", "label") if labels is None else ("prediction",)
    wanted = map_fields(event_fields(config), fields or {})
    request = Request(config, wanted, required, labels_apart=labels is not None)
    forecasts, apart = Source("the DataFrame", frame, request, notation, order), None
    if labels is not None:
        wanted = map_label_fields(label_fields or {}, fields or {})
        request = Request(config, wanted, forecasts=forecasts.layout)
        apart = Source("the DataFrame of labels", labels, request, notation)
    job = Job(uuid.uuid4().hex, forecasts, apart, config, partitions, save_state is not None)
    return _run(job, partitioner, None if save_state is None else Path(save_state).resolve())


def _check_routing(partitions: int, partitioner: str) -> None:
    if not isinstance(partitions, int) or not 1 <= partitions <= MOST_PARTITIONS:
        raise ConfigError(f"partitions must be a whole number from 1 to {MOST_PARTITIONS:,}")
    if partitioner not in PARTITIONERS:
        raise ConfigError(f"partitioner must be {' or '.join(map(repr, PARTITIONERS))}")


def _run(job: Job, partitioner: str, state: Path | None) -> Replayed:
    sources = list(filter(None, (job.forecasts, job.labels)))
    events = reduce(DataFrame.union, (each.routed(job.partitions, partitioner) for each in sources))
    events = events.repartitionById(job.partitions, "partition")
    with ExitStack() as stack, ExitStack() as on_failure:
        # A path that cannot be written is told before the work, and not after it.
        draft = state and stack.enter_context(closing(Draft(state.parent, [state.name], [state])))
        played = _kept_on_disk(events.mapInArrow(job.play, parcels.SCHEMA))
        on_failure.callback(played.unpersist)
        summaries = [
            msgspec.msgpack.decode(row.payload, type=Summary)
            for row in sorted(_only(played, Kind.SUMMARY).collect())
        ]
        counters = _checked_counters(summaries, LabelsCheck(job.labels_name))
        manifest = Manifest(job.partitions, partitioner)
        reports = list(alarms.merged((each.reports for each in summaries), manifest.pool_incidents))
        if draft:
            pieces = _only(played, Kind.STATE).orderBy("partition", "number").toLocalIterator()
            write_backfill(draft.files[0], manifest, ((p.partition, p.payload) for p in pieces))
            draft.publish()
        on_failure.pop_all()
    result = cast(Replayed, _intervals(played, summaries))
    result.alarms, result.incidents = (
        played.sparkSession.createDataFrame(alarms.table_of(output, reports))
        for output in ("alarms", "incidents")
    )
    result.rejected = _unpacked(_only(played, Kind.REJECTED), [records.REJECTED])
    revised = [schema for each in summaries for schema in each.schemas_of(Kind.REVISIONS)]
    result.revisions = _unpacked(_only(played, Kind.REVISIONS), revised or [_REVISION])
    result.counters, result.release = counters, played.unpersist
    result.notes = [note for source in sources for note in source.layout.notes]
    return result


def _kept_on_disk(played: DataFrame) -> DataFrame:
    """Cache each parcel alone. Java's serializer holds on to the last 100 batches of a task."""
    conf, setting = played.sparkSession.conf, "spark.sql.inMemoryColumnarStorage.batchSize"
    usual = str(conf.get(setting))
    conf.set(setting, "1")
    try:
        return played.persist(StorageLevel.DISK_ONLY)  # which copies the session's settings
    finally:
        conf.set(setting, usual)


def _checked_counters(summaries: Sequence[Summary], labels: LabelsCheck) -> dict[str, int]:
    """Stop or warn, as `backtest` does, where the results are not what they seem."""
    if error := next((each.error for each in summaries if each.error), None):
        raise InputError(error)
    counters: Counter[str] = Counter()
    for each in summaries:
        counters.update(each.counters | {"events": each.events, "rejected": each.rejected})
        labels.merge(each.labels)
    events, rejected = counters["events"], counters["rejected"]
    example = next((each.first_rejection for each in summaries if each.rejected), "")
    complaint = f"{rejected:,} of {events:,} events were rejected, one because {example}"
    if 2 * rejected > events or not counters["predictions"]:
        raise InputError(complaint if rejected else "the DataFrame has no predictions")
    if fault := labels.fault(counters):
        raise InputError(fault)
    remarks = [f"{complaint}. The result's `rejected` has them all"] * bool(rejected)
    if not counters["labels"] + counters["held_labels"]:
        remarks.append("no forecast got a label, so all intervals are unbounded")
    for remark in remarks + [each.assumption for each in summaries if each.assumption][:1]:
        warnings.warn(remark, stacklevel=4)
    return dict(counters)


def _only(played: DataFrame, *kinds: Kind) -> DataFrame:
    return played.where(played["kind"].isin(*map(int, kinds)))


def _intervals(played: DataFrame, summaries: Sequence[Summary]) -> DataFrame:
    kinds = Kind.INTERVALS, Kind.LATE_OUTCOMES
    wanted = _only(played, *kinds)
    if any(each.has_late_outcomes for each in summaries):
        wanted = wanted.sortWithinPartitions("partition", "number", "kind")
    schemas = [schema for kind in kinds for each in summaries for schema in each.schemas_of(kind)]
    return _unpacked(wanted, schemas, records.with_late_outcomes)


def _tables(wanted: Iterator[Parcel]) -> Iterator[pa.Table]:
    return map(Parcel.table, wanted)


def _unpacked(
    wanted: DataFrame,
    schemas: Iterable[pa.Schema],
    tables: Callable[[Iterator[Parcel]], Iterable[pa.Table]] = _tables,
) -> DataFrame:
    spark_schema = from_arrow_schema(records.shown_schema(schemas))
    schema = to_arrow_schema(spark_schema, timezone="UTC")

    def unpack(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for table in tables(parcels.from_spark(batches)):
            yield from records.conform(table, schema).to_batches()

    return wanted.mapInArrow(unpack, spark_schema)
