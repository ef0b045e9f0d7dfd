"""Gathers the partitions' alarms, and makes one incident of an outage that several of them saw."""

import heapq
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import inspect
from numpy.typing import NDArray

from stream_cp.drift.alarm import Alarm, IncidentEnd
from stream_cp.engine import Results
from stream_cp_connectors.kafka.pool_incidents import PoolIncident, Report, is_shared, merge
from stream_cp_connectors.spark import records

TimedReport = tuple[float, Report]

_RECORDS = {"alarms": Alarm, "incidents": IncidentEnd}
_ARROW_TYPES: dict[type[inspect.Type], pa.DataType] = {
    inspect.StrType: pa.string(),
    inspect.LiteralType: pa.string(),
    inspect.FloatType: pa.float64(),
    inspect.IntType: pa.int64(),
    inspect.BoolType: pa.bool_(),
    inspect.VarTupleType: pa.list_(pa.string()),
    inspect.DictType: pa.map_(pa.string(), pa.string()),
}


def reports_of(partition: int, results: Results, times: NDArray[np.float64]) -> list[TimedReport]:
    """A batch's alarms and ends in their order. `times` stand in where a record has no time."""
    reports = []
    for row, _, each in results.alarms_and_ends():
        time = times[row] if each.timestamp is None else each.timestamp
        reports.append((float(time), Report.of(partition, each)))
    return reports


def merged(
    by_partition: Iterable[list[TimedReport]], incidents: dict[str, PoolIncident]
) -> Iterator[Report]:
    """What the service would publish, if the reports reached it in the order of their times."""
    for _, report in heapq.merge(*by_partition, key=lambda timed: timed[0]):
        if record := merge(incidents, report) if is_shared(report.record) else report.record:
            yield Report(report.partition, report.output, record)


def table_of(output: str, reports: Iterable[Report]) -> pa.Table:
    """The `alarms` or the `incidents`, with a column for every field that one may have."""
    struct: Any = inspect.type_info(_RECORDS[output])
    schema = pa.schema((field.encode_name, _arrow_type(field.type)) for field in struct.fields)
    table = pa.Table.from_pylist([each.record for each in reports if each.output == output], schema)
    return records.conform(table, records.shown_schema([schema]))


def _arrow_type(kind: inspect.Type) -> pa.DataType:
    if isinstance(kind, inspect.UnionType):
        kind = next(each for each in kind.types if not isinstance(each, inspect.NoneType))
    return _ARROW_TYPES[type(kind)]
